"""JSON data to bytes and back.

A view keeps its past packed too. Bytes are smaller than dicts and lists, and the garbage collector
never visits them, which is where a process with many long threads would spend half its time.
"""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import from_json, to_json


def pack(data: Any) -> bytes:
    """Return JSON data as compact UTF-8, with any lone surrogates passed through."""
    try:
        return to_json(data)
    except ValueError:  # the quick encoder refuses lone surrogates and the deepest nesting
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
        return text.encode("utf-8", "surrogatepass")


def unpack(data: bytes) -> Any:
    """Return a new copy of the data that `pack` was given."""
    try:
        return from_json(data, cache_strings=False)  # that cache would outlast an erasure
    except ValueError:
        return json.loads(data.decode("utf-8", "surrogatepass"))
