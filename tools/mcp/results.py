"""An MCP tool's result as the text that its model is shown."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcp.types import CallToolResult


def text_of(result: CallToolResult) -> str:
    """Return a result's blocks, and then its structured content unless they already say it."""
    texts = [_block(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _spell_out(texts, data):
        texts.append(json.dumps(data, ensure_ascii=False))
    return "\n".join(texts)


def _spell_out(texts: list[str], data: Any) -> bool:
    """Whether `texts` hold all of `data`, in one of the forms in which servers repeat it.

    The Python SDK wraps what is no object as `{"result": ...}`, and gives each item of a list a
    block of its own.
    """
    if not texts:
        return False
    if any(_spells(text, data) for text in texts):
        return True
    if isinstance(data, dict) and data.keys() == {"result"}:
        return _spell_out(texts, data["result"])
    return isinstance(data, list) and len(data) == len(texts) and all(map(_spells, texts, data))


def _spells(text: str, data: Any) -> bool:
    try:
        return bool(text == data or json.loads(text) == data)
    except (ValueError, RecursionError):
        return False


def _block(block: Any) -> str:
    """Return a block's text, or a label for an image or other binary data."""
    held = getattr(block, "resource", block)
    if hasattr(held, "text"):
        return str(held.text)
    label = getattr(held, "uri", None) or held.mime_type
    return f"[{block.type}: {label}]"
