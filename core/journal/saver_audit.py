"""The methods of a `Saver` that read one thread's journal as an audit log."""

from __future__ import annotations

from typing import Any

from ..errors import InvalidInputError
from . import audit, export, verification
from .audit import AuditEvent
from .chain import Chain, thread_name
from .journals import Journals
from .model_requests import request_at
from .store import Store


class AuditMethods:
    """Lists, verifies and exports the entries of a thread."""

    store: Store
    _journals: Journals

    def audit(
        self,
        thread_id: str,
        *,
        content: bool = False,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> list[AuditEvent]:
        """List what happened in a thread, in order: everything, or a page.

        The chain is not checked, so a damaged thread can be listed too. `verify` checks it.

        Args:
            thread_id: The thread's id.
            content: Whether to include what each entry holds, such as messages and arguments.
            after: List only the entries whose `seq` is above this.
            before: List only the entries whose `seq` is below this.
            limit: The most entries to list. They are the first ones or, given `before` and no
                `after`, the last ones.

        Returns:
            One event for each entry, and none for an id that names no thread.

        Raises:
            InvalidInputError: `after` is not a whole number of 0 or more, or `before` or `limit` is
                not one of 1 or more.
        """
        name = thread_name(thread_id)
        start, until = audit.bounds(self.store, name, after, before, limit)
        return audit.read(self._journals, name, start, until, content)

    def request(self, thread_id: str, seq: int) -> Any:
        """Return what a model was sent, after any window and guardrail.

        It needs none of the thread's code, and serves failed calls and summaries too.

        Args:
            thread_id: The thread's id.
            seq: The `seq` of the call's `model_call` event in `audit`.

        Returns:
            The `ModelRequest`.

        Raises:
            InvalidInputError: That entry is no model call, was erased, or was written by version
                0.1.0, which stored no requests.
            AuditError: The thread is damaged.
        """
        name = thread_name(thread_id)
        return request_at(name, self._journals.read(name), seq)

    def verify(self, thread_id: str, head: str | None = None) -> str:
        """Check that no entry of a thread was changed, removed or reordered.

        The metadata, status, times and items of the inbox by which the thread is found must agree
        with the entries.

        Args:
            thread_id: The thread's id.
            head: What an earlier `verify` returned, kept outside the store. The chain must still
                contain it, which shows that nothing up to there was cut off or rewritten.

        Returns:
            The head: the hash of the last entry, as 64 hex digits.

        Raises:
            AuditError: The chain is broken, does not contain `head`, has no entries, or was not
                written with this saver's `audit_key`. Or the store's index was changed.
            InvalidInputError: `head` is not 64 hex digits.
        """
        chain = Chain(thread_name(thread_id), self._journals.audit_key)
        return verification.verify(self.store, chain, head)

    def export(self, thread_id: str) -> str:
        """Export a thread's chain without its content, for `verify_export` to check offline.

        Args:
            thread_id: The thread's id.

        Returns:
            JSON text with each entry's number, time, kind, path, name, actor, digest and hash.

        Raises:
            InvalidInputError: The thread has no entries.
        """
        name = thread_name(thread_id)
        entries, head = self.store.read(name, 0)
        if not head.seq:
            raise InvalidInputError(f"Thread {name!r} has no entries. Check the id and the store.")
        return export.dump(name, entries, head)
