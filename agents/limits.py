"""Limits, and the budgets that enforce them across a whole tree of agents."""

from __future__ import annotations

import threading
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Protocol

from ..core import (
    Gate,
    GraphCall,
    GraphDefinitionError,
    HandoffgraphError,
    Record,
    TaskRuntime,
    Usage,
    freed_in_child,
)
from ..tools import TOOL
from . import records

IDLE_REPEATS = 3
"""How often one transfer may be made in a row of transfers with no tool call between them."""

_lock = freed_in_child(threading.RLock())
_held: ContextVar[tuple[Gate, ...]] = ContextVar("handoffgraph_slots", default=())
_ANY_ROOM: AbstractAsyncContextManager[None] = nullcontext()


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on what an agent, and all the agents below it, may use.

    On the top agent they hold for one turn of the whole team, with any peers. On a member they hold
    for one task, and on a peer for its own part of a turn.
    None is no limit. A chat reports a limit as its reply's status, a member's task fails at one,
    and an agent that runs as a graph raises `LimitError`.

    Attributes:
        model_calls: How many calls to models may be made.
        handoffs: How many transfers may be made. Delegations do not count.
        tool_calls: How many calls of tools may start.
        tokens: How many tokens, of input and output together, may be used before no further model
            call starts.
        cost: How many dollars may be spent on models before no further model call starts. It needs
            a price for every model below it, or `ModelConfigError` is raised before anything runs.
        seconds: How long it may run. Time spent paused does not count.
        concurrency: How many calls, of models and of tools, may run at once.

    Raises:
        GraphDefinitionError: A value is not a number, or is negative, or `concurrency` is below 1.
    """

    model_calls: int | None = 50
    handoffs: int | None = 12
    tool_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None:
                continue
            least = 1 if field.name == "concurrency" else 0
            if not (isinstance(value, int | float) and value >= least):
                raise GraphDefinitionError(f"Limits.{field.name} must be None, or {least} or more.")


class LimitError(HandoffgraphError):
    """An agent that runs as a graph reached a limit. In a chat that is a status, not an error."""


class PeerLimits(NamedTuple):
    """The limits of a peer that does not start, and the nodes of its team's graph under them."""

    agent: str
    limits: Limits
    nodes: frozenset[str]


class _PeersPart(GraphCall):
    """What one peer and its members do in a call of their team's graph."""

    def __init__(self, team: GraphCall, peer: PeerLimits) -> None:
        super().__init__(team.run, team.plan, team.where)
        self.seq = team.seq
        self.locals = team.locals.setdefault(f"peer {peer.agent}", {})
        self._peer = peer

    @property
    def tags(self) -> dict[str, Any]:
        """What a budget is made from."""
        return {"agent": self._peer.agent, "limits": self._peer.limits, "chat": False}

    def recorded(self, kind: str) -> list[Record]:
        """Return the records of the peer's nodes."""
        depth = len(self.path)
        in_nodes = [each for each in super().recorded(kind) if each.path[depth:]]
        return [each for each in in_nodes if each.path[depth].split(":")[0] in self._peer.nodes]


class Recorder(Protocol):
    """What takes an agent's entries: its task, or something that holds them back for a while."""

    def record(
        self, kind: str, content: Any, *, name: str, key: str | None = None, now: bool = False
    ) -> None:
        """Add an entry, as `TaskRuntime.record` does."""


class Budget:
    """What one turn or task has used. It starts from the journal, so a resume resets nothing."""

    def __init__(self, call: GraphCall, runtime: TaskRuntime) -> None:
        self.limits: Limits = call.tags["limits"]
        self.owner: str = call.tags["agent"]
        self.is_turn: bool = call.tags["chat"]
        """Whether it bounds a chat's whole turn."""

        was_screened = self.is_turn and call.tags.get("screens")
        guards_calls = _before_turn(call, runtime) if was_screened else []
        model_calls = guards_calls + call.recorded(records.MODEL_CALL)
        if was_screened:
            guards_calls = _in_a_turn(guards_calls)
            model_calls = _in_a_turn(model_calls)
        transfers = call.recorded(records.TRANSFER)
        if transfers:  # an agent that is off has not chosen to leave
            transfers = [each for each in transfers if not each.has("disabled")]
        needs_tool_starts = transfers or self.limits.tool_calls is not None
        tool_starts = call.recorded(TOOL.start) if needs_tool_starts else []
        if tool_starts:
            tool_starts = [each for each in tool_starts if not records.is_then(each)]
        self.used = {
            "model_calls": len(model_calls),
            "tool_calls": len({start.key for start in tool_starts}),
            "handoffs": len(transfers),
        }
        self.tokens = 0
        self.cost: float | None = 0.0
        """The dollars that are spent, or None once a call's cost was not known."""
        for model_call in model_calls:
            self.spend(records.reported_usage(model_call))
        last_tool_start = tool_starts[-1].seq if tool_starts else 0
        self.idle_transfers = [
            (records.sender_of(transfer), transfer.name)
            for transfer in transfers
            if transfer.seq > last_tool_start
        ]
        """The sender and the target of each transfer since the last tool call."""
        self.reached = _reason_reached(call, self.owner)
        """Why it refuses everything, once it has refused one thing."""

        self.gate = Gate(self.limits.concurrency) if self.limits.concurrency else None
        self.deadline = None
        if self.limits.seconds is not None:
            spent = _seconds_spent(call, runtime)
            spent += sum(each.part("seconds") for each in guards_calls)
            self.deadline = time.monotonic() + self.limits.seconds - spent

    def spend(self, usage: Usage) -> None:
        """Count what one model call has used."""
        self.tokens += usage.total_tokens
        if self.cost is not None:
            self.cost = None if usage.cost is None else self.cost + usage.cost

    def refusal(self, what: str, transfer: tuple[str, str] | None) -> str | None:
        """Return why one more of `what`, a field of `Limits`, may not start, or None if it may."""
        limits = self.limits
        limit = getattr(limits, what)
        if limit is not None and self.used[what] >= limit:
            return f"The limit of {what}={limit} was reached."
        if what == "model_calls" and limits.tokens is not None and self.tokens >= limits.tokens:
            return f"The limit of tokens={limits.tokens} was reached."
        if what == "model_calls" and limits.cost is not None:
            if self.cost is None:
                return f"A call's cost is unknown, so the limit of cost={limits.cost:g} is reached."
            if self.cost >= limits.cost:
                return f"The limit of cost={limits.cost:g} was reached."
        if self.deadline is not None and time.monotonic() >= self.deadline:
            return f"The limit of seconds={limits.seconds:g} was reached."
        if transfer and limit is not None and self.idle_transfers.count(transfer) >= IDLE_REPEATS:
            return f"The handoffs went round in a cycle with no work done: {self._cycle(transfer)}."
        return None

    def _cycle(self, transfer: tuple[str, str]) -> str:
        """Name the agents that have had control since this same transfer was last made."""
        idle = self.idle_transfers
        last_time = max(index for index, each in enumerate(idle) if each == transfer)
        senders = [sender for sender, _ in (*idle[last_time:], transfer)]
        return " -> ".join(senders)


class _Unspent(Budget):
    """The budget of a turn that is yet to begin."""

    def __init__(self, limits: Limits, owner: str) -> None:
        self.limits = limits
        self.owner = owner
        self.is_turn = True
        self.used = {"model_calls": 0}
        self.tokens = 0
        self.cost = 0.0
        self.reached = None
        self.gate = Gate(limits.concurrency) if limits.concurrency else None
        self.deadline = None if limits.seconds is None else time.monotonic() + limits.seconds


def _before_turn(call: GraphCall, runtime: TaskRuntime) -> list[Record]:
    """Return the model calls that guards made for a turn's message, ahead of the graph's input."""
    thread = runtime.thread
    turn = thread.last(records.MESSAGE)
    if turn is None:
        return []
    # The input may ride in the last of them.
    return list(thread.latest(records.MODEL_CALL, after=turn.seq, before=call.seq + 1))


def _in_a_turn(entries: Iterable[Record]) -> list[Record]:
    """Leave out the calls that guards made meanwhile for a message which got no turn."""
    return [each for each in entries if not each.has(records.NO_TURN)]


def _reason_reached(call: GraphCall, owner: str) -> str | None:
    """Return the reason of the first of this agent's limits that an earlier run reached."""
    for record in call.recorded(records.LIMIT):
        limit = records.read_limit(record)
        if limit.owner == owner:
            return limit.reason
    return None


def _seconds_spent(call: GraphCall, runtime: TaskRuntime) -> float:
    """Return the seconds that earlier runs spent on this call. Time between runs is paused time."""
    kinds = (records.MODEL_CALL, TOOL.start, TOOL.end, "pause")
    activity = _in_a_turn(record for kind in kinds for record in call.recorded(kind))
    run_starts = runtime.thread.recorded("run", after=call.seq)
    total = 0.0
    previous_time = None
    for record in sorted(activity + run_starts, key=lambda record: record.seq):
        record_time = record.time.timestamp()
        if previous_time is None:
            if record.kind == records.MODEL_CALL:  # it is recorded at its end
                total += record.content["seconds"]
        elif record.kind != "run":
            total += record_time - previous_time
        previous_time = record_time
    return total


class Budgets:
    """The budgets over one call of an agent's graph, outermost first.

    Attributes:
        deadline: When, on the monotonic clock, the first of the time limits runs out, if any does.
        limit_cost: Whether any of them bounds the cost.
        gates: What a call may have to wait at, under the limits on concurrency.
    """

    def __init__(self, runtime: TaskRuntime, calls: Iterable[GraphCall]) -> None:
        self._all: list[Budget] = []
        self.deadline: float | None = None
        self.limit_cost = False
        self.gates: list[Gate] = []
        outer = None
        for call in calls:
            tags = call.tags
            if outer and "peer" in tags:
                self._add(_open(_PeersPart(outer, tags["peer"]), runtime))
            if tags.get("limits"):
                self._add(call.locals.get("budget") or _open(call, runtime))
            outer = call

    def _add(self, budget: Budget) -> None:
        self._all.append(budget)
        if budget.limits.cost is not None:
            self.limit_cost = True
        if budget.gate:
            self.gates.append(budget.gate)
        if budget.deadline is not None:
            self.deadline = min(budget.deadline, self.deadline or budget.deadline)

    def reserve(
        self, runtime: Recorder, what: str, transfer: tuple[str, str] | None = None
    ) -> str | None:
        """Count one more of `what` before it starts, or return why it may not.

        After one refusal, all are refused. `transfer` is the sender and the target of a handoff.
        """
        with _lock:
            for budget in self._all:
                if budget.reached is None:
                    budget.reached = budget.refusal(what, transfer)
                    if budget.reached:
                        _record_reached(runtime, budget, what)
                if budget.reached:
                    return budget.reached
            for budget in self._all:
                budget.used[what] += 1
                if transfer:
                    budget.idle_transfers.append(transfer)
                elif what == "tool_calls":
                    budget.idle_transfers.clear()
        return None

    def release(self, transfer: tuple[str, str]) -> None:
        """Take back the count of a transfer that was reserved, and then not made."""
        with _lock:
            for budget in self._all:
                budget.used["handoffs"] -= 1
                if transfer in budget.idle_transfers:
                    budget.idle_transfers.remove(transfer)

    def spend(self, usage: Usage) -> None:
        """Count what a model call has used."""
        with _lock:
            for budget in self._all:
                budget.spend(usage)

    def concurrency_limit(self) -> AbstractAsyncContextManager[Any]:
        """Return room for one call. An agent inside a tool runs in that tool's room."""
        if not self.gates:
            return _ANY_ROOM
        return _enter([gate for gate in reversed(self.gates) if gate not in _held.get()])


class BudgetsBeforeTurn(Budgets):
    """The top agent's limits, over the model calls of `before_turn`."""

    def __init__(self, limits: Limits | None, owner: str) -> None:
        self._all = []
        self.deadline = None
        self.limit_cost = False
        self.gates = []
        self._add(_Unspent(limits or Limits(), owner))


def _open(call: GraphCall, runtime: TaskRuntime) -> Budget:
    with _lock:
        if "budget" not in call.locals:  # a parallel task may have made it meanwhile
            call.locals["budget"] = Budget(call, runtime)
        budget: Budget = call.locals["budget"]
        return budget


def _record_reached(runtime: Recorder, budget: Budget, what: str) -> None:
    content = {"reason": budget.reached, "owner": budget.owner, "turn": budget.is_turn}
    runtime.record(records.LIMIT, content, name=what, now=True)


@asynccontextmanager
async def _enter(gates: list[Gate]) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for gate in gates:
            await stack.enter_async_context(gate)
        token = _held.set((*_held.get(), *gates))
        stack.callback(_held.reset, token)
        yield
