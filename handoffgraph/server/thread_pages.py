"""One thread as the console shows it: a page of its turns, its totals, and a model's request."""

from __future__ import annotations

from collections import Counter

from .. import AuditError, AuditEvent, Saver, ThreadInfo
from ..hosting import describe_request
from .overview import summary
from .timeline import Json, short, split_turns, turn

ENTRIES_AT_ONCE = 64
MOST_ENTRIES = 2000
"""A page ends after about this many entries, even in the middle of a turn."""
MOST_MESSAGES = 100
"""How many of the last messages of a model's request are shown, besides its first."""


def page(saver: Saver, info: ThreadInfo, size: int, before: int) -> Json:
    """Return `size` turns ahead of entry `before`, or the latest if that is 0, newest first.

    Its `earlier` is the `before` of the next page, or None. A thread that fits one page also gets
    what `whole` gives, since that then costs little.
    """
    end = min(before, info.entries + 1) if before else info.entries + 1
    entries, start = _read_back(saver, info.thread_id, end, size)
    groups = split_turns(entries)
    if start > 1 and len(groups) > 1 and not _is_message(groups[0][0]):
        del groups[0]  # it is the end of a turn that belongs to the next page
        start = groups[0][0].seq
    if len(groups) > size:
        groups = groups[-size:]
        start = groups[0][0].seq

    turns = [turn(group) for group in groups]
    erasures = [entry.seq for entry in entries if entry.kind == "erase"]
    found = summary(info) | {
        "erased": max(erasures, default=None),
        "earlier": start if start > 1 else None,
        "turns": turns[::-1],
    }
    if start == 1 and end > info.entries:
        return found | _totals(saver, info, turns)
    return found


def _read_back(saver: Saver, thread_id: str, end: int, size: int) -> tuple[list[AuditEvent], int]:
    """Return the entries ahead of `end` that hold `size` turns, and the `seq` where they start."""
    entries: list[AuditEvent] = []
    start = end
    begun = 0
    # One more turn is looked for, to learn whether any comes before the page.
    while start > 1 and begun <= size and end - start < MOST_ENTRIES:
        earlier = saver.audit(thread_id, content=True, before=start, limit=ENTRIES_AT_ONCE)
        entries[:0] = earlier
        begun += sum(map(_is_message, earlier))
        start = max(start - ENTRIES_AT_ONCE, 1)
    return entries, start


def _is_message(entry: AuditEvent) -> bool:
    return entry.kind == "message"


def whole(saver: Saver, info: ThreadInfo) -> Json:
    """Return a thread's totals, and whether its chain verifies. Both read all of its entries."""
    entries = saver.audit(info.thread_id, content=True, limit=info.entries)
    turns = [turn(group) for group in split_turns(entries)]
    return {"entries": info.entries} | _totals(saver, info, turns)


def _totals(saver: Saver, info: ThreadInfo, turns: list[Json]) -> Json:
    moves = Counter(move for each in turns for move in each["moves"])
    return {
        "chain": _chain(saver, info),
        "count": len(turns),
        "tokens": sum(each["tokens"] for each in turns),
        "agents": sorted({name for each in turns for name in each["agents"]}),
        "moves": [[*move, count] for move, count in moves.items()],
    }


def _chain(saver: Saver, info: ThreadInfo) -> Json:
    """Verify a thread, and return the head of the entries that `info` counts: it may have grown."""
    try:
        saver.verify(info.thread_id)
    except AuditError as error:
        return {"error": str(error)}
    [last] = saver.audit(info.thread_id, before=info.entries + 1, limit=1)
    return {"head": last.hash}


def model_request(saver: Saver, info: ThreadInfo, seq: int) -> Json:
    """Return what the model call at entry `seq` was sent, as pairs of a label and a text."""
    request = saver.request(info.thread_id, seq)
    parts = describe_request(request)
    left_out = len(request.messages) - 1 - MOST_MESSAGES
    if left_out > 0:
        note = f"{left_out:,} more messages. `handoffgraph request` prints them all."
        parts[1 : 1 + left_out] = [("…", note)]
    return {"parts": [(label, short(text)) for label, text in parts]}
