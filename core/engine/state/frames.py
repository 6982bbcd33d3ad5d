"""The loop: run a step's tasks, reduce their writes, choose the next tasks, journal, emit.

A frame is one call of one graph. A child is another frame with a longer path, and a resumed run is
a frame loaded from its checkpoint. There is no other loop.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...control import START, Paused
from ...encoding.codec import Codec
from ...errors import GraphRecursionError
from ...journal.records import Record, split_path
from ...journal.view import Checkpoint
from ...plan.plan import Function, Node, Plan
from ...plan.schema import Schema
from ...tracing import tracer
from ...values import FROZEN, UNSTORED, Cell, isolate
from .. import streams
from ..loop.tasks import run_step, store_result
from ..routing import Next, route
from ..writes import merge_jumps, with_defaults
from .reduce import reduce
from .restore import replay_input
from .results import Result, Target, Task, Write, pack, pack_target, pack_writes
from .validation import validate_input, validate_state

if TYPE_CHECKING:
    from ..runner import Run
    from ..runtime import TaskRuntime


class GraphCall:
    """One call of a graph, as the code inside it sees it."""

    __slots__ = ("locals", "plan", "run", "seq", "where")

    def __init__(self, run: Run, plan: Plan, where: str) -> None:
        self.run, self.plan, self.where = run, plan, where
        self.seq = 0  # the entry that began this call
        self.locals: dict[str, Any] = {}
        """For the code inside. It lasts as long as this run, and is not stored."""

    @property
    def path(self) -> tuple[str, ...]:
        return split_path(self.where)

    @property
    def tags(self) -> Mapping[str, Any]:
        return self.plan.tags

    def recorded(self, kind: str) -> list[Record]:
        """The records of this call and of its descendants, including those from before a resume."""
        records = self.run.thread.recorded(kind, after=self.seq, codec=self.plan.codec)
        path = self.path if records else ()
        return [
            record
            for record in records
            if record.path[: len(path)] == path
            and not "".join(record.path[len(path) :][:1]).isdigit()  # the wrapper's next call
        ]


class Frame(GraphCall):
    __slots__ = (
        *("caller", "cells", "checkpoint", "codec", "config", "context", "deferred", "depth"),
        *("entered", "given", "joins", "jump", "listeners", "pool", "resumed", "shape", "slot"),
        *("step", "tasks", "writes"),
    )

    def __init__(
        self, run: Run, plan: Plan, where: str = "", caller: TaskRuntime | None = None
    ) -> None:
        super().__init__(run, plan, where)
        parent = caller.frame if caller else None
        self.caller = caller
        self.depth: int = parent.depth + 1 if parent else 0
        self.codec: Codec = parent.codec | plan.codec if parent else plan.codec
        self.config: Mapping[str, Any] = parent.config if parent else run.config
        self.context: Any = parent.context if parent else run.context
        self.pool = run.thread.pool
        self.listeners: tuple[streams.Listener, ...] = ()
        self.cells: dict[str, Cell] = plan.empty
        self.checkpoint: Checkpoint | None = None
        self.step = -2
        self.tasks: list[Task] = []
        self.joins: dict[str, list[str]] = {}
        self.deferred: list[Target] = []
        self.resumed = False
        # For the parent:
        self.given: list[Write] = []
        self.entered: dict[str, Cell] | None = None  # the state after the input
        self.writes: list[Write] = []
        self.jump: Result | None = None
        self.slot = ""
        self.shape: str | None = None

    async def begin(self, given: list[Write], content: dict[str, Any]) -> None:
        """Apply the input. `content` goes into the entry."""
        self.given, self.deferred = given, []
        if self.pool and (given or self.plan.starts or not self.caller):
            content["input"] = pack_writes(given)
        self.step += 1
        await self._enter("input", given, content)

    async def _enter(self, kind: str, given: list[Write], content: dict[str, Any]) -> None:
        plan = self.plan
        if not plan.input.is_dict and plan.input.cls is not plan.state.cls:
            given = validate_input(self, given)
        cells = with_defaults(self, reduce(self, [(START, given)]) if given else self.cells)
        if not plan.state.is_dict:
            cells = validate_state(self, cells, "the input")
        following = await route(self, [(START, Result(given))], cells)
        self.move(kind, "", cells, following, content)
        self.entered = cells
        self.seq = self.checkpoint.call.seq if self.checkpoint else self.run.thread.seq
        self.resumed = False
        if self.listeners:
            await streams.after_step(self, changed=True)

    async def traced_loop(self) -> None:
        """Run `loop` in a span."""
        await tracer.graph(self.loop(), self.plan.telemetry, self.config)

    async def loop(self) -> None:
        """Run to the end, to a jump or to a pause."""
        plan, steps = self.plan, 0
        limit = self.config.get("recursion_limit") or DEFAULT_RECURSION_LIMIT
        allowed = limit + 2 * self.resumed  # as on LangGraph, where input uses up two steps
        try:
            if self.resumed and self.listeners:
                await streams.resumed(self)
            if self.resumed and self.checkpoint and _before_input(self.checkpoint):
                given = replay_input(self, self.checkpoint)
                await self._enter("step", given, {"results": [{"writes": pack_writes(given)}]})
            while self.tasks:
                self.run.check()
                if plan.before and not self.resumed and _any_of(self.tasks, plan.before):
                    raise Paused
                self.resumed, ran = False, self.tasks
                await run_step(self)
                await self._advance()
                if plan.after and _any_of(ran, plan.after) and not self.jump:
                    raise Paused
                if (steps := steps + 1) >= allowed and not self.jump:
                    raise GraphRecursionError(
                        f"Graph {plan.name!r} reached its limit of {limit} steps at node "
                        f"{(self.tasks or ran)[0].node.name!r}. Give its loop an end, or raise the "
                        f'limit: config={{"recursion_limit": {2 * limit}}}'
                    )
        except Paused:
            streams.paused(self)
            raise

    async def _advance(self) -> None:
        tasks = self.tasks
        done: list[tuple[str, Result]] = [(task.node.name, task.result) for task in tasks]  # type: ignore[misc]
        if len(done) == 1:
            names, only = done[0]
            writes, jump = only.writes, only.jump
            cells = reduce(self, [(names, writes)]) if writes else self.cells
        else:
            names = ",".join(dict.fromkeys(name for name, _ in done))
            writes = [write for _, result in done for write in result.writes]
            cells = reduce(self, [(name, result.writes) for name, result in done])
            jump = merge_jumps(repr(names), [result.jump for _, result in done])
        if not self.plan.state.is_dict:
            cells = validate_state(self, cells, names)
        try:
            following = Next([], {}, []) if jump else await route(self, done, cells)
        except BaseException:
            store_result(self, tasks[0])  # the node has finished, whatever became of its router
            raise
        content = {}
        if self.pool:
            results = [None if t.stored else pack(t.result) for t in tasks]  # type: ignore[arg-type]
            if len(results) == 1 and results[0]:
                results[0].pop("goto", None)  # only a fork beside a task needs it: `next` has it
            content["results"] = results
        self.move("handoff" if jump and jump.goto else "step", names, cells, following, content)
        if self.caller:
            self.writes += writes
            self.jump = jump
        if self.listeners:
            for task in tasks:
                if not task.stored:
                    streams.finished(self, task)
            await streams.after_step(self, changed=bool(writes))

    def move(
        self,
        kind: str,
        name: str,
        cells: dict[str, Cell],
        following: Next,
        content: dict[str, Any],
        actor: str = "",
    ) -> None:
        """Go to the next checkpoint, and append its entry. That is committed before a node runs."""
        nodes, targets = self.plan.nodes, following.targets
        if kind == "edit" and not self.plan.state.is_dict:
            cells = validate_state(self, cells, name or "the edit")
        if writer := self.run.thread.writer:
            self._describe(cells, following, content)
            self.checkpoint = made = writer.append(kind, self.where, name, content, actor)
            self.tasks = [
                Task(nodes[log.node], target, log.id, log)
                for target, log in zip(targets, made.tasks, strict=True)
            ]
        else:
            new_id = self.run.new_id
            self.tasks = [Task(nodes[t if type(t) is str else t[0]], t, new_id()) for t in targets]
        self.cells, self.joins, self.deferred = cells, following.joins, following.deferred
        self.step += 1

    def _describe(self, cells: dict[str, Cell], following: Next, content: dict[str, Any]) -> None:
        refs: Mapping[str, int] = {}
        if self.checkpoint:
            content["parent"], refs = self.checkpoint.id, self.checkpoint.refs
        changed: dict[str, int | None] = {}
        for key, cell in cells.items():
            if cell.ref != refs.get(key, UNSTORED):
                changed[key] = None if cell.ref == UNSTORED else cell.ref
        if not refs.keys() <= cells.keys():
            changed |= dict.fromkeys(key for key in refs if key not in cells)
        if changed:
            content["set"] = changed
        if following.targets:
            content.setdefault("next", [pack_target(target) for target in following.targets])
        if following.joins:
            content["joins"] = following.joins
        if following.deferred:
            content["deferred"] = following.deferred

    def keep(self, value: Any, what: str, like: Cell | None = None) -> Cell:
        """Take ownership of `value`, storing it if there is a store."""
        return self.pool.put(value, self.codec, what, like) if self.pool else Cell(value)

    def read(self, schema: Schema, cells: dict[str, Cell], copy: bool = True) -> Any:
        """The state as `schema` shows it."""
        return schema.build(self.values(schema, cells, copy))

    def values(self, schema: Schema, cells: dict[str, Cell], copy: bool = True) -> dict[str, Any]:
        """The keys of `schema` that have a value. The state's own includes bubbled-up keys."""
        values = {key: cells[key].value for key in schema.keys if key in cells}
        if len(values) < len(cells) and schema is self.plan.state and schema.is_dict:
            values |= {key: cell.value for key, cell in cells.items() if key not in self.plan.keys}
        if copy and not FROZEN.issuperset(map(type, values.values())):
            return {key: isolate(value) for key, value in values.items()}
        return values

    def output(self, copy: bool = True) -> dict[str, Any]:
        """The keys of the output that have a value, as the state's class leaves them."""
        plan = self.plan
        output = self.values(plan.output, self.cells, copy)
        if plan.state.is_dict:
            return output
        shown = plan.state.show(self.values(plan.state, self.cells, copy))
        return {key: shown.get(key, value) for key, value in output.items()}

    def takes(self, key: str) -> bool:
        """Whether `key` may be written: it is declared, or a child's jump has brought it."""
        return key in self.plan.keys or key in self.cells

    def task_of(self, name: str) -> Task:
        """The task that a router after `name` runs in."""
        for task in self.tasks:
            if task.node.name == name:
                return task
        node = self.plan.nodes.get(name) or Node(START, _NOTHING, self.plan.state)
        return Task(node, name, self.run.new_id())


DEFAULT_RECURSION_LIMIT = 1000
_NOTHING = Function(lambda _: None)


def _any_of(tasks: Sequence[Task], names: frozenset[str]) -> bool:
    return any(task.node.name in names for task in tasks)


def _before_input(checkpoint: Checkpoint) -> bool:
    """Whether this is a fork from before the input was applied."""
    return bool(checkpoint.tasks) and checkpoint.tasks[0].node == START
