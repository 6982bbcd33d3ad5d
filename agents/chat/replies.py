"""Reply: how a turn ended, or where it stands. It is read from the journal."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from ...core import Record, RunCancelledError, ThreadReader, Usage, sum_usage
from ..team.member import Member


@dataclass(frozen=True, slots=True)
class TurnUsage(Usage):
    """What a turn has cost so far, across the whole tree."""

    model_calls: int = 0
    by_agent: dict[str, TurnUsage] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    """`status` is "done", "paused" or "limit". For a limit, `reason` says which."""

    text: str
    agent: str
    status: str
    output: Any = None
    reason: str | None = None
    path: tuple[str, ...] = ()
    """The agents that held the conversation in this turn, in order."""
    earlier: tuple[Reply, ...] = ()
    """The replies of turns that ended first in the same call, when messages were queued."""
    seq: int = field(default=0, repr=False, compare=False)
    """Its entry in the journal."""
    _calls: tuple[Record, ...] = field(default=(), repr=False, compare=False)

    @cached_property
    def usage(self) -> TurnUsage:
        spent: dict[str, list[Usage]] = {}
        for record in self._calls:
            spent.setdefault(record.name, []).append(record.content.get("usage") or Usage())
        by_agent = {name: _total(each, {}) for name, each in spent.items()}
        return _total([usage for each in spent.values() for usage in each], by_agent)


def _total(usages: list[Usage], by_agent: dict[str, TurnUsage]) -> TurnUsage:
    return TurnUsage(**asdict(sum_usage(usages)), model_calls=len(usages), by_agent=by_agent)


def conclude(thread: ThreadReader, top: Member, turn: int) -> tuple[str, dict[str, Any]]:
    """Who speaks last in the turn that began at entry `turn`, and the content of its reply."""
    for record in reversed(thread.recorded("result", after=turn)):
        if record.key is None and "message_id" in (result := record.content):
            reply = {"status": "done", "text": result["text"]}
            if "output" in result:
                reply["output"] = result["output"]
            if "author" in result:  # forwarded: its author never held the conversation
                reply["holder"] = record.name
            return result.get("author", record.name), reply
    stops = thread.recorded("stopped", after=turn)
    stops += [limit for limit in thread.recorded("limit", after=turn) if limit.content["turn"]]
    if stops:
        return in_charge(thread, top), {"status": "limit", "reason": stops[0].content["reason"]}
    return in_charge(thread, top), {"status": "paused"}


def in_charge(thread: ThreadReader, top: Member) -> str:
    for record in reversed(thread.recorded("transfer")):
        if _moves_conversation(record.content):
            return record.name if record.name in top.everyone else top.name
    return top.name


def _moves_conversation(transfer: dict[str, Any]) -> bool:
    return not transfer.get("asker") and "inner" not in transfer


def reply_at(thread: ThreadReader, seq: int) -> Reply:
    """A reply that another process gave."""
    with thread.lock:
        record = next(iter(thread.recorded("reply", after=seq - 1)), None)
        turns = [turn.seq for turn in thread.recorded("message") if turn.seq < seq]
        if not (record and turns):
            raise RunCancelledError("The thread was erased.")
        return read_reply(thread, turns[-1], record, record.content)


def read_reply(thread: ThreadReader, turn: int, record: Record, content: dict[str, Any]) -> Reply:
    transfers = [
        (r.content, r.name) for r in thread.recorded("transfer", after=turn) if r.seq < record.seq
    ]
    status = content["status"]
    hops = [(c["from"], to) for c, to in transfers if status == "limit" or _moves_conversation(c)]
    first = hops[0][0] if hops else content.get("holder", record.name)
    return Reply(
        text=content.get("text", ""),
        agent=record.name,
        status=status,
        output=content.get("output"),
        reason=content.get("reason"),
        path=(first, *(to for _, to in hops)),
        seq=record.seq,
        _calls=tuple(r for r in thread.recorded("model_call", after=turn) if r.seq < record.seq),
    )
