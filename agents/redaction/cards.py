"""Finding payment card numbers in a folded text.

A card number has an issuer's prefix and length, and passes the Luhn check. So do a few in a hundred
of all long numbers, and so it must also be written as cards are, and not be part of something else.
Right after a word such as "card", one of the two tests is enough.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from .finds import Find, digits_of, follows
from .ibans import find_ibans

_ISSUERS = {
    "Visa": r"4(?:\d{12}|\d{15}|\d{18})",
    "Mastercard": r"(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}",
    "American Express": r"3[47]\d{13}",
    "Diners Club": r"3(?:0[0-59]|[689]\d)(?:\d{11}|\d{13})",
    "JCB": r"35\d{14,17}|2131\d{11}",
    "UATP, and JCB's oldest": r"1\d{14}",
    "Discover and UnionPay": r"(?:6011|64[4-9]\d|6[25]\d\d|81\d\d)\d{12,15}",
    "Maestro": r"(?:5018|5020|5038|5893|6304|6759|676[1-3])\d{9,15}",
    "Mir": r"220[0-5]\d{12,15}",
    "Elo, RuPay, Verve and other debit cards": r"(?:5[06-8]|6\d|82)(?:\d{14}|\d{17})|5[08]\d{16}",
    "Humo, Napas, Troy and Uzcard": r"(?:9860|9704|9792|8600)\d{12}",
}
_ISSUED = re.compile("|".join(_ISSUERS.values()))
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")

_GAP = r"[-\0 ._/+*()>]{1,12}+"
_EXPIRY = r"(?:0[1-9]|1[0-2])[-/. ]?(?:20)?[2-4]\d"

_UNBROKEN = re.compile(r"(?<!\d)(?=\d{12})(0*+)\d*+")
_AS_PRINTED = re.compile(
    rf"(?<!\d)(?=[1-9]\d{{3}}{_GAP}"
    rf"(?:\d{{6}}|\d{{4}}{_GAP}\d{{4}}){_GAP}(?P<last>\d{{1,14}}+)(?!\d))"
)
"""Matches ahead, so that each group of four is tried as a card's first."""
_LAST_THREE = re.compile(rf"{_GAP}\d{{3}}(?!\d)")
_WITH_COMMAS = re.compile(r"(?<!\d)(?<!\d,)(?<!\d, )\d{4}(?:, ?\d{4}){3}(?!\d|, ?\d{4})")
_ANYHOW = [
    re.compile(rf"(?<!\d)(?=\d(?:(?:{gap})?\d){{12}})\d++(?:{gap}\d++){{{least},}}+")
    for gap, least in [(r"[\0 +]{1,12}+", 1), (r"[\0 ]{0,4}+-[\0 ]{0,4}+", 1), (r"\0*+\.", 2)]
]
"""Groups of any size, with one kind of gap. With a single dot they would be a decimal."""
_GROUP = re.compile(r"\d+")
_CARDS_OWN = re.compile(rf"\D{{1,12}}(?:{_EXPIRY}(?!\d)|\d{{3}}(?![-. ]?\d))")
"""What may follow a card among its groups: an expiry or a security code."""
_JOINED_EXPIRY = re.compile(rf"{_EXPIRY}(?:\d{{3,4}})?(?!\d)")
_JOINED_CODE = re.compile(r"\d{3,4}(?!\d)")
_CARD_WORDS = re.compile(r"card|visa|amex|cv[vc]|\bcc\b", re.IGNORECASE)
_CALLED_A_CARD = re.compile(
    r"(?:card|visa|amex|maestro|(?<![a-z])(?:cc|pan))(?:[\W_]|number|num|no|is){0,8}+",
    re.IGNORECASE,
)

_LOOKALIKES = re.compile(
    r"(?<![0-9a-f])(?:"
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    r"|(?=\d*+[a-f])(?!\d{13,19}d\d++f?\b)[0-9a-f]{32,}+"  # a digest, but not a chip's track 2
    r"|(?<!\d[./])\d++\.\d{13,}+(?!\.\d)"  # a fraction
    r"|(?<![\w+])\+\d(?:[- ]?\d){7,13}+(?![- ]?\d)"  # a phone number
    r")",
    re.IGNORECASE,
)
_OUT_OF_USE = "x"


def find_cards(text: str) -> Iterator[Find]:
    """Yield the card numbers in a folded text. Some may overlap."""
    if next(_numbers(text), None) is None:
        return
    yield from _numbers(_without_lookalikes(text))


def _without_lookalikes(text: str) -> str:
    """Return a text of the same length, without the things whose digits may pass for a card's."""
    text = _LOOKALIKES.sub(lambda match: _OUT_OF_USE * len(match[0]), text)
    pieces = []
    place = 0
    for iban in find_ibans(text):
        pieces += [text[place : iban.start], _OUT_OF_USE * (iban.end - iban.start)]
        place = iban.end
    return "".join(pieces) + text[place:]


def _numbers(text: str) -> Iterator[Find]:
    found = set()
    doubtful = []
    for start, ends in _candidates(text):
        for end in ends:
            digits = digits_of(text[start:end])
            if _ISSUED.fullmatch(digits) and _passes_luhn(digits):
                found.add(start)
                yield _find(start, end, digits)
                break
            doubtful.append((start, end))
    if doubtful:
        called_cards = {match.end() for match in _CALLED_A_CARD.finditer(text)} - found
        yield from _half_right(text, [each for each in doubtful if each[0] in called_cards])


def _half_right(text: str, spans: list[tuple[int, int]]) -> Iterator[Find]:
    """Yield the numbers that would be cards but for a wrong digit, or for an unknown issuer."""
    for start, end in spans:
        digits = digits_of(text[start:end])
        if 12 <= len(digits) <= 19 and (_ISSUED.fullmatch(digits) or _passes_luhn(digits)):
            yield _find(start, end, digits)


def _find(start: int, end: int, digits: str) -> Find:
    return Find(start, end, f"[card ending {digits[-4:]}]")


def _passes_luhn(digits: str) -> bool:
    codes = digits.encode()
    total = sum(codes[-1::-2]) + sum(codes[-2::-2].translate(_DOUBLED))
    return (total - len(codes) * ord("0")) % 10 == 0


def _candidates(text: str) -> Iterator[tuple[int, list[int]]]:
    """Yield each place where a card may start, with where it may end, the likeliest first."""
    for match in _UNBROKEN.finditer(text):
        if match[1]:
            yield match.start(), [match.end()]
        start = match.end(1)  # a field of fixed width may pad a card with zeros
        usual_length = 15 if text.startswith(("34", "37"), start) else 16
        yield start, _ends_in_last_group(text, start, start + usual_length, match.end())
    for match in _AS_PRINTED.finditer(text):
        start = match.start()
        last_start, end = match.span("last")
        ends = _ends_in_last_group(text, start, last_start + 4, end)
        if longer := _LAST_THREE.match(text, end):
            ends.append(longer.end())
        yield start, ends
    for match in _WITH_COMMAS.finditer(text):
        yield match.start(), [match.end()]
    for pattern in _ANYHOW:
        for match in pattern.finditer(text):
            yield match.start(), _ends_of_groups(text, match)


def _ends_in_last_group(text: str, start: int, usual_end: int, end: int) -> list[int]:
    """Return the end of the digits, and of a card to which its expiry or its code is joined."""
    if usual_end >= end:
        return [end]
    has_code = _JOINED_CODE.match(text, usual_end) and follows(_CARD_WORDS, text, start)
    return [end, usual_end] if has_code or _JOINED_EXPIRY.match(text, usual_end) else [end]


def _ends_of_groups(text: str, match: re.Match[str]) -> list[int]:
    """Return the ends of the groups after which only a card's other details follow, or nothing."""
    ends = []
    count = 0
    for group in _GROUP.finditer(text, match.start(), match.end()):
        count += len(group[0])
        if count > 19:
            break
        if count >= 13 and (group.end() == match.end() or _CARDS_OWN.match(text, group.end())):
            ends.append(group.end())
    return ends
