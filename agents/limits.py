"""Limits, and the budgets that enforce them across a whole tree of agents."""

from __future__ import annotations

import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Any

from ..core import Gate, GraphCall, GraphDefinitionError, HandoffgraphError, Record, TaskRuntime
from ..tools import TOOL

IDLE_REPEATS = 3
"""How often one transfer may be made in a row of transfers with no tool call between them."""

_lock = threading.RLock()
_held: ContextVar[tuple[Gate, ...]] = ContextVar("handoffgraph_slots", default=())


@dataclass(frozen=True, kw_only=True)
class Limits:
    """On the top agent, for one turn of the whole tree; on a member, for one task.

    None is no limit. `handoffs` counts transfers. `concurrency` is how many calls run at once.
    """

    model_calls: int | None = 50
    handoffs: int | None = 12
    tool_calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), int(field.name == "concurrency")
            if value is not None and not (isinstance(value, int | float) and value >= least):
                raise GraphDefinitionError(f"Limits.{field.name} must be None, or {least} or more.")


class LimitError(HandoffgraphError):
    """An agent that runs as a graph reached a limit. In a chat that is a status, not an error."""


class Budget:
    """What one turn or task has used. It starts from the journal, so a resume resets nothing."""

    def __init__(self, call: GraphCall, runtime: TaskRuntime) -> None:
        self.limits: Limits = call.tags["limits"]
        self.owner: str = call.tags["agent"]
        self.is_turn: bool = call.tags["chat"]
        replies, tools = call.recorded("model_call"), call.recorded(TOOL.start)
        transfers = call.recorded("transfer")
        self.used = {
            "model_calls": len(replies),
            "tool_calls": len({record.key for record in tools}),
            "handoffs": len(transfers),
        }
        usages = (reply.content.get("usage") for reply in replies)
        self.tokens = sum(usage.total_tokens for usage in usages if usage)
        since = tools[-1].seq if tools else 0
        self.idle = [(r.content["from"], r.name) for r in transfers if r.seq > since]
        stops = (record.content for record in call.recorded("limit"))
        self.reached: str | None = next(
            (s["reason"] for s in stops if s["owner"] == self.owner), None
        )
        self.gate = Gate(self.limits.concurrency) if self.limits.concurrency else None
        self.deadline = None
        if self.limits.seconds is not None:
            self.deadline = time.monotonic() + self.limits.seconds - _worked(call, runtime)

    def refusal(self, what: str, transfer: tuple[str, str] | None) -> str | None:
        limits, limit = self.limits, getattr(self.limits, what)
        if limit is not None and self.used[what] >= limit:
            return f"The limit of {what}={limit} was reached."
        if what == "model_calls" and limits.tokens is not None and self.tokens >= limits.tokens:
            return f"The limit of tokens={limits.tokens} was reached."
        if self.deadline is not None and time.monotonic() >= self.deadline:
            return f"The limit of seconds={limits.seconds:g} was reached."
        if transfer and limit is not None and self.idle.count(transfer) >= IDLE_REPEATS:
            start = len(self.idle) - 1 - self.idle[::-1].index(transfer)
            cycle = " -> ".join([*(sender for sender, _ in self.idle[start:]), transfer[0]])
            return f"The handoffs went round in a cycle with no work done: {cycle}."
        return None


def _worked(call: GraphCall, runtime: TaskRuntime) -> float:
    """Seconds that earlier runs spent on this call. Time between runs is paused time."""
    kinds = ("model_call", TOOL.start, TOOL.end, "pause")
    records: list[Record] = [record for kind in kinds for record in call.recorded(kind)]
    starts = [run for run in runtime.recorded("run") if run.seq > call.seq]
    total, last = 0.0, None
    for record in sorted(records + starts, key=lambda record: record.seq):
        now = record.time.timestamp()
        if last is None:
            total += record.content["seconds"] if record.kind == "model_call" else 0
        elif record.kind != "run":
            total += now - last
        last = now
    return total


class Budgets:
    """The budgets over one task, outermost first."""

    def __init__(self, runtime: TaskRuntime) -> None:
        self._runtime = runtime
        self._all: Sequence[Budget] = [
            call.locals.get("budget") or self._open(call)
            for call in runtime.calls
            if call.tags.get("limits")
        ]

    def _open(self, call: GraphCall) -> Budget:
        with _lock:
            budget: Budget = call.locals.get("budget") or Budget(call, self._runtime)
            call.locals["budget"] = budget
            return budget

    def reserve(self, what: str, transfer: tuple[str, str] | None = None) -> str | None:
        """Count one more before it starts, or say why not. After one refusal, all are refused."""
        with _lock:
            for budget in self._all:
                if budget.reached is None and (reason := budget.refusal(what, transfer)):
                    budget.reached = reason
                    content = {"reason": reason, "owner": budget.owner, "turn": budget.is_turn}
                    self._runtime.record("limit", content, name=what, now=True)
                if budget.reached:
                    return budget.reached
            for budget in self._all:
                budget.used[what] += 1
                if transfer:
                    budget.idle.append(transfer)
                elif what == "tool_calls":
                    budget.idle.clear()
        return None

    def spend(self, tokens: int) -> None:
        with _lock:
            for budget in self._all:
                budget.tokens += tokens

    def deadline(self) -> float | None:
        """Return when, on the monotonic clock, the first of the time limits runs out."""
        deadlines = [budget.deadline for budget in self._all if budget.deadline is not None]
        return min(deadlines, default=None)

    def seconds_left(self) -> float | None:
        deadline = self.deadline()
        return None if deadline is None else deadline - time.monotonic()

    @property
    def gated(self) -> bool:
        return any(budget.gate for budget in self._all)

    def slot(self) -> AbstractAsyncContextManager[Any]:
        """Room for one call. An agent inside a tool works in that tool's room."""
        gates = [b.gate for b in self._all if b.gate and b.gate not in _held.get()]
        return _enter(gates[::-1]) if gates else nullcontext()


@asynccontextmanager
async def _enter(gates: list[Gate]) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for gate in gates:
            await stack.enter_async_context(gate)
        stack.callback(_held.reset, _held.set((*_held.get(), *gates)))
        yield
