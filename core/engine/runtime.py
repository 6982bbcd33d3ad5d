"""TaskRuntime: what the engine and the layers above it can reach from a running task."""

from __future__ import annotations

import weakref
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from ..concurrency import Coro, seconds_until, together, wait
from ..control import Command, Paused
from ..errors import InvalidInputError
from ..journal.checkpoints import checkpoint_id
from ..plan.plan import Function
from ..plan.whole_state import ROOT, by_key
from . import streams
from .children.output_writes import resolve_command
from .children.returns import Returns
from .node_runtime import ExecutionInfo, Runtime
from .pausing import PausingTask
from .state.reduce import reduce
from .state.results import Jumped
from .state.validation import check_writes
from .writes import to_result

T = TypeVar("T")

current: ContextVar[TaskRuntime | None] = ContextVar("handoffgraph_runtime", default=None)
"""The runtime of the task that is running here, if one is."""
why_no_task: ContextVar[str] = ContextVar(
    "handoffgraph_why_no_task",
    default="No graph is running here. Call this inside a node or a tool; on a thread that you "
    "start yourself, run it under contextvars.copy_context().",
)
"""What code that needs a task is told, where there is none."""


class TaskRuntime(PausingTask):
    """One attempt at one task, or one branch of it, and all that it can do.

    A native node gets this, and a user's node gets the small `Runtime`. The methods come in groups:
    the run, state and streams, branches, and the engine's own. `RecordingTask` has those for keys,
    records and effects, and `PausingTask` those for pauses.
    `TaskState` has where the attempt stands, and the attributes that the layers above set.
    """

    returns: Returns | None = None
    """What it knows of the child graphs that have returned to it, once one has."""
    child_paused = False
    """Whether a child graph that it called has paused."""
    _for_users: weakref.ref[Runtime[Any]] | None = None
    _running_children: tuple[Future[None], ...] = ()

    # The run

    @property
    def thread_id(self) -> str | None:
        """The id of the run's thread, if it has one."""
        return self.thread.id

    @property
    def context(self) -> Any:
        """The run's `context`. It is never stored."""
        return self.frame.context

    @property
    def config(self) -> dict[str, Any]:
        """The run's config, with this task's namespace, node and step added."""
        if self.shown_config:
            return self.shown_config.copy()
        frame = self.frame
        node = self.task.node
        given = frame.config
        namespace = self._namespace()
        where = {"langgraph_node": node.name, "langgraph_step": frame.step + 1}
        return {
            **given,
            "configurable": {**(given.get("configurable") or {}), "checkpoint_ns": namespace},
            "metadata": {**(given.get("metadata") or {}), **(node.metadata or {}), **where},
        }

    def _namespace(self) -> str:
        return "|".join([*self.frame.path, f"{self.task.node.name}:{self.task.id}"])

    @property
    def execution_info(self) -> ExecutionInfo:
        """Which attempt at which task this is."""
        frame = self.frame
        task = self.task
        settings = frame.config.get("configurable") or {}
        run_id = frame.config.get("run_id") or settings.get("run_id")
        return ExecutionInfo(
            checkpoint_id=checkpoint_id(frame.checkpoint) if frame.checkpoint else None,
            checkpoint_ns=self._namespace(),
            task_id=task.id,
            thread_id=self.thread_id,
            run_id=str(run_id) if run_id else None,
            node_attempt=getattr(task, "attempt", 1),  # a router may follow no attempt
            node_first_attempt_time=getattr(task, "first_attempt_time", None),
        )

    @property
    def given_store(self) -> Any:
        """The store of the nearest graph, going outwards, that was compiled with one, or None."""
        stores = (each.frame.plan.store for each in self.lineage())
        return next((store for store in stores if store is not None), None)

    @property
    def store(self) -> Any:
        """The run's long-term memory: the `given_store`, or else the saver's, or else None."""
        given = self.given_store
        return self.thread.memory if given is None else given

    def seconds_left(self) -> float | None:
        """Return how long it is until the `deadline`, if there is one."""
        return seconds_until(self.deadline)

    # State and streams

    def has_reducer(self, key: str) -> bool:
        """Return whether this graph's `key` takes several writers in one step."""
        declared = self.frame.plan.keys.get(key)
        return bool(declared and declared.reducer)

    @property
    def only_key(self) -> str | None:
        """The key under which this graph's state is kept, if that is one value and no dict."""
        return None if self.frame.plan.state.has_keys else ROOT

    def fits(self, update: Any) -> bool:
        """Return whether this graph's state would take `update`."""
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
        """Return a command that leaves this branch, with a child's writes for its output."""
        name = self.name if self.name else self.task.node.name
        if self.only_key and command.update is not None and not command.graph:
            command = replace(command, update=by_key(command.update))
        return resolve_command(command, self.returns, name)

    def is_streamed(self, mode: str) -> bool:
        """Return whether anyone streams this task in `mode`."""
        return mode in self.frame.modes

    def stream_writer(self, chunk: Any) -> None:
        """Send `chunk` to streams in `custom` mode."""
        streams.custom(self.frame, chunk)

    def stream_message(self, chunk: Any, metadata: dict[str, Any] | None = None) -> None:
        """Send a piece of a message to streams in `messages` mode, in place of the whole."""
        streams.message(self.frame, self.task, chunk, piece=True, metadata=metadata)

    def mark_streamed(self, message_id: str | None) -> None:
        """Note that streams have had a message, whose pieces may have had other ids."""
        for listener in self.frame.listeners:
            listener.seen.add(message_id)

    # Branches

    async def branch(self, name: str, work: Callable[[TaskRuntime], Coro[T]]) -> T:
        """Run `work` with pauses, children and keys of its own, whatever else this task does."""
        inner = self._branch(name)
        token = current.set(inner)
        try:
            if self.frame.run.answering:
                inner.keep_waiting()
            result = await work(inner)
        except Paused:
            await inner.wait_for_children()
            inner.tidy_pauses()
            raise
        except Exception:
            await inner.wait_for_children()
            raise
        finally:
            current.reset(token)
        self.held_records += inner.held_records
        return result

    def _branch(self, name: str) -> TaskRuntime:
        inner = TaskRuntime(self.frame, self.task, f"{self.slot}/{name}")
        inner.name = self.name
        inner.about = self.about
        inner.within = self.within
        inner.why_no_pause = self.why_no_pause
        inner.in_call = self.in_call
        inner.deadline = self.deadline
        inner.seen = self.seen
        inner.shown_config = self.shown_config
        return inner

    def numbered(self, number: int) -> TaskRuntime:
        """Return the branch that `gather` gives this number, to read what it has recorded."""
        return self._branch(f"{number:04}")

    def left_waiting(self, numbers: Sequence[int]) -> set[int]:
        """Return those of these numbers whose branches `gather` would pause again at once."""
        by_slot = _by_slot(self.slot, tuple(numbers))
        return {by_slot[slot] for slot in self.frame.leaves_waiting(self.task, by_slot)}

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
        if len(works) == 1:
            return [await self.branch(f"{numbers[0] if numbers else 0:04}", works[0])]
        results: list[Any] = [None] * len(works)

        async def run_in_order(places: Collection[int]) -> None:
            for place in places:
                number = numbers[place] if numbers else place
                try:
                    results[place] = await self.branch(f"{number:04}", works[place])
                except (Paused, Jumped) as unwound:
                    results[place] = unwound

        taking_turns = set(in_turn)
        alone = [[place] for place in range(len(works)) if place not in taking_turns]
        await together([partial(run_in_order, places) for places in (in_turn, *alone) if places])
        for kind in (Paused, Jumped):
            for result in results:
                if isinstance(result, kind):
                    raise result
        return results

    # The engine's own

    def call(self, function: Function, state: Any) -> Any:
        """Call a node's or a router's function, with whatever else its parameters ask for."""
        if not function.wants:
            return function.fn(state)
        given = {name: getattr(self, source) for name, source in function.wants}
        return function.fn(state, **given)

    @property
    def for_users(self) -> Runtime[Any]:
        """The part of this that users are given: the same object while anyone holds it."""
        runtime = self._for_users() if self._for_users else None
        if runtime is None:
            runtime = Runtime(self)
            self._for_users = weakref.ref(runtime)  # a cycle would keep the run's context alive
        return runtime

    def outputs(self) -> Returns:
        """Return `returns`, which is made at its first use."""
        with self.thread.lock:
            if self.returns is None:
                self.returns = Returns(self.frame, self.seen)
        return self.returns

    @contextmanager
    def running_child(self) -> Iterator[None]:
        """Meanwhile, count a wrapped child as running, and note it if it pauses."""
        done: Future[None] = Future()
        with self.thread.lock:
            self._running_children += (done,)
        try:
            yield
        except Paused:
            self.child_paused = True
            raise
        finally:
            done.set_result(None)

    async def wait_for_children(self) -> None:
        """Wait for children that a wrapper started beside the one that unwound it."""
        while running := [done for done in self._running_children if not done.done()]:
            await wait(running[0])

    async def await_user_code(self, work: Awaitable[T]) -> T:
        """Await users' code, and if it raises, wait for its children before leaving its loop.

        Under a sync caller that loop stops with the code, and the children would never finish.
        """
        try:
            return await work
        except (Exception, Paused, Jumped, BaseExceptionGroup):
            await self.wait_for_children()
            raise


@lru_cache(maxsize=32)
def _by_slot(slot: str, numbers: tuple[int, ...]) -> dict[str, int]:
    """Return the numbers of a task's branches by their slots. Each resume asks for the same."""
    return {f"{slot}/{number:04}": number for number in numbers}


def running_task() -> TaskRuntime | None:
    """Return the runtime of the task that is running, if one is."""
    return current.get()


def current_runtime() -> TaskRuntime:
    """Return the runtime of the task that is running, or raise if there is none."""
    runtime = current.get()
    if runtime is None:
        raise InvalidInputError(why_no_task.get())
    return runtime
