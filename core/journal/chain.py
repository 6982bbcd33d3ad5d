"""Entries, and the hash chain over them."""

from __future__ import annotations

import hmac
import os
import re
import time
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

from ..encoding.packing import pack, unpack
from ..errors import AuditError, InvalidInputError
from ..format_1.stores import FORMAT_1

FORMAT = 2
READABLE_FORMATS = (FORMAT_1, FORMAT)
MAX_LABEL = 512
SALT_BYTES = 16
_GENESIS = b"handoffgraph\0" + b"1\0"
"""The same in every format, so that a head which was kept before an upgrade verifies after it."""
_YEAR_9999 = 253_370_764_800 * 10**6


class Entry(NamedTuple):
    """One row of a journal. Once erased, `content` is None and `salt` holds its digest."""

    seq: int
    time: int  # microseconds since 1970, UTC
    kind: str
    path: str
    name: str
    actor: str
    salt: bytes
    content: bytes | None
    hash: bytes

    @property
    def well_formed(self) -> bool:
        """SQLite and JSON hold any type anywhere, and 1.5 or a longer salt could hash the same."""
        seq, time, kind, path, name, actor, salt, content, hash = self
        return (
            type(seq) is type(time) is int
            and type(kind) is type(path) is type(name) is type(actor) is str
            and type(salt) is type(hash) is bytes
            and (content is None or type(content) is bytes)
            and len(salt) == (32 if content is None else SALT_BYTES)
            and 0 <= time < _YEAR_9999
        )

    @property
    def digest(self) -> bytes:
        if not self.well_formed:
            return bytes(32)  # it can still be erased and exported, and never verifies
        return self.salt if self.content is None else sha256(self.salt + self.content).digest()

    def parse(self) -> Any:
        return unpack(self.content or b"{}")


class Head(NamedTuple):
    """Where a store says that a thread's chain ends."""

    seq: int = 0
    hash: bytes = b""
    keyed: bool = False


_UNSAFE = re.compile("[\0\ud800-\udfff]")


def check_label(what: str, text: object) -> str:
    """Refuse text that cannot be an id or a name in every store."""
    if not isinstance(text, str):
        raise InvalidInputError(f"{what} must be text, not {type(text).__name__}.")
    if not 0 < len(text) <= MAX_LABEL or (not text.isprintable() and _UNSAFE.search(text)):
        raise InvalidInputError(
            f"{what} {text[:80]!r} cannot be used. It needs 1 to {MAX_LABEL} characters, "
            "with no NUL and no lone surrogate."
        )
    return text


class Chain:
    """Seals and checks the entries of one thread. With a key, each link is an HMAC."""

    def __init__(self, thread_id: str, key: str | bytes | None) -> None:
        self.thread_id = thread_id
        self.key = key.encode() if isinstance(key, str) else key
        self.genesis = sha256(_GENESIS + thread_id.encode()).digest()
        self._salts = b""  # drawn many at a time: each draw is a system call, and gives up the GIL

    def link(self, previous: bytes, header: tuple[Any, ...], digest: bytes) -> bytes:
        data = (previous or self.genesis) + digest + ("%d\0%d\0%s\0%s\0%s\0%s" % header).encode()  # noqa: UP031
        return hmac.digest(self.key, data, "sha256") if self.key else sha256(data).digest()

    def seal(
        self, seq: int, previous: bytes, kind: str, path: str, name: str, actor: str, content: Any
    ) -> Entry:
        header = (seq, time.time_ns() // 1000, kind, path, name, actor)
        salts = self._salts or os.urandom(32 * SALT_BYTES)
        salt, self._salts, data = salts[:SALT_BYTES], salts[SALT_BYTES:], pack(content)
        link = self.link(previous, header, sha256(salt + data).digest())
        return Entry._make((*header, salt, data, link))

    def check(self, entries: Iterable[Entry], seq: int = 0, previous: bytes = b"") -> None:
        """Raise at the first of `entries` that does not follow from entry `seq`."""
        for entry in entries:
            seq += 1
            if entry.seq != seq:
                raise self.broken(seq, "is missing or out of place")
            if not self._follows(previous, entry):
                hint = (
                    ", or audit_key is not the key that wrote it" if self.key and seq == 1 else ""
                )
                raise self.broken(seq, f"was changed{hint}")
            previous = entry.hash

    def _follows(self, previous: bytes, entry: Entry) -> bool:
        try:
            return self.link(previous, entry[:6], entry.digest) == entry.hash
        except (TypeError, ValueError):
            return False

    def check_same_key(self, entries: list[Entry]) -> None:
        """One good link proves the key, so a damaged thread passes too."""
        previous = [b"", *(entry.hash for entry in entries)]
        if self.key and entries and not any(map(self._follows, previous, entries)):
            raise AuditError(
                f"Thread {self.thread_id!r} was written with another audit_key. Use that key.", 1
            )

    def verify(self, entries: list[Entry], end: Head, kept: str | None) -> str:
        """Check a whole chain, and that it contains a head that was `kept` elsewhere."""
        if kept is not None and not re.fullmatch("[0-9a-fA-F]{64}", kept.strip()):
            raise InvalidInputError("A head is the 64 hex digits that `verify` gave. Give all.")
        if not entries and not end.seq:
            raise AuditError(
                f"Thread {self.thread_id!r} has no entries. Check the id and the store."
            )
        self.check_key(end)
        self.check(entries)
        self.check_end(entries, end)
        if kept is not None and all(entry.hash.hex() != kept.strip().lower() for entry in entries):
            raise AuditError(
                f"Thread {self.thread_id!r} does not contain the head that was given: entries past "
                f"{end.seq} were cut off, or the chain was rewritten.",
                end.seq + 1,
            )
        return end.hash.hex()

    def check_key(self, head: Head) -> None:
        if head.seq and head.keyed != bool(self.key):
            was, fix = ("with", "that key") if head.keyed else ("without", "no audit_key")
            raise AuditError(
                f"Thread {self.thread_id!r} was written {was} an audit_key. "
                f"To verify or change it, use {fix}.",
                1,
            )

    def check_end(self, entries: list[Entry], head: Head) -> None:
        last = entries[-1] if entries else Head()
        if last.seq != head.seq:
            raise self.broken(min(last.seq, head.seq) + 1, "is missing or out of place")
        if last.hash != head.hash:
            raise self.broken(last.seq, "was replaced")

    def check_content(self, entries: list[Entry]) -> None:
        """Raise if an entry lacks its content, and no erasure follows to account for that."""
        erased = max((entry.seq for entry in entries if entry.kind == "erase"), default=0)
        for entry in entries:
            if entry.content is None and entry.seq > erased:
                raise self.broken(entry.seq, "has lost its content")

    def broken(self, seq: int, why: str) -> AuditError:
        return AuditError(
            f"Entry {seq} of thread {self.thread_id!r} {why}. "
            "Restore the thread from a backup; the entries before it hold.",
            seq,
        )
