"""Finding international bank account numbers in a folded text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .finds import Find

_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
"""The countries whose IBANs have each length."""
_GAP = r"[-\0 .]{0,6}+"
_BY_LENGTH = [
    rf"(?:{countries.replace(' ', '|')})(?={_GAP}\d\d)(?:{_GAP}[a-z\d]){{{length - 2}}}"
    for length, countries in _COUNTRIES.items()
]
_IBAN = re.compile(
    rf"(?<![a-z\d])(?=[a-z][a-z]{_GAP}\d\d)(?=({'|'.join(_BY_LENGTH)})(?![a-z\d]))",
    re.IGNORECASE | re.ASCII,
)


def find_ibans(text: str) -> Iterator[Find]:
    """Yield the IBANs that have their country's length and the right check digits."""
    end = 0
    for match in _IBAN.finditer(text):
        iban = "".join(filter(str.isalnum, match[1]))
        number = "".join(str(int(each, 36)) for each in iban[4:] + iban[:4])
        if match.start() >= end and int(number) % 97 == 1:
            end = match.end(1)
            yield Find(match.start(), end, f"[iban ending {iban[-4:]}]")
