"""Runtime: what a running node can reach. The layers above are built on it alone."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from ..control import Command, Interrupt, Paused
from ..drivers import Coro, together, uncancellable, wait
from ..errors import GraphDefinitionError, InvalidInputError
from ..journal.audit import to_interrupt
from ..journal.records import Record
from ..logs import enabled
from ..values import isolate
from . import leftovers, streams
from .outputs import Jumped, Returns, as_writes

if TYPE_CHECKING:
    from ..graph.plan import Function
    from .frame import Call, Frame
    from .results import Task

T = TypeVar("T")
ContextT = TypeVar("ContextT")

current: ContextVar[Runtime[Any] | None] = ContextVar("handoffgraph_runtime", default=None)
_protected: ContextVar[tuple[Task | None, Future[None] | None]] = ContextVar(
    "handoffgraph_protected", default=(None, None)
)


class Runtime(Generic[ContextT]):
    """One attempt at one task, or one branch of it. `slot` says which branch."""

    notes: tuple[Callable[[], object], ...] = ()
    claimed: frozenset[object] = frozenset()
    returns: Returns | None = None
    child_paused = False
    answered = 0  # the entry of the latest answer that this attempt has been given
    about: Mapping[str, Any] = {}
    """Fields of `Request`, such as `agent` and `tool`, for the pauses raised from here down."""
    within: tuple[str, ...] = ()
    """Ids that are stored with each effect from here down, for `effects_within` to find it by."""
    given_up = False
    """If set, no effect may start from here down."""
    _no_pause = ""
    _counts: dict[str, int] | None = None
    _busy: tuple[Future[None], ...] = ()

    def __init__(self, frame: Frame, task: Task, slot: str = "") -> None:
        self.frame, self.task, self.slot = frame, task, slot

    @property
    def context(self) -> ContextT:
        """The run's `context`. It is never stored."""
        return self.frame.context  # type: ignore[no-any-return]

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
    def calls(self) -> list[Call]:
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
    ) -> None:
        """Add an entry to the audit log, to be committed with this task's result.

        With `now`, it stands whether or not the task finishes. `key` finds it again. `effect` marks
        the start of something that a fork must not repeat. From `settled=False` until a record
        with the same key and `settled=True`, it is among the `unsettled`. `name` survives erasure.
        """
        frame, thread = self.frame, self.frame.run.thread
        extra: dict[str, Any] = {"task": self.task.id} if effect else {}
        if effect:
            leftovers.check_effect(self, name)
        if settled is not None:
            extra["settled"] = settled
        add = thread.prepare(kind, content, name, key, actor, frame, extra)
        if now or effect:
            add()
        else:
            self.notes += (add,)

    def recorded(self, kind: str, key: str | None = None) -> list[Record]:
        """This thread's records of one kind, oldest first."""
        return self.frame.run.thread.recorded(kind, key, codec=self.frame.codec)

    def lineage(self) -> Iterator[Runtime[Any]]:
        """This runtime, and those of the tasks around it."""
        runtime: Runtime[Any] | None = self
        while runtime:
            yield runtime
            runtime = runtime.frame.caller

    def place(self) -> dict[str, Any]:
        """What the record of an effect's start must hold for `effects_within`."""
        ids = [id for each in self.lineage() for id in each.within]
        return {"within": ids} if ids else {}

    def effects_within(self, id: str, after: int = 0) -> list[Record]:
        """The starts of the tools and `once` calls that ran under `id`, past entry `after`."""
        find = partial(self.frame.run.thread.recorded, after=after, codec=self.frame.codec)
        starts = [*find("tool_start"), *find("once_start")]
        return [start for start in starts if id in (start.content or {}).get("within", ())]

    def unsettled(self) -> list[Record]:
        """The thread's records of work that began and has no known outcome."""
        return self.frame.run.thread.unsettled(self.frame.codec)

    def log_failure(self, error: BaseException, level: int = logging.WARNING) -> None:
        """Log an error's type and frames. Its text may hold content, and is left to the journal."""
        if enabled(level):
            agents = filter(None, (call.tags.get("agent") for call in reversed(self.calls)))
            self.frame.run.log_failure(error, level, self.task.node.name, next(agents, None))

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

    async def commit(self, *, durable: bool = False) -> None:
        """Wait until all entries so far are stored; with `durable`, safe from power loss too."""
        await self.frame.run.thread.commit(durable=durable)

    def commit_soon(self) -> None:
        """`commit`, for code that cannot wait."""
        self.frame.run.thread.commit_soon()

    async def record_late(self, kind: str, content: Any, *, name: str, key: str) -> None:
        """Record and commit from work that may have outlived its run."""
        await self.frame.run.thread.amend(self.frame, self.task.id, kind, content, name, key)

    # Pauses

    @contextmanager
    def unpausable(self, why: str) -> Iterator[None]:
        """Meanwhile an `interrupt` from here down raises an error with this text."""
        self._no_pause = why
        try:
            yield
        finally:
            self._no_pause = ""

    def interrupt(self, value: Any, label: str, **about: Any) -> Record:
        """Return the answer to the pause `label`, or pause until there is one."""
        if answer := self.recall("answer", label):
            self.answered = max(self.answered, answer.seq)
            return answer
        frame, id = self.frame, self.key(label)
        for each in self.lineage():
            if each._no_pause:
                raise GraphDefinitionError(each._no_pause)
        if len(self.recorded("pause", id)) == len(self.recorded("withdraw", id)):
            about = self._about() | about
            content = {"value": value, "about": about, "slot": self.slot}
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

    async def branch(self, name: str, work: Callable[[Runtime[Any]], Coro[T]]) -> T:
        """Run `work` with pauses, children and keys of its own, whatever else this task does."""
        inner: Runtime[Any] = Runtime(self.frame, self.task, f"{self.slot}/{name}")
        inner.about, inner.within, inner._no_pause = self.about, self.within, self._no_pause
        token = current.set(inner)
        try:
            inner.keep_waiting()
            result = await work(inner)
        except (Paused, Exception) as error:
            await inner.settle()
            if isinstance(error, Paused):
                leftovers.withdraw_children(inner)
            raise
        finally:
            current.reset(token)
        self.notes += inner.notes
        return result

    async def gather(
        self, works: Sequence[Callable[[Runtime[Any]], Coro[T]]], numbers: Sequence[int] = ()
    ) -> list[T]:
        """Run branches concurrently. A pause or a jump in one waits for the others to finish.

        A later attempt knows each by its place, or by its entry in `numbers`.
        """

        async def run(index: int) -> T | Paused | Jumped:
            try:
                return await self.branch(f"{numbers[index] if numbers else index:04}", works[index])
            except (Paused, Jumped) as unwound:
                return unwound

        results = await together([partial(run, index) for index in range(len(works))])
        for kind in (Paused, Jumped):
            for result in results:
                if isinstance(result, kind):
                    raise result
        return results  # type: ignore[return-value]

    def drop_branch(self, number: int) -> None:
        """Close the pauses of a branch of `gather` that an earlier attempt had, and this lacks."""
        leftovers.withdraw_branch(self, f"{self.slot}/{number:04}")

    async def protect(self, work: Callable[[], Coro[T]]) -> T:
        """Run `work` to its end even if the run is cancelled. The run waits for it."""
        run, done = self.frame.run, Future[None]()
        run.effects.add(done)
        task, outer = _protected.get()
        inside = task is self.task and outer and not outer.done()
        token = _protected.set((self.task, outer if inside else done))
        try:
            if not inside:  # what has begun goes on to its end, through each of its parts
                run.check()
            return await uncancellable(work())
        finally:
            _protected.reset(token)
            run.effects.discard(done)
            done.set_result(None)

    # What follows is for the engine.

    def call(self, function: Function, state: Any) -> Any:
        if not function.wants:
            return function.fn(state)
        return function.fn(state, **{name: self._inject(name) for name in function.wants})

    def _inject(self, name: str) -> Any:
        return (
            self if name == "runtime" else self.config if name == "config" else self.stream_writer
        )

    def outputs(self) -> Returns:
        with self.frame.run.thread.lock:
            self.returns = self.returns or Returns(self.frame)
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


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """The runtime of the node or tool that is running."""
    runtime = current.get()
    if runtime is None:
        raise InvalidInputError(
            "No graph is running here. Call this inside a node or a tool; on a thread that you "
            "start yourself, run it under contextvars.copy_context()."
        )
    return runtime


def get_config() -> dict[str, Any]:
    return get_runtime().config


def get_stream_writer() -> Callable[[Any], None]:
    return get_runtime().stream_writer


def interrupt(value: Any = None) -> Any:
    """Pause and show `value`. When the node runs again with the answer, return that."""
    runtime: Runtime[Any] = get_runtime()
    return runtime.interrupt(value, runtime.label("interrupt")).content
