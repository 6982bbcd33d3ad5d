"""Reply: how a turn ended, or where it stands. It is read from the journal."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import TypeVar

from ...core import (
    Citation,
    Codec,
    Record,
    RunCancelledError,
    ThreadReader,
    Usage,
    cached_property,
    sum_usage,
)
from .. import records
from ..team.member import Member
from . import kinds

if TYPE_CHECKING:
    from .tool_calls import TurnCall

    T = TypeVar("T")

    class _Untyped:
        """No agent's output. Of all types of reply, only `Reply[Any]` fits `Reply[_Untyped]`."""

    class _Output:
        """Types `Reply.output` as `Output | None`, but as plain `Any` where no type was given."""

        @overload
        def __get__(self, reply: Reply[_Untyped], owner: Any) -> Any: ...
        @overload
        def __get__(self, reply: Reply[T], owner: Any) -> T | None: ...
        def __get__(self, reply: Any, owner: Any) -> Any: ...
        def __set__(self, reply: Any, value: Any) -> None: ...


OutputT = TypeVar("OutputT", covariant=True, default=Any)
_Turn = tuple[Any, Codec, Member, int]
"""Where to read a turn: its thread's view and codec, its team, and the number of its message."""


@dataclass(frozen=True, slots=True)
class TurnUsage(Usage):
    """What a turn has cost so far, across the whole team. It has the attributes of `Usage` too.

    Attributes:
        model_calls: How many calls were made to models.
        by_agent: The share of each agent that made one, by its name.
    """

    model_calls: int = 0
    by_agent: dict[str, TurnUsage] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply(Generic[OutputT]):
    """How a turn ended, or where it stands.

    Attributes:
        text: The answer. It is empty unless the turn is done, and an agent has answered it.
        agent: The name of the agent that wrote the answer, or else of the one that holds the
            conversation.
        status: `"done"` if the turn has its answer, `"paused"` if it waits for the requests of
            `Chat.pending`, `"limit"` if one of its `Limits` stopped it, and `"staff"` if people
            hold the chat.
        output: The typed answer of an agent that declares an `output`, and otherwise None.
        reason: Which limit stopped the turn, if one did.
        path: The agents that held the conversation in this turn, in order. After a limit it also
            has those that a delegated task was passed between.
        earlier: The replies of turns that ended first in the same call, when messages were queued.
        citations: The sources that the answer's model named, web pages first. Those with no `url`
            name and quote files, which may be private.
        seq: The number of its entry in the journal.
    """

    text: str
    agent: str
    status: str
    if TYPE_CHECKING:
        output: _Output = field(default_factory=_Output)
    else:
        output: Any = None
    reason: str | None = None
    path: tuple[str, ...] = ()
    earlier: tuple[Reply[OutputT], ...] = ()
    citations: tuple[Citation, ...] = field(default=(), kw_only=True)
    seq: int = field(default=0, repr=False, compare=False)
    _model_calls: tuple[Record, ...] = field(default=(), repr=False, compare=False)
    _turn: _Turn | None = field(default=None, repr=False, compare=False)

    @property
    def calls(self) -> tuple[TurnCall, ...]:
        """The turn's tool calls from its message to this reply, and how each had ended by then.

        Those of members are among them, in the order in which models asked for them. Delegations
        and transfers are not, but a handoff's `then` is.
        """
        return self._calls

    @cached_property
    def _calls(self) -> tuple[TurnCall, ...]:
        from .tool_calls import calls_in_turn  # a program that never asks never loads it

        if self._turn is None:
            return ()
        view, codec, top, turn_seq = self._turn
        thread = ThreadReader(None, view, codec)
        with thread.lock:
            return calls_in_turn(thread, top, turn_seq, self.seq, self.status == "paused")

    @property
    def usage(self) -> TurnUsage:
        """What the turn has cost from its message to this reply, across any pauses."""
        return self._usage

    @cached_property
    def _usage(self) -> TurnUsage:
        spent: dict[str, list[Usage]] = {}
        for call in self._model_calls:
            if not call.has(records.NO_TURN):
                spent.setdefault(call.name, []).append(records.usage_of(call))
        by_agent = {name: _total(usages, {}) for name, usages in spent.items()}
        return _total([usage for usages in spent.values() for usage in usages], by_agent)


def _total(usages: list[Usage], by_agent: dict[str, TurnUsage]) -> TurnUsage:
    return TurnUsage(**asdict(sum_usage(usages)), model_calls=len(usages), by_agent=by_agent)


def conclude(thread: ThreadReader, top: Member, turn_seq: int) -> tuple[str, dict[str, Any]]:
    """Return who speaks last in the latest turn, and the content of a `REPLY` entry for it.

    A turn that has no answer and has reached no limit counts as paused.
    """
    for record in thread.latest(records.RESULT, after=turn_seq):
        if record.key is not None:  # the answer to a delegated task
            continue
        result = record.content
        if "message_id" not in result:  # it did not go to the user
            continue
        reply = {"status": "done", "text": result["text"]}
        if "output" in result:
            reply["output"] = result["output"]
        if citations := records.citations_in(result):
            reply |= records.citation_fields(citations)
        if "author" in result:  # forwarded: its author never held the conversation
            reply["holder"] = record.name
        return result.get("author", record.name), reply

    taken_back = next(thread.latest(records.TAKEN_BACK, after=turn_seq), None)
    for hold in thread.latest(records.STAFF, after=taken_back.seq if taken_back else turn_seq):
        if hold.has("from"):
            return hold.part("from"), {"status": "staff"}

    stops = thread.recorded(records.STOPPED, after=turn_seq)
    limits = thread.recorded(records.LIMIT, after=turn_seq)
    stops += [limit for limit in limits if records.read_limit(limit).ends_turn]
    if stops:
        return in_charge(thread, top), {"status": "limit", "reason": stops[0].content["reason"]}
    return in_charge(thread, top), {"status": "paused"}


def in_charge(thread: ThreadReader, top: Member) -> str:
    """Return the agent that holds the conversation, or the peer in charge if that one has left."""
    for transfer in thread.latest(records.TRANSFER):
        if records.moves_conversation(transfer):
            if transfer.name in top.everyone:
                return transfer.name
            break
    return top.name if len(top.peers) == 1 else top.holder(thread.peek).name


def still_queued(thread: ThreadReader) -> list[Record]:
    """Return the entries of the queued messages whose turns have not begun, oldest first."""
    found = []
    for queued in thread.latest(kinds.QUEUED):
        if thread.last(kinds.MESSAGE, queued.key):
            break
        found.append(queued)
    return found[::-1]


def reply_at(thread: ThreadReader, top: Member, seq: int) -> Reply:
    """Return the reply that another process recorded as entry `seq`."""
    with thread.lock:
        reply = next(thread.latest(kinds.REPLY, after=seq - 1, before=seq + 1), None)
        turn = next(thread.latest(kinds.MESSAGE, before=seq), None)
        if reply is None:
            raise RunCancelledError("The thread was erased.")
        turn_seq = turn.seq if turn else 0  # staff need none
        return read_reply(thread, turn_seq, reply, reply.content, top)


def turn_after(thread: ThreadReader, turn_seq: int) -> Record | None:
    """Return the entry that begins the next turn, without reading the entries far beyond it."""
    span = 32
    while True:
        end = turn_seq + span
        if later := list(thread.latest(kinds.MESSAGE, after=turn_seq, before=end)):
            return later[-1]
        if end > thread.seq:
            return None
        span *= 2


def read_reply(
    thread: ThreadReader, turn_seq: int, record: Record, content: dict[str, Any], top: Member
) -> Reply:
    """Return the `Reply` for a `REPLY` entry and its content, in the turn that began there."""
    status = content["status"]
    transfers = list(thread.latest(records.TRANSFER, after=turn_seq, before=record.seq))[::-1]
    if status != "limit":
        transfers = list(filter(records.moves_conversation, transfers))
    first = records.sender_of(transfers[0]) if transfers else content.get("holder", record.name)
    calls = tuple(thread.latest(records.MODEL_CALL, after=turn_seq, before=record.seq))
    return Reply(
        text=content.get("text", ""),
        agent=record.name,
        status=status,
        output=content.get("output"),
        reason=content.get("reason"),
        path=(first, *(transfer.name for transfer in transfers)),
        citations=records.citations_in(content),
        seq=record.seq,
        _model_calls=calls[::-1],
        _turn=(thread.view, thread.codec, top, turn_seq),
    )
