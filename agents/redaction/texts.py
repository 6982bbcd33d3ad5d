"""Replacing what is found in a text, so that JSON stays JSON."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from .finds import FILLER, Find, Kind, fold
from .kinds import KINDS

_JSON_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_JSON_TOKEN = re.compile(rf"({_JSON_STRING})(\s*+:)?|-?\d[\d.eE+\-]*+")
_JSON_ROW = re.compile(rf'(?:[^"}}\]]++|{_JSON_STRING})++')
"""JSON up to the next end of an object or an array. No key names a value beyond that."""
_LONGEST_NAME = 40


class Texts:
    """Masks texts for one `Redact`."""

    def __init__(
        self,
        kinds: Sequence[str],
        patterns: Mapping[str, re.Pattern[str]],
        keep: Sequence[re.Pattern[str]],
    ) -> None:
        self._kinds = [KINDS[kind] for kind in kinds]
        self._patterns = patterns
        names = "|".join(map(re.escape, [*KINDS, *patterns]))
        self._marks = re.compile(rf"\[(?:{names})(?: ending \w{{4}})?\]")
        self._keep = [*keep, self._marks]  # so that masking twice is as masking once

    def without_bare_mark(self, text: str, name: str = "") -> str:
        """Return nothing for a text that has a mark and no word beside it, and else the text."""
        rest, count = self._marks.subn(FILLER, text)
        if not count or not rest.isascii():  # many scripts put no space between words
            return text
        others = "".join(word for word in rest.split() if FILLER not in word)
        return text if any(map(str.isalpha, others)) else ""

    def mask(self, text: str, name: str = "") -> str:
        """Return a text with a mark for each find. `name` is that of the key which holds it."""
        # A value is read after its name, as a person would: "ssn: 123456789".
        label = f"{name[-_LONGEST_NAME:]}: " if name else ""
        labelled = label + text
        folded = fold(labelled)
        likely = [kind for kind in self._kinds if kind.may_be_in(folded)]
        if not (likely or self._patterns or "\\u" in text):  # JSON may escape any character
            return text
        if _is_json(text):
            return self._mask_json(text, folded[len(label) :], likely)
        finds = [
            Find(max(find.start - len(label), 0), find.end - len(label), find.mark)
            for find in self._finds(labelled, folded, likely)
            if find.end > len(label)
        ]
        return _replace(text, finds) if finds else text

    def _mask_json(self, text: str, folded: str, kinds: list[Kind]) -> str:
        """Mask each string and number by itself, and leave the rest as it was written."""
        name = ""
        done: dict[tuple[str, str], str] = {}

        def mask_token(token: re.Match[str]) -> str:
            nonlocal name
            string, colon = token.groups("")
            written = string or token[0]
            value = json.loads(string) if "\\" in string else written.strip('"')
            key = (value, "" if colon else name)
            if key not in done:  # keys, and many values, come again in each row
                done[key] = self.mask(*key)
            if colon:
                name = value
            if done[key] == value:
                return token[0]
            return json.dumps(done[key], ensure_ascii=written.isascii()) + colon

        def mask_row(row: re.Match[str]) -> str:
            nonlocal name
            name = ""
            searched = folded[row.start() : row.end()]
            may_have_any = self._patterns or "\\" in row[0]  # JSON in JSON is escaped twice
            if may_have_any or any(kind.may_be_in(searched) for kind in kinds):
                return _JSON_TOKEN.sub(mask_token, row[0])
            return row[0]

        return _JSON_ROW.sub(mask_row, text)

    def _finds(self, text: str, folded: str, kinds: list[Kind]) -> list[Find]:
        finds = [find for kind in kinds for find in kind.find(folded)]
        finds += self._own_finds(text)
        return self._not_kept(text, finds) if finds else finds

    def _own_finds(self, text: str) -> Iterator[Find]:
        for name, pattern in self._patterns.items():
            group = "secret" if "secret" in pattern.groupindex else 0
            for match in pattern.finditer(text):
                if match[group]:
                    yield Find(*match.span(group), f"[{name}]")

    def _not_kept(self, text: str, finds: list[Find]) -> list[Find]:
        """Return the finds that do not lie within something to keep."""
        kept = sorted(match.span() for pattern in self._keep for match in pattern.finditer(text))
        starts = [start for start, _ in kept]
        reach = [0, *accumulate((end for _, end in kept), max)]
        return [find for find in finds if reach[bisect_right(starts, find.start)] < find.end]


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(text, parse_int=str)  # `int` refuses a huge number
    except (ValueError, RecursionError):
        return False
    return True


def _replace(text: str, finds: list[Find]) -> str:
    """Return a text without all that is found. Of finds that overlap, the first gives the mark."""
    pieces = []
    hidden_to = 0
    marked_to = 0
    for find in sorted(finds, key=lambda find: (find.start, -find.end)):
        if find.start >= marked_to:
            pieces += [text[hidden_to : find.start], find.mark]
            marked_to = find.end
        hidden_to = max(hidden_to, find.end)
    return "".join(pieces) + text[hidden_to:]
