"""The kinds of data that `Redact` knows by name, each with what finds it in a folded text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from .cards import find_cards
from .finds import Find, Kind, follows, has_digits
from .ibans import find_ibans

_LETTER = "a-zA-Z\u00c0-\u024f"
"""Latin ones alone, since Chinese and Japanese put no space between a word and an address."""
_LOCAL = rf"[{_LETTER}\d_.+'\0\-]"
_EMAIL = re.compile(
    rf"(?<!{_LOCAL})[.+'\0\-]*+({_LOCAL}++(?:@|%40)"
    rf"(?:[{_LETTER}\d\-]{{1,63}}+\.){{1,8}}(?:xn--[a-z\d\-]{{1,59}}|[{_LETTER}]{{2,24}}))"
)

_ALONE = r"(?<![a-zA-Z\d_.\-])"
_ENDS = r"(?![a-zA-Z\d_]|[.\-]\d)"
_INTERNATIONAL = re.compile(r"(?<![a-zA-Z\d+])\+\(?[1-9](?:[-\0 .()]{0,3}+\d){7,14}(?!\d)")
_NORTH_AMERICAN = re.compile(
    rf"{_ALONE}(?:1[-. ])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[-.])[2-9]\d\d[-. ]\d{{4}}{_ENDS}"
)
_ANY_PHONE = re.compile(rf"{_ALONE}\(?\d(?:[- .()/]{{0,2}}+\d){{6,14}}{_ENDS}")
_PHONE_WORDS = re.compile(
    r"(?:phone|mobile|whatsapp|(?<![a-z])(?:tel|cell|fax|(?:call|text|reach) (?:me|us)))"
    r"(?:[\W_]|number|no|is|at|on|me|back|to){0,12}$",
    re.IGNORECASE,
)
_DATE = re.compile(r"\d{4}([-./])\d\d\1\d\d(?!\d)|\d\d?([-./])\d\d?\2\d{4}(?!\d)")
_AMOUNT = re.compile(r"\+\d+\.\d{1,2}|\+\d{1,3}\.\d+")

_SSN = re.compile(
    rf"{_ALONE}(?!000|666|9)\d{{3}}(?P<gap>[- .]?)(?!00)\d\d(?P=gap)(?!0000)\d{{4}}{_ENDS}"
)
_SSN_WORDS = re.compile(r"(?<![a-z])ssn|social[ _]?security", re.IGNORECASE)

_CVV = re.compile(
    r"(?:(?<![a-z])(?:cv[vc]2?|csc)|security[ _]?code)"
    r"(?:[\W_]|code|number|is){0,8}+(\d{3,4})(?!\d)",
    re.IGNORECASE,
)


def find_emails(text: str) -> Iterator[Find]:
    """Yield the email addresses."""
    for match in _EMAIL.finditer(text):
        yield Find(*match.span(1), "[email]")


def find_phones(text: str) -> Iterator[Find]:
    """Yield the phone numbers that are written as no id is, or that are said to be one."""
    for match in _INTERNATIONAL.finditer(text):
        if not _AMOUNT.fullmatch(match[0]):
            yield Find(*match.span(), "[phone]")
    for match in _NORTH_AMERICAN.finditer(text):
        yield Find(*match.span(), "[phone]")
    for match in _ANY_PHONE.finditer(text):
        if follows(_PHONE_WORDS, text, match.start()) and not _DATE.match(match[0]):
            yield Find(*match.span(), "[phone]")


def find_ssns(text: str) -> Iterator[Find]:
    """Yield the US social security numbers that have their dashes, or that are said to be one."""
    for match in _SSN.finditer(text):
        if match["gap"] == "-" or follows(_SSN_WORDS, text, match.start()):
            yield Find(*match.span(), "[ssn]")


def find_cvvs(text: str) -> Iterator[Find]:
    """Yield the security codes of cards that are said to be one."""
    for match in _CVV.finditer(text):
        yield Find(*match.span(1), "[cvv]")


def _has_at_sign(text: str) -> bool:
    return "@" in text or "%40" in text


KINDS = {
    "card": Kind(partial(has_digits, 12), find_cards),
    "cvv": Kind(re.compile(r"cv[vc]|csc|security", re.IGNORECASE).search, find_cvvs),
    "email": Kind(_has_at_sign, find_emails),
    "iban": Kind(partial(has_digits, 2), find_ibans),
    "phone": Kind(partial(has_digits, 7), find_phones),
    "ssn": Kind(partial(has_digits, 9), find_ssns),
}
