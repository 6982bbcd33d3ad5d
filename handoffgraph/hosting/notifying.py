"""Telling people of what is new in the inbox."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from ..core import InboxItem, InvalidInputError, Notice, Notices, Saver, StoreError, journals_of
from .callbacks import arun_callback
from .logs import log_failure

TIMEOUT_SECONDS = 60.0
"""A call that takes longer has failed, so that it cannot hold the other items up for ever."""
_KEEP_SECONDS = 3.0
"""How often an item is claimed again while its call goes on."""


async def notify_new(saver: Saver, fn: Callable[[InboxItem], object]) -> int:
    """Call `fn` for each item of the inbox that nobody has been told of, oldest first.

    The server and workers do this every second, for their `notify`. With nothing new it only reads.
    Any number of processes may call it at once, and they share the items.

    An item is marked once `fn` returns, so a crash in between repeats the call. If `fn` raises, or
    takes over a minute, that is logged and a later pass tries again: after a second at first, and
    after five minutes at most. An item that has gone by then is dropped.

    Args:
        saver: Whose inbox it is.
        fn: A sync or async function that takes an `InboxItem`. A sync one runs on a thread.

    Returns:
        How many items it has told of.

    Raises:
        InvalidInputError: `fn` is not a function.
        StoreError: The store cannot be used.
    """
    if not callable(fn):
        raise InvalidInputError("notify must be a function that takes an InboxItem.")
    notices = Notices(journals_of(saver))
    await arun_callback(notices.sweep)
    told = 0
    failed = set()
    while notice := await arun_callback(notices.claim):
        if await _tell(notices, notice, fn):
            told += 1
        elif notice.row in failed:  # it is due again already, so this pass might never end
            break
        else:
            failed.add(notice.row)
    return told


async def _tell(notices: Notices, notice: Notice, fn: Callable[[InboxItem], object]) -> bool:
    """Call `fn` for one claimed item, note how that went, and return whether it succeeded."""
    await asyncio.sleep(notices.grace_left(notice))
    item = await arun_callback(notices.read, notice)
    is_told = item is not None and await _call(notices, notice, fn, item)
    await arun_callback(notices.done if is_told else notices.failed, notice)
    return is_told


async def _call(
    notices: Notices, notice: Notice, fn: Callable[[InboxItem], object], item: InboxItem
) -> bool:
    ended = asyncio.Event()
    keeping = asyncio.create_task(_keep(notices, notice, ended))
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await arun_callback(fn, item)
    except Exception as error:
        log_failure("notify_failed", error, thread=item.thread_id, item=item.id)
        return False
    finally:
        ended.set()
        await keeping
    return True


async def _keep(notices: Notices, notice: Notice, ended: asyncio.Event) -> None:
    """Keep an item from other processes until its call has `ended`."""
    while not ended.is_set():
        try:
            async with asyncio.timeout(_KEEP_SECONDS):
                await ended.wait()
        except TimeoutError:
            try:
                await arun_callback(notices.keep, notice)
            except StoreError as error:
                log_failure("notify_claim_failed", error, thread=notice.row.thread_id)
