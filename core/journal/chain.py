"""Entries, and the hash chain over them."""

from __future__ import annotations

import hmac
import os
import re
import struct
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

from ..clock import SYSTEM, Time
from ..encoding.packing import pack, unpack
from ..errors import AuditError, AuditKeyError, InvalidInputError
from ..format_1.stores import FORMAT_1

FORMAT = 2
READABLE_FORMATS = (FORMAT_1, FORMAT)
MAX_LABEL = 512
SALT_BYTES = 16
_DIGEST_BYTES = 32
_SALTS = struct.Struct(f"{SALT_BYTES}s" * 16)
"""Salts are drawn many at a time: each draw is a system call, and gives up the GIL."""
_GENESIS = b"handoffgraph\0" + b"1\0"
"""The same in every format, so that a head which was kept before an upgrade verifies after it."""
_YEAR_9999 = 253_370_764_800 * 10**6


Header = tuple[int, int, str, str, str, str]
"""The first six fields of an `Entry`."""


class Entry(NamedTuple):
    """One row of a journal. Its first six fields are its header, which an erasure leaves.

    Attributes:
        seq: Its number in the thread, from 1.
        time: When it was made, in microseconds since 1970 UTC.
        kind: What it records, such as `step` or `pause`.
        path: The namespace of the graph that wrote it, with its parts joined by `|`.
        name: What it is about, such as a node or a tool, or empty.
        actor: Who caused it, or empty.
        salt: Random bytes that are hashed with the content. Once erased, the digest of both.
        content: Packed JSON, or None once erased.
        hash: Its link in the chain, which covers the header, the digest and the entry before.
    """

    seq: int
    time: int
    kind: str
    path: str
    name: str
    actor: str
    salt: bytes
    content: bytes | None
    hash: bytes

    @property
    def well_formed(self) -> bool:
        """Whether each field has its proper type and size.

        SQLite and JSON hold any type anywhere, and a `seq` of 1.5 or a longer salt could hash the
        same as the true one.
        """
        seq, time, kind, path, name, actor, salt, content, hash = self
        return (
            type(seq) is type(time) is int
            and type(kind) is type(path) is type(name) is type(actor) is str
            and type(salt) is type(hash) is bytes
            and (content is None or type(content) is bytes)
            and len(salt) == (_DIGEST_BYTES if content is None else SALT_BYTES)
            and 0 <= time < _YEAR_9999
        )

    @property
    def digest(self) -> bytes:
        """The hash of the salt and the content, which stands for both in the chain."""
        if not self.well_formed:
            return bytes(_DIGEST_BYTES)  # it can still be erased and exported, and never verifies
        if self.content is None:
            return self.salt
        return sha256(self.salt + self.content).digest()

    def parse(self) -> Any:
        """Return the content as JSON data. That of an erased entry is an empty dict."""
        return unpack(self.content or b"{}")


class Head(NamedTuple):
    """Where a store says that a thread's chain ends.

    Attributes:
        keyed: Whether an audit key seals the chain.
        inherited: Whether the index has metadata from an older format, of which no entry tells.
        waits: Whether the thread may have rows in the inbox, or deadlines.
    """

    seq: int = 0
    hash: bytes = b""
    keyed: bool = False
    inherited: bool = False
    waits: bool = False


_UNSAFE = re.compile("[\0\ud800-\udfff]")


def check_label(what: str, text: object) -> str:
    """Return `text` if every store can hold it as an id or a name.

    Raises:
        InvalidInputError: It cannot be held. The message begins with `what`.
    """
    if not isinstance(text, str):
        raise InvalidInputError(f"{what} must be text, not {type(text).__name__}.")
    # Most texts are printable, which is quicker to find out.
    if not 0 < len(text) <= MAX_LABEL or (not text.isprintable() and _UNSAFE.search(text)):
        raise InvalidInputError(
            f"{what} {text[:80]!r} cannot be used. It needs 1 to {MAX_LABEL} characters, "
            "with no NUL and no lone surrogate."
        )
    return text


def thread_name(thread_id: object) -> str:
    """Return a thread's id as it is stored. An int or a UUID stands for its text.

    Raises:
        InvalidInputError: The id has another type, or is text that no store can hold.
    """
    if isinstance(thread_id, int | UUID):
        thread_id = str(thread_id)
    return check_label("The thread id", thread_id)


def actor_name(actor: str | None) -> str:
    """Return an actor as an entry has it, which is empty for none. It raises as `check_label`."""
    return "" if actor is None else check_label("The actor", actor)


class Chain:
    """Seals and checks the entries of one thread. With a key, each link is an HMAC."""

    def __init__(self, thread_id: str, key: str | bytes | None, time: Time = SYSTEM) -> None:
        self.thread_id = thread_id
        self.stamp_ns = time.stamp_ns
        self.key = key.encode() if isinstance(key, str) else key
        self.genesis = sha256(_GENESIS + thread_id.encode()).digest()
        self._salts: list[bytes] = []

    def link(self, previous: bytes, header: tuple[Any, ...], digest: bytes) -> bytes:
        """Return an entry's hash. `previous` is that of the entry before, or empty if none is."""
        seq, time, kind, path, name, actor = header
        text = f"{seq}\0{time}\0{kind}\0{path}\0{name}\0{actor}"
        data = b"".join([previous or self.genesis, digest, text.encode()])
        if self.key:
            return hmac.digest(self.key, data, "sha256")
        return sha256(data).digest()

    def seal(
        self, seq: int, previous: bytes, kind: str, path: str, name: str, actor: str, content: Any
    ) -> Entry:
        """Make the entry that follows the hash `previous`, with the time now and a new salt."""
        header = (seq, self.stamp_ns() // 1000, kind, path, name, actor)
        return self.seal_draft(header, self.salt(), content, previous)

    def salt(self) -> bytes:
        """Return a new salt."""
        if not self._salts:
            self._salts = list(_SALTS.unpack(os.urandom(_SALTS.size)))
        return self._salts.pop()

    def seal_draft(self, header: Header, salt: bytes, content: Any, previous: bytes) -> Entry:
        """Make the entry with this header, salt and content, which follows the hash `previous`."""
        packed = pack(content)
        link = self.link(previous, header, sha256(salt + packed).digest())
        return tuple.__new__(Entry, header + (salt, packed, link))  # noqa: RUF005

    def check(self, entries: Iterable[Entry], seq: int = 0, previous: bytes = b"") -> None:
        """Raise at the first of `entries` that does not follow entry `seq`, of hash `previous`."""
        for entry in entries:
            seq += 1
            if entry.seq != seq:
                raise self.broken(seq, "is missing or out of place")
            if not self._follows(previous, entry):
                why = "was changed"
                if self.key and seq == 1:
                    why += ", or audit_key is not the key that wrote it"
                raise self.broken(seq, why)
            previous = entry.hash

    def _follows(self, previous: bytes, entry: Entry) -> bool:
        try:
            return self.link(previous, entry[:6], entry.digest) == entry.hash
        except (TypeError, ValueError):
            return False

    def check_same_key(self, entries: list[Entry]) -> None:
        """Raise unless our key wrote the entries. One good link proves that it did."""
        if not self.key or not entries:
            return
        previous = [b"", *(entry.hash for entry in entries)]
        if not any(map(self._follows, previous, entries)):
            raise AuditKeyError(
                f"Thread {self.thread_id!r} was written with another audit_key. Use that key.", 1
            )

    def verify(self, entries: list[Entry], end: Head, kept: str | None) -> str:
        """Check a whole chain, and that it contains a head `kept` elsewhere. Return its head."""
        if kept is not None:
            kept = kept.strip()
            if not re.fullmatch("[0-9a-fA-F]{64}", kept):
                raise InvalidInputError("A head is the 64 hex digits that `verify` gave. Give all.")
        if not entries and not end.seq:
            raise AuditError(
                f"Thread {self.thread_id!r} has no entries. Check the id and the store."
            )
        self.check_key(end)
        self.check_same_key(entries)
        self.check(entries)
        self.check_end(entries, end)
        if kept is not None and all(entry.hash.hex() != kept.lower() for entry in entries):
            raise AuditError(
                f"Thread {self.thread_id!r} does not contain the head that was given: entries past "
                f"{end.seq} were cut off, or the chain was rewritten.",
                end.seq + 1,
            )
        return end.hash.hex()

    def check_key(self, head: Head) -> None:
        """Raise if the thread was written with a key and we have none, or the other way round."""
        if not head.seq or head.keyed == bool(self.key):
            return
        was = "with" if head.keyed else "without"
        fix = "that key" if head.keyed else "no audit_key"
        raise AuditKeyError(
            f"Thread {self.thread_id!r} was written {was} an audit_key. "
            f"To verify or change it, use {fix}.",
            1,
        )

    def check_end(self, entries: list[Entry], head: Head) -> None:
        """Raise unless the last of `entries` is the one that the store's head names."""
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
        """Return the error for a damaged entry. `why` ends the sentence "Entry 7 ..."."""
        return AuditError(
            f"Entry {seq} of thread {self.thread_id!r} {why}. "
            "Restore the thread from a backup; the entries before it hold.",
            seq,
        )
