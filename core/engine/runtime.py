"""TaskRuntime: what the engine and the layers above it can reach from a running task."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from .. import ends
from ..concurrency.sync_async import Coro, seconds_until, together, uncancellable, wait
from ..control import Command, Interrupt, Paused
from ..errors import GraphDefinitionError, InvalidInputError
from ..journal.audit import to_interrupt
from ..journal.records import Record
from ..logs import enabled
from ..values import isolate
from . import effect_records, streams
from .children.stored_outputs import Returns, as_writes
from .effect_records import Effect, Kinds, OpenCall
from .node_runtime import ContextT, Runtime
from .pauses import abandoned
from .pauses.questions import Questions
from .state.reduce import reduce
from .state.results import Jumped
from .state.validation import check_writes
from .thread import Late, Thread
from .writes import to_result

if TYPE_CHECKING:
    from ..plan.plan import Function
    from .state.frames import Frame, GraphCall
    from .state.results import Task

T = TypeVar("T")

current: ContextVar[TaskRuntime | None] = ContextVar("handoffgraph_runtime", default=None)
_protected: ContextVar[tuple[Task | None, Future[None] | None]] = ContextVar(
    "handoffgraph_protected", default=(None, None)
)


class TaskRuntime:
    """One attempt at one task, or one branch of it. `slot` says which branch."""

    notes: tuple[Callable[[], object], ...] = ()
    claimed: frozenset[object] = frozenset()
    returns: Returns | None = None
    child_paused = False
    answered = 0  # the entry of the latest answer that this attempt has been given
    about: Mapping[str, Any] = {}
    """Fields of `Request`, such as `agent` and `tool`, for the pauses raised from here down."""
    within: tuple[str, ...] = ()
    """Ids that are stored with each effect from here down, for `begun_within` to find it by."""
    in_call = ""
    """The key of the nearest tool or `once` around this code that may take effect."""
    deadline: float | None = None
    """When, on the monotonic clock, the time for the calls from here down runs out."""
    seen: Mapping[str, Any] = {}
    """The state that this branch is shown, where that has writes of its own step."""
    given_up = False
    """If set, no effect may start from here down."""
    rehearsed: frozenset[str] = frozenset()
    """The labels that a `rehearsal` has used."""
    _no_pause = ""
    _questions: Questions | None = None
    _counts: dict[str, int] | None = None
    _busy: tuple[Future[None], ...] = ()

    def __init__(self, frame: Frame, task: Task, slot: str = "") -> None:
        self.frame, self.task, self.slot = frame, task, slot
        if caller := frame.caller:
            self.in_call, self.deadline = caller.in_call, caller.deadline

    @property
    def thread(self) -> Thread:
        return self.frame.run.thread

    @property
    def context(self) -> Any:
        """The run's `context`. It is never stored."""
        return self.frame.context

    @property
    def thread_id(self) -> str | None:
        return self.frame.run.thread.id

    @property
    def config(self) -> dict[str, Any]:
        frame, node = self.frame, self.task.node
        namespace = "|".join([*frame.path, f"{node.name}:{self.task.id}"])
        given = frame.config
        where = {"langgraph_node": node.name, "langgraph_step": frame.step + 1}
        return {
            **given,
            "configurable": {**(given.get("configurable") or {}), "checkpoint_ns": namespace},
            "metadata": {**(given.get("metadata") or {}), **(node.metadata or {}), **where},
        }

    @property
    def calls(self) -> list[GraphCall]:
        """The graph calls that this task runs in, outermost first."""
        caller = self.frame.caller
        return [*caller.calls, self.frame] if caller else [self.frame]

    def is_streamed(self, mode: str) -> bool:
        """Whether anyone streams this task in `mode`."""
        return any(mode in listener.modes for listener in self.frame.listeners)

    def has_reducer(self, key: str) -> bool:
        """Whether this graph's `key` takes several writers in one step."""
        declared = self.frame.plan.keys.get(key)
        return bool(declared and declared.reducer)

    def fits(self, update: Any) -> bool:
        """Whether this graph's state would take `update`."""
        name = self.task.node.name
        try:
            writes = to_result(self.frame, name, update).writes
            reduce(self.frame, [(name, writes)])
            if not self.frame.plan.state.is_dict:
                check_writes(self.frame, name, writes)
        except Exception:
            return False
        return True

    def as_writes(self, command: Command[T]) -> Command[T]:
        """For a command that leaves this branch: children's writes in place of their outputs."""
        return as_writes(self, command)

    def stream_writer(self, chunk: Any) -> None:
        """Send `chunk` to streams in `custom` mode."""
        streams.custom(self.frame, chunk)

    def stream_message(self, chunk: Any) -> None:
        """Send a piece of a message to streams in `messages` mode, in place of the whole."""
        streams.message(self.frame, self.task, chunk, piece=True)

    # Records

    def record(
        self,
        kind: str,
        content: Any = None,
        *,
        name: str = "",
        key: str | None = None,
        actor: str | None = None,
        now: bool = False,
        effect: bool = False,
        settled: bool | None = None,
        logs: BaseException | None = None,
    ) -> None:
        """Add an entry to the audit log, to be committed with this task's result.

        With `now`, it stands whether or not the task finishes. `key` finds it again. `effect` marks
        the start of something that a fork must not repeat. From `settled=False` until a record
        with the same key and `settled=True`, it is among the `unsettled`. `name` survives erasure.
        `logs` is an error that the content describes, to be logged with this entry's number.
        """
        frame, thread = self.frame, self.frame.run.thread
        extra: dict[str, Any] = {"task": self.task.id} if effect else {}
        if effect:
            abandoned.check_effect(self, name)
        if settled is not None:
            extra["settled"] = settled
        add: Callable[[], object] = thread.prepare(kind, content, name, key, actor, frame, extra)
        if logs:
            add = partial(self._add_and_log, add, logs)
        if now or effect:
            add()
        else:
            self.notes += (add,)

    def _add_and_log(self, add: Callable[[], Any], error: BaseException) -> None:
        self.log_failure(error, seq=add().seq)

    def recorded(self, kind: str, key: str | None = None) -> list[Record]:
        """This thread's records of one kind, oldest first."""
        return self.frame.run.thread.recorded(kind, key, codec=self.frame.codec)

    def lineage(self) -> Iterator[TaskRuntime]:
        """This runtime, and those of the tasks around it."""
        runtime: TaskRuntime | None = self
        while runtime:
            yield runtime
            runtime = runtime.frame.caller

    def place(self) -> dict[str, Any]:
        """What the record of an effect's start must hold for `begun_within`."""
        ids = [id for each in self.lineage() for id in each.within]
        return {"within": ids} if ids else {}

    def effect(self, kinds: Kinds, label: str, inherited: bool = True) -> Effect:
        """The call under `key(label)`; if `inherited`, also in a task that this was forked from."""
        thread, codec, log = self.thread, self.frame.codec, self.task.log
        own = found = Effect(thread, kinds, self.key(label), codec)
        while inherited and not (found.starts or found.ending) and log and (log := log.origin):
            found = Effect(thread, kinds, _key(log.id, self.slot, label), codec)
        return found if found.starts or found.ending else own

    def open_calls(self, name: str) -> list[OpenCall]:
        """The thread's open calls of the tool or `once` with this name."""
        view = self.thread.view
        if view.records.unsettled.keys() <= view.running.keys():
            return []
        return [
            each
            for each in effect_records.open_calls(self.thread, self.in_call)
            if each.attempts[0].counts_for(name)
        ]

    def seconds_left(self) -> float | None:
        """How long it is until the `deadline`, if there is one."""
        return seconds_until(self.deadline)

    def log_failure(
        self, error: BaseException, level: int = logging.WARNING, seq: int | None = None
    ) -> None:
        """Log an error's type and frames. Its text may hold content, and is left to entry `seq`."""
        if enabled(level):
            fields: dict[str, str] = {}
            for call in self.calls:  # the innermost has the last word
                fields |= call.plan.telemetry.log_fields
            self.frame.run.log_failure(error, level, self.task.node.name, fields, seq)

    def key(self, label: str) -> str:
        """32 hex digits that are this task's own for `label`, the same after a resume or retry."""
        return _key(self.task.id, self.slot, label)

    def recall(self, kind: str, label: str) -> Record | None:
        """The last record under `key(label)`, here or in the task that this one was forked from."""
        found, log = self.recorded(kind, self.key(label)), self.task.log
        while not found and log and (log := log.origin):
            found = self.recorded(kind, _key(log.id, self.slot, label))
        return found[-1] if found else None

    def label(self, name: str) -> str:
        """`name`, numbered by how often this attempt has asked for it."""
        with self.frame.run.thread.lock:
            counts = self._counts = self._counts or {}
            counts[name] = counts.get(name, 0) + 1
            return f"{name}#{counts[name]}"

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Run again what an earlier attempt ran, and leave its labels to the code that follows."""
        counts = dict(self._counts or {})
        try:
            yield
        finally:
            self.rehearsed |= {
                f"{name}#{number + 1}"
                for name, count in (self._counts or {}).items()
                for number in range(counts.get(name, 0), count)
            }
            self._counts = counts

    async def commit(self, *, durable: bool = False) -> None:
        """Wait until all entries so far are stored; with `durable`, safe from power loss too."""
        await self.frame.run.thread.commit(durable=durable)

    def commit_soon(self) -> None:
        """`commit`, for code that cannot wait."""
        self.frame.run.thread.commit_soon()

    async def record_late(self, kind: str, content: Any, *, name: str, key: str) -> None:
        """Record and commit from work that may have outlived its run."""
        await self.thread.amend(Late(self.frame, self.task.id, kind, content, name, key))

    def record_if_lost(self, kind: str, content: Any, *, name: str, key: str) -> None:
        """Have this recorded in place of the last entry, should the lease be lost before it."""
        self.thread.if_lost(Late(self.frame, self.task.id, kind, content, name, key))

    # Pauses

    @contextmanager
    def unpausable(self, why: str) -> Iterator[None]:
        """Meanwhile an `interrupt` from here down raises an error with this text."""
        self._no_pause = why
        try:
            yield
        finally:
            self._no_pause = ""

    def ask(self, value: Any, key: str | None) -> Any:
        """Return the answer to this question, or pause until there is one."""
        with self.thread.lock:
            self._questions = self._questions or Questions(self)
            label = self._questions.label(value, key)
        return self.interrupt(value, label, key).content

    def tidy_pauses(self) -> None:
        """Withdraw the pauses that this attempt, which has just paused, no longer reaches."""
        abandoned.withdraw_children(self)
        if self._questions:
            self._questions.review(self)

    def interrupt(self, value: Any, label: str, named: str | None = None, **about: Any) -> Record:
        """Return the answer to the pause `label`, or pause until there is one."""
        if answer := self.recall("answer", label):
            self.answered = max(self.answered, answer.seq)
            return answer
        frame, id = self.frame, self.key(label)
        for each in self.lineage():
            if each._no_pause:
                raise GraphDefinitionError(each._no_pause)
        if len(self.recorded("pause", id)) <= len(self.recorded("withdraw", id)):
            about = self._about() | about
            content = {"value": value, "about": about, "slot": self.slot}
            if named is not None:
                content["named"] = named
            extra = {"task": self.task.id} if self.task.log else None
            name = about.get("tool") or self.task.node.name
            frame.run.thread.prepare("pause", content, name, id, None, frame, extra, ours=True)()
        self._wait([Interrupt(isolate(value), id)])

    def _about(self) -> dict[str, Any]:
        return {k: v for each in reversed(list(self.lineage())) for k, v in each.about.items()}

    def keep_waiting(self) -> None:
        """When a run answers other pauses but not this task's, there is no need to run it."""
        run, log = self.frame.run, self.task.log
        if run.answering and log and log.pauses:
            view = run.thread.view
            own = [n for n in view.pauses(log) if n in log.pauses and view.slot_of(n) == self.slot]
            if own:
                self.claimed = frozenset(self.task.calls)  # nothing runs, so no call is dropped
                self._wait([to_interrupt(note, view.pool, self.frame.codec) for note in own])

    def _wait(self, interrupts: list[Interrupt]) -> NoReturn:
        for interrupt in interrupts:
            self.frame.run.pauses[interrupt.id] = (self, interrupt)
        raise Paused

    # Concurrency

    async def branch(self, name: str, work: Callable[[TaskRuntime], Coro[T]]) -> T:
        """Run `work` with pauses, children and keys of its own, whatever else this task does."""
        inner = self._branch(name)
        token = current.set(inner)
        try:
            inner.keep_waiting()
            result = await work(inner)
        except (Paused, Exception) as error:
            await inner.settle()
            if isinstance(error, Paused):
                inner.tidy_pauses()
            raise
        finally:
            current.reset(token)
        self.notes += inner.notes
        return result

    def _branch(self, name: str) -> TaskRuntime:
        inner: TaskRuntime = TaskRuntime(self.frame, self.task, f"{self.slot}/{name}")
        inner.about, inner.within, inner._no_pause = self.about, self.within, self._no_pause
        inner.in_call, inner.deadline, inner.seen = self.in_call, self.deadline, self.seen
        return inner

    def numbered(self, number: int) -> TaskRuntime:
        """The branch that `gather` gives this number, to read what it has recorded."""
        return self._branch(f"{number:04}")

    async def gather(
        self,
        works: Sequence[Callable[[TaskRuntime], Coro[T]]],
        numbers: Sequence[int] = (),
        in_turn: Collection[int] = (),
    ) -> list[T]:
        """Run branches concurrently. A pause or a jump in one waits for the others to finish.

        A later attempt knows each by its place, or by its entry in `numbers`. Those whose places
        are `in_turn` run one after another.
        """
        results: list[Any] = [None] * len(works)

        async def run(places: Collection[int]) -> None:
            for place in places:
                name = f"{numbers[place] if numbers else place:04}"
                try:
                    results[place] = await self.branch(name, works[place])
                except (Paused, Jumped) as unwound:
                    results[place] = unwound

        lines = [in_turn, *([place] for place in range(len(works)) if place not in in_turn)]
        await together([partial(run, places) for places in lines if places])
        for kind in (Paused, Jumped):
            for result in results:
                if isinstance(result, kind):
                    raise result
        return results

    def drop_pauses(self) -> None:
        """Close every pause in this branch, whose work has ended or been dropped."""
        abandoned.withdraw_branch(self, self.slot)

    async def protect(self, work: Callable[[], Coro[T]]) -> T:
        """Run `work` to its end even if the run is cancelled. The run waits, for a while."""
        run, done = self.frame.run, Future[None]()
        run.effects.add(done)
        task, outer = _protected.get()
        inside = task is self.task and outer and not outer.done()
        token = _protected.set((self.task, outer if inside else done))
        try:
            if not inside:  # what has begun goes on to its end, through each of its parts
                run.check()
            return await uncancellable(work(), ends.PATIENCE)
        finally:
            _protected.reset(token)
            run.effects.discard(done)
            done.set_result(None)

    # What follows is for the engine.

    def call(self, function: Function, state: Any) -> Any:
        if not function.wants:
            return function.fn(state)
        given = {name: self._inject(name, function) for name in function.wants}
        return function.fn(state, **given)

    def _inject(self, name: str, function: Function) -> Any:
        if name == "runtime":
            return self if function.is_native else Runtime(self)
        if name == "config":
            return self.config
        return self.stream_writer

    def outputs(self) -> Returns:
        with self.frame.run.thread.lock:
            self.returns = self.returns or Returns(self.frame, self.seen)
        return self.returns

    def flush(self) -> None:
        for add in self.notes:
            add()

    def forget(self, frame: Frame) -> None:
        """Drop a child that never began."""
        with self.frame.run.thread.lock:
            if frame.checkpoint is None or frame.checkpoint.call.seq != frame.seq:
                self.task.calls = tuple(call for call in self.task.calls if call is not frame)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Mark a wrapped child as running."""
        done: Future[None] = Future()
        with self.frame.run.thread.lock:
            self._busy += (done,)
        try:
            yield
        except Paused:
            self.child_paused = True
            raise
        finally:
            done.set_result(None)

    async def settle(self) -> None:
        """Wait for children that a wrapper started beside the one that unwound it."""
        while running := [done for done in self._busy if not done.done()]:
            await wait(running[0])

    async def settled(self, work: Awaitable[T]) -> T:
        """Await users' code, and `settle` on its loop: under a sync caller, that stops with it."""
        try:
            return await work
        except (Exception, Paused, Jumped, BaseExceptionGroup):
            await self.settle()
            raise


def _key(task_id: str, slot: str, label: str) -> str:
    text = f"{task_id}{slot}\0{label}"
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def current_runtime() -> TaskRuntime:
    """The runtime of the node or tool that is running."""
    runtime = current.get()
    if runtime is None:
        raise InvalidInputError(
            "No graph is running here. Call this inside a node or a tool; on a thread that you "
            "start yourself, run it under contextvars.copy_context()."
        )
    return runtime


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """Return the `Runtime` of the node or tool that is running.

    Args:
        context_schema: The class of the run's context. Only type checkers read it.

    Raises:
        InvalidInputError: No graph is running here.
    """
    return Runtime(current_runtime())


def get_config() -> dict[str, Any]:
    """Return the config of the node or tool that is running, as `Runtime.config` does.

    Raises:
        InvalidInputError: No graph is running here.
    """
    return current_runtime().config


def get_stream_writer() -> Callable[[Any], None]:
    """Return a function that sends a chunk to whoever streams this run in `custom` mode.

    Raises:
        InvalidInputError: No graph is running here.
    """
    return current_runtime().stream_writer


def interrupt(value: Any = None, *, key: str | None = None) -> Any:
    """Pause and show `value`. When the node runs again and asks the same, return the answer.

    With a `key`, that names the question, and its value may change.
    """
    if not isinstance(key, str | None):
        raise InvalidInputError(f"The key of an interrupt is text, not {type(key).__name__}.")
    return current_runtime().ask(value, key)
