"""A thread's chain without its content, as JSON that anyone can verify offline."""

from __future__ import annotations

import json
from typing import Any

from ..errors import InvalidInputError
from .chain import FORMAT, READABLE_FORMATS, Chain, Entry, Head

_HEADER = Entry._fields[:6]


def dump(thread_id: str, entries: list[Entry], head: Head) -> str:
    """Return the export of a thread.

    Salts stay behind, so a digest gives no way to test a guess at the content.
    """
    export = {
        "format": FORMAT,
        "thread_id": thread_id,
        "keyed": head.keyed,
        "count": head.seq,
        "head": head.hash.hex(),
        "entries": [_to_row(entry) for entry in entries],
    }
    return json.dumps(export, indent=1, default=repr)  # a damaged header may hold bytes


def _to_row(entry: Entry) -> dict[str, Any]:
    header = {name: getattr(entry, name) for name in _HEADER}
    return header | {"digest": entry.digest.hex(), "hash": entry.hash.hex()}


def verify_export(
    export: str | bytes, head: str | None = None, *, audit_key: str | bytes | None = None
) -> str:
    """Check an exported chain as `Saver.verify` would, with no store and no content.

    Args:
        export: What `Saver.export` returned.
        head: What an earlier verification returned. The chain must still contain it.
        audit_key: The key that the thread was written with, if any.

    Returns:
        The head: the hash of the last entry, as 64 hex digits.

    Raises:
        AuditError: The chain is broken, does not contain `head`, or was not written with
            `audit_key`.
        InvalidInputError: The text is not a whole export, it has a newer format, or `head` is not
            64 hex digits.
    """
    try:
        data = json.loads(export)
        version = data["format"]
        if version in READABLE_FORMATS:
            chain = Chain(data["thread_id"], audit_key)
            rows = list(data["entries"])
            end = Head(int(data["count"]), bytes.fromhex(data["head"]), bool(data["keyed"]))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidInputError(
            f"This is not a whole export ({type(error).__name__}). "
            "Give the text that saver.export() returned."
        ) from None
    if version not in READABLE_FORMATS:
        raise InvalidInputError(f"The export has format {version!r}. Upgrade handoffgraph.")
    entries = [_from_row(chain, seq, row) for seq, row in enumerate(rows, 1)]
    return chain.verify(entries, end, head)


def _from_row(chain: Chain, seq: int, row: Any) -> Entry:
    """Return an exported entry in the form of an erased one, with its digest for a salt."""
    try:
        digest = bytes.fromhex(row["digest"])
        hash = bytes.fromhex(row["hash"])
        header = [row[name] for name in _HEADER]
        return Entry._make([*header, digest, None, hash])
    except (ValueError, LookupError, TypeError):
        raise chain.broken(seq, "cannot be read") from None
