"""An MCP tool's result as the text, images and files that its model is shown."""

from __future__ import annotations

import json
from operator import methodcaller
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from ...core import InvalidInputError, Part, part_from_base64
from ..errors import ErrorResult
from ..results.mcp_result import MCPResult
from ..results.text import from_content
from .headers import Headers, credentials_in, replace_secret, words_in

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_LINK_FIELDS = {"uri", "name", "title", "description", "mime_type", "size"}
_LEAST_BASE64 = 32
"""Less than this costs nothing, and may be in a text by chance."""
_MOST_LEVELS = 32
"""Structured content that nests deeper is kept only as text, since a journal might refuse it."""


def has_crashed(result: CallToolResult, name: str) -> bool:
    """Return whether this is all that the official SDK says when a tool raises unexpectedly."""
    texts = [getattr(block, "text", None) for block in result.content]
    return result.is_error and texts == [f"Error executing tool {name}"]


def read_result(result: CallToolResult, headers: Headers) -> MCPResult:
    """Return a result's blocks, and then its structured content unless they already say it.

    A server may quote the `headers` of the call, which neither a model nor a journal may have.

    Raises:
        ErrorResult: A part is malformed or too large. The error holds the rest.
    """
    content: list[str | Part] = []
    is_whole = True
    for block in result.content:
        try:
            content.append(_block(block))
        except InvalidInputError as error:
            content.append(f"[The tool ran, but a part of its result cannot be shown. {error}]")
            is_whole = False

    data = result.structured_content
    texts = [each for each in content if isinstance(each, str)]
    is_news = data is not None and not _repeats(result, texts, data)
    if marks := _marks(result, headers):
        content = [_marked(each, marks) for each in content]
        data = _marked(data, marks)
    if is_news:
        content.append(json.dumps(data, ensure_ascii=False))

    text, parts = from_content(content)
    read = MCPResult(text, data if _nests_within(data, _MOST_LEVELS) else None, parts)
    if not is_whole:
        raise ErrorResult(read)
    return read


def _marks(result: CallToolResult, headers: Headers) -> list[tuple[str, str]]:
    """Return what a result must not have in its text, longest first, each with a mark for it.

    That is any secret, and the base64 of each block, which some servers repeat.
    """
    secrets = words_in(headers) if result.is_error else credentials_in(headers)
    attached = [each for each in map(_base64_in, result.content) if len(each) >= _LEAST_BASE64]
    marks = dict.fromkeys(secrets, "[hidden]") | dict.fromkeys(attached, "[attached]")
    return sorted(marks.items(), key=lambda mark: -len(mark[0]))


def _base64_in(block: Any) -> str:
    held = getattr(block, "resource", block)
    return getattr(held, "blob", None) or getattr(held, "data", "")


def _marked(value: Any, marks: list[tuple[str, str]]) -> Any:
    """Return a value with these marks in each of its texts."""
    if isinstance(value, dict):
        return {_marked(key, marks): _marked(item, marks) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, marks) for item in value]
    if isinstance(value, str):
        for text, mark in marks:
            value = replace_secret(value, text, mark)
    elif type(value) is int:
        return dict(marks).get(str(value), value)
    return value


def _nests_within(data: Any, levels: int) -> bool:
    if not isinstance(data, dict | list):
        return True
    items = data.values() if isinstance(data, dict) else data
    return levels > 0 and all(_nests_within(item, levels - 1) for item in items)


def _repeats(result: CallToolResult, texts: list[str], data: Any) -> bool:
    """Whether a result's blocks hold all of `data`, in one of the forms in which servers repeat it.

    Structured content must be an object, so servers wrap all else in one with a single key. Some
    give each item of a list a block of its own, and some list the blocks themselves.
    """
    if not result.content:
        return False
    if any(_spells(text, data) for text in texts):
        return True
    if isinstance(data, dict) and len(data) == 1:
        return _repeats(result, texts, *data.values())
    if not (isinstance(data, list) and len(data) == len(result.content)):
        return False
    if len(data) == len(texts) and all(map(_spells, texts, data)):
        return True
    dump = methodcaller("model_dump", mode="json", by_alias=True, exclude_none=True)
    return data == list(map(dump, result.content))


def _spells(text: str, data: Any) -> bool:
    try:
        return bool(text == data or json.loads(text) == data)
    except (ValueError, RecursionError):
        return False


def _block(block: Any) -> str | Part:
    """Return a block's text, or its bytes as a part. A link is described, and never followed."""
    if block.type == "resource_link":
        link = block.model_dump(mode="json", include=_LINK_FIELDS, exclude_none=True)
        return f"[resource_link: {json.dumps(link, ensure_ascii=False)}]"
    held = getattr(block, "resource", block)
    if hasattr(held, "text"):
        return str(held.text)
    if hasattr(held, "blob"):
        name = unquote(str(held.uri).partition("?")[0])
        return part_from_base64(held.blob, held.mime_type or "", name)
    return part_from_base64(held.data, held.mime_type)
