"""The tree of a run in progress.

A `Run` has a root `Frame`, which is one call of one graph. A frame has the `Task`s of its next
step. Each attempt at a task has a `TaskState`, and the child graphs that it calls are frames again.
Each level refers to the next in both directions, which is why they share a file.
"""

from __future__ import annotations

import itertools
import os
from asyncio import CancelledError
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from operator import itemgetter
from typing import Any

from ...concurrency import Gate, Stop, current_stop
from ...configs import merge_configs
from ...control import START, UNSET, Interrupt, NodeError
from ...encoding.codec import Codec
from ...journal.checkpoints import CallLog, Checkpoint, TaskLog
from ...journal.effect_records import CallsWithin
from ...journal.records import Record, split_path
from ...journal.requests import to_interrupt
from ...lazy_copy import copy_of
from ...plan.plan import Function, Node, Plan
from ...plan.schema import Schema, is_schema
from ...spares import copy_of_cell
from ...values import FROZEN, UNSTORED, Cell, isolate
from ..listener import Listener
from ..thread import Thread
from .results import Next, Result, Target, Write, pack_targets, pack_writes

DEFAULT_RECURSION_LIMIT = 1000
_NO_ACTION = Function(lambda _: None)


class Run:
    """What all the frames of one run share. `runner.Runner` starts and ends it."""

    timed_out: frozenset[str] = frozenset()
    """The keys of the calls that it has stopped waiting for, though their code may go on."""
    dropped_calls: frozenset[CallLog] = frozenset()
    """The calls of children that a wrapper made in an earlier run, and did not make in this one."""
    replays = False
    """Whether it began by forking at a past checkpoint."""
    refusal: Exception | None = None
    """Why an answer did not fit its `response_schema`, if one did not."""
    calls_within: CallsWithin | None = None
    """Finds the calls that failed nodes made. It is there once an error handler has begun."""

    def __init__(
        self, thread: Thread, plan: Plan, config: Mapping[str, Any], context: Any = UNSET
    ) -> None:
        self.thread = thread
        self.plan = plan
        self.config = config
        self.context = coerce_context(plan, context)
        self.id = os.urandom(8).hex()
        self.stop = Stop()
        self.answering = False
        """Whether the run began with an answer to a pause."""
        self.repeat_effects = False
        """Whether the caller allows calls that may have taken effect to run again."""
        self.pauses: dict[Task, dict[str, tuple[str, Interrupt]]] = {}
        """The pauses that the run has met in each task, by id, each after its branch's slot."""
        self.left_waiting: dict[Task, Codec] = {}
        """The tasks with pauses that the run did not go to, each with the codec that reads them."""
        self.protected: dict[tuple[TaskState, object], Future[None] | None] = {}
        """The work under `TaskRuntime.protect`, by its attempt, with its end if that is awaited."""
        self.acted: set[str] = set()
        """With no saver to say so, the ids of the tasks in or under which an effect has begun."""
        self.memory: dict[str, Frame] = {}
        """The last call of each child with memory, by its path."""
        self.memory_gates: dict[str, Gate] = {}
        """For each child with memory, the gate that lets in one call at a time."""
        self.failures: list[BaseException] = []
        """The errors that have been journaled and logged."""
        self._serial = itertools.count()

    def new_id(self) -> str:
        """Return an id for a task that has none from the journal."""
        return f"{self.id}{next(self._serial):016x}"

    def check(self) -> None:
        """Raise `CancelledError` if the run has been told to stop.

        Code on a worker thread cannot be cancelled from outside, so it stops here.
        """
        if self.stop.stopped or current_stop.get().stopped:
            raise CancelledError

    def protected_ends(self, under: Task | None = None) -> list[Future[None]]:
        """Return the ends of the protected work that is going on, in the run or `under` a task."""
        with self.thread.lock:
            ends = {
                work: end or Future[None]()
                for work, end in list(self.protected.items())
                if under is None or any(each.task is under for each in work[0].lineage())
            }
            self.protected.update(ends)
        return list(ends.values())

    def pauses_under(self, task: Task) -> list[Interrupt]:
        """Return the pauses that this run met in `task` and below, in the order of their tasks."""
        if task.result is not None or not (self.pauses or self.left_waiting):
            return []
        if task in self.left_waiting and task.log and task.log.waiting:
            view = self.thread.view
            codec = self.left_waiting[task]
            with view.lock:
                found = [to_interrupt(note, view.pool, codec) for note in task.log.waiting.inside()]
        else:
            own = sorted(self.pauses.get(task, {}).values(), key=itemgetter(0))
            found = [pause for _, pause in own]
        for call in task.children:
            if isinstance(call, Frame):
                for inner in call.tasks:
                    found += self.pauses_under(inner)
        return found


def coerce_context(plan: Plan, context: Any) -> Any:
    """Return the context as nodes get it: a dict becomes the graph's context class, if any."""
    if context is UNSET:
        return None
    if type(context) is dict and is_schema(plan.context):
        return plan.context(**context)
    return context


class GraphCall:
    """One call of a graph, as the code inside it sees it."""

    __slots__ = ("locals", "plan", "run", "seq", "where")

    def __init__(self, run: Run, plan: Plan, where: str) -> None:
        self.run = run
        self.plan = plan
        self.where = where
        """Its namespace in the journal, which is empty for the root."""
        self.seq = 0
        """The number of the entry that began this call, or in which its beginning rides."""
        self.locals: dict[str, Any] = {}
        """For the code inside. It lasts as long as this run, and is not stored."""

    @property
    def path(self) -> tuple[str, ...]:
        """The parts of `where`, from the root down."""
        return split_path(self.where)

    @property
    def tags(self) -> Mapping[str, Any]:
        """What the layer that built the graph keeps with it."""
        return self.plan.tags

    def recorded(self, kind: str) -> list[Record]:
        """Return the records of this call and its descendants, also those from before a resume."""
        records = self.run.thread.recorded(kind, after=self.seq, codec=self.plan.codec)
        if not records:
            return []
        path = self.path
        depth = len(path)
        found = []
        for record in records:
            record_path = record.path
            # A number after our path marks the next call that the same wrapper made.
            is_next_call = len(record_path) > depth and record_path[depth].isdigit()
            if record_path[:depth] == path and not is_next_call:
                found.append(record)
        return found


class Frame(GraphCall):
    """One call of a graph as the engine sees it: its state, and the tasks of its next step.

    A child is another frame with a longer path. A resumed run is a frame that was restored from
    its checkpoint.
    """

    __slots__ = (
        "call",
        "caller",
        "cells",
        "checkpoint",
        "codec",
        "config",
        "context",
        "deferred",
        "depth",
        "entered",
        "given",
        "joins",
        "jump",
        "last_step",
        "listeners",
        "modes",
        "pool",
        "resumed",
        "shape",
        "slot",
        "step",
        "tasks",
        "writes",
    )

    def __init__(
        self, run: Run, plan: Plan, where: str = "", caller: TaskState | None = None
    ) -> None:
        GraphCall.__init__(self, run, plan, where)  # sooner than through super()
        parent = caller.frame if caller else None
        self.caller = caller
        """The attempt that called this graph, or None for the root."""
        self.depth: int = parent.depth + 1 if parent else 0
        self.codec: Codec = parent.codec | plan.codec if parent else plan.codec
        self.config: Mapping[str, Any] = parent.config if parent else run.config
        if parent and plan.config:
            self.config = merge_configs(plan.config, parent.config)
        self.context: Any = parent.context if parent else run.context
        self.pool = run.thread.pool
        """Where values are stored, or None if the run has no saver."""
        self.listeners: tuple[Listener, ...] = ()
        self.modes: tuple[str, ...] = ()
        """The stream modes that any of its listeners hears."""
        self.cells: dict[str, Cell] = plan.empty
        """The state, by key. Each step makes a new dict."""
        self.checkpoint: Checkpoint | None = None
        self.step = -2
        """The number of the checkpoint: -1 before the first input is applied, and 0 after."""
        self.last_step: int | None = None
        """Once its loop runs, the `step` at which it will have reached its recursion limit."""
        self.tasks: list[Task] = []
        self.joins: dict[str, list[str]] = {}
        self.deferred: list[Target] = []
        self.resumed = False
        """Whether the next step is one that an earlier run or attempt stopped at."""

        # The rest is what its parent needs to know of it.
        self.call: CallLog | None = None
        """What the journal knows of this call, once its input is there."""
        self.given: list[Write] = []
        """Its input."""
        self.entered: dict[str, Cell] | None = None
        """The state after the input, unless the frame was restored."""
        self.writes: list[Write] = []
        """What its steps have written, in order."""
        self.jump: Result | None = None
        """What it has addressed to the parent with `Command.PARENT`."""
        self.slot = ""
        """The branch of the parent's task that called it."""
        self.shape: str | None = None
        """The `Plan.shape` by which a wrapper knows this call again."""

    def listen(self, listener: Listener) -> None:
        """Add someone who streams this call."""
        self.listeners += (listener,)
        self.modes += tuple(listener.modes)

    def move(
        self,
        kind: str,
        name: str,
        cells: dict[str, Cell],
        following: Next,
        content: dict[str, Any],
        actor: str = "",
    ) -> None:
        """Go to the next checkpoint. Its entry is committed before any of users' code runs."""
        writer = self.run.thread.writer
        checkpoint = None
        if writer:
            self._describe(cells, following, content)
            checkpoint = writer.append(kind, self.where, name, content, actor)
        self._arrive(checkpoint, cells, following)

    def ride(
        self, cells: dict[str, Cell], following: Next, writes: list[Write], more: dict[str, Any]
    ) -> bool:
        """Go to the next checkpoint by a move that rides in the last record, if that can be done.

        `writes` are those of the input or of the step's one task, and `more` is the move's last
        part. Return False if the checkpoint needs an entry of its own.
        """
        writer = self.run.thread.writer
        if writer is None:
            return False
        targets, joins, deferred = following
        if joins:
            more["joins"] = joins
        if deferred:
            more["deferred"] = deferred
        move = [self.where, pack_targets(targets), self._changes(cells), pack_writes(writes), more]
        checkpoint = writer.ride(self.checkpoint, move)
        if checkpoint is None:
            return False
        self._arrive(checkpoint, cells, following)
        return True

    def _arrive(
        self, checkpoint: Checkpoint | None, cells: dict[str, Cell], following: Next
    ) -> None:
        """Stand at a new checkpoint, which is None if the run has no saver."""
        nodes = self.plan.nodes
        targets, self.joins, self.deferred = following
        tasks = []
        if checkpoint:
            self.checkpoint = checkpoint
            for place, log in enumerate(checkpoint.tasks):
                tasks.append(Task(nodes[log.node], targets[place], log.id, log))
        else:
            for target in targets:
                node = nodes[target if isinstance(target, str) else target.node]
                tasks.append(Task(node, target, self.run.new_id()))
        self.tasks = tasks
        self.cells = cells
        self.step += 1

    def _describe(self, cells: dict[str, Cell], following: Next, content: dict[str, Any]) -> None:
        """Add to an entry's `content` how the state changes, and what runs next."""
        if self.checkpoint:
            content["parent"] = self.checkpoint.id
        if changed := self._changes(cells):
            content["set"] = changed
        if following.targets:
            content.setdefault("next", pack_targets(following.targets))
        if following.joins:
            content["joins"] = following.joins
        if following.deferred:
            content["deferred"] = following.deferred

    def _changes(self, cells: dict[str, Cell]) -> dict[str, int | None]:
        """Return the number of each value that the checkpoint lacks, and None for each lost key."""
        refs = self.checkpoint.refs if self.checkpoint else {}
        changed: dict[str, int | None] = {}
        for key, cell in cells.items():
            if cell.ref != refs.get(key, UNSTORED):
                changed[key] = None if cell.ref == UNSTORED else cell.ref
        if refs and not refs.keys() <= cells.keys():
            changed |= dict.fromkeys(key for key in refs if key not in cells)
        return changed

    def keep(self, value: Any, what: str, like: Cell | None = None) -> Cell:
        """Return a cell that owns `value`, which is stored if there is a store.

        `what` names the value in an error. It may be stored as a change to `like`.
        """
        if self.pool:
            return self.pool.put(value, self.codec, what, like)
        return Cell(value)

    def read(self, schema: Schema, cells: dict[str, Cell], *, copy: bool = True) -> Any:
        """Return the state in `cells` as an instance of `schema`."""
        if not schema.is_dict:
            values = self.values(schema, cells, copy=copy)
            if schema.managed:
                values |= schema.managed_values(self._remaining_steps())
            return schema.build(values)
        if self.plan.is_native:  # its nodes all take the whole state, in any order
            values = {key: cell.value for key, cell in cells.items()}
        elif schema.is_whole:
            return schema.unwrap(self.values(schema, cells, copy=copy))
        else:
            values = {key: cells[key].value for key in schema.keys if key in cells}
            if len(values) < len(cells):
                values |= self._undeclared(schema, cells)
            if schema.managed:
                values |= schema.managed_values(self._remaining_steps())
        return copy_of(values, cells) if copy else values

    def _remaining_steps(self) -> int:
        """Return how many steps may yet end within the limit, counting one that is running."""
        if self.last_step is None:
            return self.config.get("recursion_limit") or DEFAULT_RECURSION_LIMIT
        return self.last_step - self.step - 1

    def values(
        self, schema: Schema, cells: dict[str, Cell], *, copy: bool = True
    ) -> dict[str, Any]:
        """Return the keys of `schema` that have a value, and those that it shows undeclared."""
        values = {key: cells[key].value for key in schema.keys if key in cells}
        if len(values) < len(cells):
            values |= self._undeclared(schema, cells)
        if copy:
            for key, value in values.items():
                if type(value) not in FROZEN:
                    values[key] = copy_of_cell(cells[key])
        return values

    def _undeclared(self, schema: Schema, cells: dict[str, Cell]) -> dict[str, Any]:
        """Return the keys that a child's jump has brought. Only a dict state shows them."""
        if schema is not self.plan.state or not schema.is_dict:
            return {}
        return {key: cell.value for key, cell in cells.items() if key not in self.plan.keys}

    def input_of(self, task: Task, *, copy: bool = True) -> Any:
        """Return what a task's node is given: the state, or the argument of its `Send`."""
        if isinstance(task.target, str):
            return self.read(task.node.schema, self.cells, copy=copy)
        arg = task.target.arg
        if isinstance(arg, Cell):
            return isolate(arg.value) if copy else arg.value
        values = {key: cell.value for key, cell in arg.items()}
        return copy_of(values, arg) if copy else values

    def output(self, *, copy: bool = True) -> dict[str, Any]:
        """Return the keys of the output that have a value, as the state's class leaves them."""
        plan = self.plan
        output = self.values(plan.output, self.cells, copy=copy)
        if plan.state.is_dict:
            return output
        shown = plan.state.show(self.values(plan.state, self.cells, copy=copy))
        return {key: shown.get(key, value) for key, value in output.items()}

    def takes(self, key: str) -> bool:
        """Return whether `key` may be written: it is declared, or a child's jump has brought it."""
        return key in self.plan.keys or key in self.cells

    def leaves_waiting(self, task: Task, slots: Iterable[str]) -> set[str]:
        """Return those of a task's branches that are not to run, since their pauses still wait.

        There are some only in a run that answers other pauses. The run then shows theirs as met.
        """
        waiting = task.log.waiting if task.log else None
        if not (self.run.answering and waiting):
            return set()
        left = waiting.by_slot.keys() & slots
        if left:
            self.run.left_waiting[task] = self.codec
        return left

    def task_of(self, name: str) -> Task:
        """Return the task that a router after node `name` runs in, made anew if there is none."""
        for task in self.tasks:
            if task.node.name == name:
                return task
        node = self.plan.nodes.get(name)
        if node is None:
            node = Node(START, _NO_ACTION, self.plan.state)
        return Task(node, name, self.run.new_id())


class Task:
    """One run of one node in one step. It may take several attempts."""

    __slots__ = (
        "attempt",
        "awaits",
        "began",
        "children",
        "first_attempt_time",
        "id",
        "log",
        "node",
        "result",
        "stored",
        "target",
    )
    attempt: int
    """The number of its latest attempt in this run, once it has had one."""
    first_attempt_time: float
    """When the first of those began, in seconds since 1970."""

    def __init__(self, node: Node, target: Target, id: str, log: TaskLog | None = None) -> None:
        self.node = node
        self.target = target
        self.id = id
        self.log = log
        """What the journal knows of it, or None if the run has no saver."""
        self.result: Result | None = None
        self.began = 0
        """The number of the thread's last entry when its latest attempt began."""
        self.stored = False
        """Whether the result has an entry of its own."""
        self.children: tuple[Frame | CallLog, ...] = log.children if log else ()
        """The child graphs that it has called: a frame if in this run, and else their log."""
        self.awaits: Callable[[], bool] | None = None
        """If it has queued for a child with memory, a test of whether that child is free."""


class TaskState:
    """Where one attempt at a task, or one branch of it, stands in the tree.

    `runtime.TaskRuntime` adds what the attempt can do. The layers above set `name`, `about`,
    `within`, `in_call`, `deadline`, `seen` and `given_up`.
    """

    name = ""
    """If not empty, what its errors, and the pauses from here down, say in place of the node."""
    about: Mapping[str, Any] = {}
    """Fields of `Request` for the pauses that are raised from here down."""
    within: tuple[str, ...] = ()
    """Ids that are stored with each effect from here down, for `CallsWithin` to find it by."""
    in_call = ""
    """The key of the nearest call around this code that may take effect, such as a `once`."""
    deadline: float | None = None
    """When, on the monotonic clock, the time for the calls from here down runs out."""
    seen: Mapping[str, Any] = {}
    """The state that this branch is shown, where that has writes of its own step."""
    given_up = False
    """If set, no effect may start from here down."""

    shown_config: dict[str, Any] | None = None
    """The config that its graph's observer has made for the code inside it."""
    returned: Any = None
    """What its node returned, for that observer."""
    failure: NodeError | None = None
    """In an error handler, the failure that it handles."""
    claimed: frozenset[object] = frozenset()
    """Those of the task's `children` that this attempt has made or taken up."""
    answered = 0
    """The entry of the latest answer that this attempt has been given."""
    why_no_pause = ""
    """If not empty, a pause from here down raises an error with this text."""

    def __init__(self, frame: Frame, task: Task, slot: str = "") -> None:
        self.frame = frame
        self.thread = frame.run.thread
        """The thread that the run holds."""
        self.task = task
        self.slot = slot
        """Which branch of the task this is. It is empty for the task itself."""
        self.locals: dict[str, Any] = {}
        """What the layers above keep for as long as this attempt lasts."""
        caller = frame.caller
        if caller:
            self.in_call = caller.in_call
            self.deadline = caller.deadline

    @property
    def graph_calls(self) -> list[GraphCall]:
        """The graph calls that this task runs in, outermost first."""
        frame = self.frame
        calls: list[GraphCall] = [frame]
        while frame.caller:
            frame = frame.caller.frame
            calls.append(frame)
        calls.reverse()
        return calls

    def lineage(self) -> Iterator[TaskState]:
        """Yield this attempt, and then those of the tasks around it up to the root."""
        attempt: TaskState | None = self
        while attempt:
            yield attempt
            attempt = attempt.frame.caller
