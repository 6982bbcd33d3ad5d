"""A thread's chain without its content, as JSON that anyone can verify offline."""

from __future__ import annotations

import json
from typing import Any

from ..errors import InvalidInputError
from .chain import FORMAT, READABLE_FORMATS, Chain, Entry, Head

_HEADER = Entry._fields[:6]


def dump(thread_id: str, entries: list[Entry], head: Head) -> str:
    """Salts stay behind, so a digest gives no way to test a guess at the content."""
    rows = [
        dict(zip(_HEADER, entry, strict=False))
        | {"digest": entry.digest.hex(), "hash": entry.hash.hex()}
        for entry in entries
    ]
    about = {"format": FORMAT, "thread_id": thread_id, "keyed": head.keyed}
    about |= {"count": head.seq, "head": head.hash.hex(), "entries": rows}
    return json.dumps(about, indent=1, default=repr)  # a damaged header may hold bytes


def verify_export(
    export: str | bytes, head: str | None = None, *, audit_key: str | bytes | None = None
) -> str:
    """Check what `saver.export` gave, as `saver.verify` would, and return its head."""
    try:
        data = json.loads(export)
        version = data["format"]
        if version in READABLE_FORMATS:
            chain, rows = Chain(data["thread_id"], audit_key), list(data["entries"])
            end = Head(int(data["count"]), bytes.fromhex(data["head"]), bool(data["keyed"]))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidInputError(
            f"This is not a whole export ({type(error).__name__}). "
            "Give the text that saver.export() returned."
        ) from None
    if version not in READABLE_FORMATS:
        raise InvalidInputError(f"The export has format {version!r}. Upgrade handoffgraph.")
    return chain.verify([_entry(chain, n, row) for n, row in enumerate(rows, 1)], end, head)


def _entry(chain: Chain, seq: int, row: Any) -> Entry:
    try:
        digest, hash = bytes.fromhex(row["digest"]), bytes.fromhex(row["hash"])
        return Entry._make([*(row[name] for name in _HEADER), digest, None, hash])
    except (ValueError, LookupError, TypeError):
        raise chain.broken(seq, "cannot be read") from None
