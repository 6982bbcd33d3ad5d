"""What a search returns, and the form of a text in which it is made."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import unquote


class Find(NamedTuple):
    """A stretch of a text, and the mark that is to replace it."""

    start: int
    end: int
    mark: str


class Kind(NamedTuple):
    """A kind of data. Both functions take a folded text.

    Attributes:
        may_be_in: A quick test, which is false only if there is none, even in the text's JSON.
        find: The search.
    """

    may_be_in: Callable[[str], object]
    find: Callable[[str], Iterable[Find]]


FILLER = "\0"
"""Stands in a folded text for what takes up no room: most of an escape, or a zero-width space."""

_ASCII_SPACES = {code: " " for code in range(128) if chr(code).isspace()}
_TO_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_GAPS = b"\0 -._/+*,()>\\"
_NOT_DIGITS = re.compile(r"[^0-9]+")
_ESCAPE = re.compile(
    r"%(?P<url>[02][0-9a-f]|3[a-f])"
    r"|%(?P<utf_8>[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3})"
    r"|\\u(?P<wide>[0-9a-f]{4})|\\x(?P<narrow>[0-9a-f]{2})"
    r"|&nbsp;|&#160;|&#xa0;|<br ?/?>|(?-i:\\[fnrt])",
    re.IGNORECASE | re.ASCII,
)


def fold(text: str) -> str:
    """Return a text of the same length, with ASCII's digits, spaces and dashes for all others.

    The escapes by which URLs, HTML and `repr` write a character are undone too.
    """
    if "\\" in text or "%" in text or "&" in text or "<" in text:
        text = _ESCAPE.sub(_unescaped, text)
    if text.isascii():
        return text.translate(_ASCII_SPACES)
    return text.translate({ord(each): _plain(each) for each in set(text)})


def _unescaped(escape: re.Match[str]) -> str:
    if escape["utf_8"]:
        character = unquote(escape[0])[0]
    elif code := escape["url"] or escape["wide"] or escape["narrow"]:
        character = chr(int(code, 16))
    else:
        character = " "
    return character.rjust(len(escape[0]), FILLER)


def _plain(character: str) -> str:
    if character.isspace() or character == "\udca0":  # Latin-1's no-break space, read as UTF-8
        return " "
    if character.isascii():
        return character
    if character.isdigit():
        return str(unicodedata.digit(character))
    category = unicodedata.category(character)
    if category == "Cf":
        return FILLER
    if category == "Pd" or character in "\N{MINUS SIGN}\N{KATAKANA-HIRAGANA PROLONGED SOUND MARK}":
        return "-"
    if character in "\N{MIDDLE DOT}\N{BULLET}\N{IDEOGRAPHIC FULL STOP}\N{KATAKANA MIDDLE DOT}":
        return "."
    narrow = unicodedata.normalize("NFKC", character)
    return narrow if len(narrow) == 1 else character


def digits_of(text: str) -> str:
    """Return the digits of a folded text."""
    return _NOT_DIGITS.sub("", text)


def has_digits(count: int, text: str) -> bool:
    """Return whether a folded text has so many digits with nothing but gaps between them."""
    return b"0" * count in text.encode("ascii", "replace").translate(_TO_ZEROS, _GAPS)


def follows(words: re.Pattern[str], text: str, start: int) -> bool:
    """Return whether one of these words comes shortly before a place in a text."""
    return words.search(text, max(start - 40, 0), start) is not None
