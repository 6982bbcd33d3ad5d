"""Rewriting the texts in any value that a journal can hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from ..control import Command, Send
from ..errors import InvalidInputError
from ..families import is_message
from ..messages import ToolCall
from ..output import Output
from ..part_urls import data_url
from ..parts import Part, part_from_base64
from ..values import MAX_DEPTH, TEXTS
from . import objects

Rewrite = Callable[[str, str], str]
"""Takes a text and the name of the key or field that holds it, and returns the new text."""

_NUMBERS = (int, float, Decimal)
_LARGEST_NUMBER = 10**40
_ADDRESSES = frozenset({"id", "tool_call_id", "type", "origin", "status", "source", "opaque"})
"""The fields by which messages and calls are paired and routed. They hold nobody's words."""
_DATA_URL = re.compile(r"data:(?P<type>[\w.+-]+/[\w.+-]+)(?:;charset=[\w-]+)?;base64,")
_TYPE_KEYS = ("mime_type", "mimeType", "media_type")
_BASE64_KEYS = frozenset({"base64", "data", "blob"})
"""Where a content block of Anthropic, LangChain or MCP has its file, beside one of those keys."""
_SHORT_BASE64 = 100
_WIDE_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


def rewrite_texts(value: Any, rewrite: Rewrite) -> Any:
    """Return a value with its texts rewritten. What does not change stays the same object.

    Numbers, bytes, keys and text files are read as text too. A number that changes becomes text.
    """
    return _Rewriter(rewrite).value(value, "", MAX_DEPTH)


class _Rewriter:
    def __init__(self, rewrite: Rewrite) -> None:
        self._rewrite = rewrite
        # By a container's id: the container, which keeps its id in use, and what it has become.
        self._done: dict[int, tuple[Any, Any]] = {}

    def value(self, value: Any, name: str, depth: int) -> Any:
        kind = type(value)
        if kind in TEXTS:
            if header := _DATA_URL.match(value):
                return self._data_url(value, header)
            return self._text(value, value, name)
        if kind in _NUMBERS:
            return self._number(value, name)
        if kind is bytes:
            return self._bytes(value, name)
        if value is None or kind is bool or not depth:  # no journal takes a deeper value
            return value
        if id(value) not in self._done:
            self._done[id(value)] = (value, value)  # what it is to itself, if it contains itself
            self._done[id(value)] = (value, self._container(value, name, depth - 1))
        return self._done[id(value)][1]

    def _text(self, value: Any, text: str, name: str) -> Any:
        """Return what `text` becomes, or the value that it stands for if it does not change."""
        rewritten = self._rewrite(text, name)
        return value if rewritten == text else rewritten

    def _number(self, number: Any, name: str) -> Any:
        if type(number) is int and abs(number) > _LARGEST_NUMBER:  # `str` refuses a huge one
            return number
        return self._text(number, str(number), name)

    def _bytes(self, data: bytes, name: str) -> bytes:
        encoding = _WIDE_MARKS.get(data[:2], "utf-8") if len(data) % 2 == 0 else "utf-8"
        errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
        text = data.decode(encoding, errors)
        rewritten = self._rewrite(text, name)
        return data if rewritten == text else rewritten.encode(encoding, errors)

    def _container(self, value: Any, name: str, depth: int) -> Any:
        kind = type(value)
        if kind is Output:  # it stands for a child's writes, which are seen to when they are made
            return value
        if kind is dict:
            return self._dict(value, depth)
        if kind in (list, tuple, set, frozenset):
            items = [self.value(item, name, depth) for item in value]
            is_same = all(new is old for new, old in zip(items, value, strict=True))
            return value if is_same else kind(items)
        if isinstance(value, Part):
            return self._part(value)
        if hasattr(kind, "__thawed__"):  # a read-only view, or a lazy copy
            thawed = value.__thawed__()
            rewritten = self.value(thawed, name, depth)
            return value if rewritten is thawed else rewritten
        if isinstance(value, Mapping):  # no journal holds one, but it may be a node's update
            plain = dict(value)
            rewritten = self._dict(plain, depth)
            return value if rewritten is plain else rewritten
        return self._object(value, depth)

    def _dict(self, given: dict[Any, Any], depth: int) -> dict[Any, Any]:
        rewritten = {}
        is_same = True
        counts: dict[Any, int] = {}
        media_type = next((given[key] for key in _TYPE_KEYS if key in given), None)
        for key, item in given.items():
            new_key = self.value(key, "", depth)
            if new_key is not key:
                counts[new_key] = counts.get(new_key, int(new_key in given)) + 1
                if counts[new_key] > 1:  # two keys that are now alike both keep their values
                    new_key = f"{new_key} ({counts[new_key]})"
            if key in _BASE64_KEYS and type(item) is str and type(media_type) is str:
                new_item: Any = self._base64(item, media_type)
            else:
                new_item = self.value(item, key if type(key) is str else "", depth)
            rewritten[new_key] = new_item
            is_same = is_same and new_key is key and new_item is item
        return given if is_same else rewritten

    def _data_url(self, url: str, header: re.Match[str]) -> str:
        """Rewrite the file in a URL, as in a message that is still a dict."""
        encoded = url[header.end() :]
        rewritten = self._base64(encoded, header["type"])
        return url if rewritten is encoded else header[0] + rewritten

    def _base64(self, encoded: str, media_type: str) -> str:
        """Rewrite a file, and not its base64, in which a search would find things by chance.

        A few words or a number may pass for base64, so those are read as they stand too.
        """
        try:
            part = part_from_base64(encoded, media_type)
        except InvalidInputError:
            part = None
        if part and (url := self._url_of(part)) != part.url:
            return url.partition(",")[2]
        if part and len(encoded) > _SHORT_BASE64 and " " not in encoded:
            return encoded
        rewritten = self._rewrite(encoded, "")
        return encoded if rewritten == encoded else rewritten

    def _url_of(self, part: Part) -> str:
        """Return a part's URL with its text rewritten, or that of its bytes if they are text."""
        if not part.is_inline:
            return self._rewrite(part.url, "")
        data = part.data if part.kind in ("text", "other") else None
        # A CSV file comes as a spreadsheet from Windows, and an email under a type of its own.
        if not data or (part.kind == "other" and b"\0" in data):
            return part.url
        rewritten = self._bytes(data, "")
        return part.url if rewritten is data else data_url(rewritten, part.media_type)

    def _part(self, part: Part) -> Part:
        url = self._url_of(part)
        name = self._rewrite(part.name, "")
        if url == part.url and name == part.name:
            return part
        return replace(part, url=url, name=name)

    def _object(self, value: Any, depth: int) -> Any:
        """Rewrite a model, a dataclass or a named tuple. As on a load, no validator runs."""
        parts = objects.take_apart(value)
        if parts is None:
            return value
        fields, rest = parts
        spared = _spared(value)
        own = {name: item for name, item in fields.items() if name not in spared}
        new_own = self._dict(own, depth)
        new_rest = self._dict(rest, depth)
        if new_own is own and new_rest is rest:
            return value
        kept = {name: item for name, item in fields.items() if name in spared}
        return objects.put_together(type(value), new_own | kept, new_rest)


def _spared(value: Any) -> frozenset[str]:
    """Return the fields of an object that say where things go, and so must not change."""
    if isinstance(value, Command | Send):
        return frozenset({"graph", "node"})
    if isinstance(value, ToolCall) or is_message(value):
        return _ADDRESSES
    return frozenset()
