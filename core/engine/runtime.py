"""TaskRuntime: what the engine and the layers above it can reach from a running task."""

from __future__ import annotations

import logging
import time
import weakref
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import blake2b
from typing import Any, TypeVar

from .. import ends
from ..concurrency import Coro, current_stop, run_sync, seconds_until, together, uncancellable, wait
from ..control import Command, Interrupt, Paused
from ..errors import GraphDefinitionError, InvalidInputError
from ..journal import effect_records
from ..journal.checkpoints import checkpoint_id
from ..journal.effect_records import Effect, Kinds, OpenCall
from ..journal.records import Note, Record
from ..plan.plan import Function
from ..plan.whole_state import ROOT, by_key
from ..values import isolate
from . import streams
from .children.output_writes import resolve_command
from .children.replaced_calls import check_effect
from .children.returns import Returns
from .failures import log_task_failure
from .node_runtime import ExecutionInfo, Runtime
from .pauses import withdrawal
from .pauses.questions import Questions, is_open
from .pauses.response_schemas import ResponseSchema, refuse
from .pauses.signals import end_at_once
from .state.frames import Task, TaskState
from .state.reduce import reduce
from .state.results import Jumped
from .state.validation import check_writes
from .thread import Late
from .writes import to_result

T = TypeVar("T")

current: ContextVar[TaskRuntime | None] = ContextVar("handoffgraph_runtime", default=None)
"""The runtime of the task that is running here, if one is."""

_protected: ContextVar[tuple[Task | None, object]] = ContextVar(
    "handoffgraph_protected", default=(None, None)
)
"""The task whose `protect` this code runs under, and its outermost protected work."""


class TaskRuntime(TaskState):
    """One attempt at one task, or one branch of it, and all that it can do.

    A native node gets this, and a user's node gets the small `Runtime`. The methods come in groups:
    the run, state and streams, keys, records, effects, pauses, branches, and the engine's own.
    `TaskState` has where the attempt stands, and the attributes that the layers above set.
    """

    held_records: tuple[Callable[[], object], ...] = ()
    """Functions that append the records which are to be committed with the task's result."""
    returns: Returns | None = None
    """What it knows of the child graphs that have returned to it, once one has."""
    child_paused = False
    """Whether a child graph that it called has paused."""
    rehearsed: frozenset[str] = frozenset()
    """The labels that a `rehearsal` has used."""
    _questions: Questions | None = None
    _for_users: weakref.ref[Runtime[Any]] | None = None
    _label_counts: dict[str, int] | None = None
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

    def log_failure(
        self, error: BaseException, level: int = logging.WARNING, seq: int | None = None
    ) -> None:
        """Log an error's type and frames. Its text may hold content, and is left to entry `seq`."""
        log_task_failure(self, error, level, seq)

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

    # Keys, by which a later attempt finds what this one did

    def key(self, label: str) -> str:
        """Return 32 hex digits that are this branch's own for `label`, in every attempt."""
        return record_key(self.task.id, self.slot, label)

    def label(self, name: str) -> str:
        """Return `name`, numbered by how often this attempt has asked for it."""
        with self.thread.lock:
            if self._label_counts is None:
                self._label_counts = {}
            counts = self._label_counts
            counts[name] = counts.get(name, 0) + 1
            return f"{name}#{counts[name]}"

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Run again what an earlier attempt ran, and leave its labels to the code that follows."""
        before = dict(self._label_counts or {})
        try:
            yield
        finally:
            after = self._label_counts or {}
            self.rehearsed |= {
                f"{name}#{number + 1}"
                for name, count in after.items()
                for number in range(before.get(name, 0), count)
            }
            self._label_counts = before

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

        Args:
            kind: The kind of entry. The engine's own kinds are refused.
            content: Any value that can be stored.
            name: A label, which survives erasure.
            key: What `recorded` and `recall` find it by.
            actor: Who did it.
            now: Append it at once, so that it stands whether or not the task finishes.
            effect: It marks the start of something that a fork must not repeat. Implies `now`.
            settled: From False until a record with the same key says True, it is among the
                thread's `unsettled`.
            logs: An error that the content describes, to be logged with this entry's number.
        """
        frame = self.frame
        extra: dict[str, Any] = {}
        if effect:
            extra["task"] = self.task.id
            check_effect(self, name)
            if frame.pool is None:
                frame.run.acted.update(each.task.id for each in self.lineage())
        if settled is not None:
            extra["settled"] = settled
        append = self.thread.prepare(kind, content, name, key, actor, frame, extra)
        add = partial(self._append_and_log, append, logs) if logs else append
        if now or effect:
            add()
        else:
            self.held_records += (add,)

    def _append_and_log(self, append: Callable[[], Note], error: BaseException) -> None:
        self.log_failure(error, seq=append().seq)

    def recorded(self, kind: str, key: str | None = None) -> list[Record]:
        """Return this thread's records of one kind, oldest first."""
        return self.thread.recorded(kind, key, codec=self.frame.codec)

    def recall(self, kind: str, label: str) -> Record | None:
        """Return the last record under `key(label)`, here or in a task that it forked from."""
        found = self.recorded(kind, self.key(label))
        origin = self.task.log.origin if self.task.log else None
        while origin and not found:
            found = self.recorded(kind, record_key(origin.id, self.slot, label))
            origin = origin.origin
        return found[-1] if found else None

    def commit(self, *, durable: bool = False) -> Coro[None]:
        """Wait until all entries so far are stored; with `durable`, safe from power loss too."""
        return self.thread.commit(durable=durable)

    def commit_soon(self) -> None:
        """Start a commit and do not wait for it."""
        self.thread.commit_soon()

    async def record_late(self, kind: str, content: Any, *, name: str, key: str) -> None:
        """Record and commit from work that may have outlived its run."""
        await self.thread.amend(Late(self.frame, self.task.id, kind, content, name, key))

    def record_if_lost(self, kind: str, content: Any, *, name: str, key: str) -> None:
        """Have this recorded in place of the last entry, should the lease be lost before it."""
        self.thread.if_lost(Late(self.frame, self.task.id, kind, content, name, key))

    # Effects

    def effect(self, kinds: Kinds, label: str, inherited: bool = True) -> Effect:
        """Return what the journal says of the call under `key(label)`.

        If this task has no entry for it and `inherited` is set, the tasks that it was forked from
        are asked too.
        """
        thread = self.thread
        codec = self.frame.codec
        own = Effect(thread, kinds, self.key(label), codec)
        if own.starts or own.ending or not inherited:
            return own
        origin = self.task.log.origin if self.task.log else None
        while origin:
            earlier = Effect(thread, kinds, record_key(origin.id, self.slot, label), codec)
            if earlier.starts or earlier.ending:
                return earlier
            origin = origin.origin
        return own

    def open_calls(self, name: str) -> list[OpenCall]:
        """Return the thread's open calls that have this name, or ran inside a call that has."""
        view = self.thread.view
        if view.records.unsettled.keys() <= view.running.keys():
            return []
        return effect_records.open_calls(self.thread, self.in_call, name)

    def place(self) -> dict[str, Any]:
        """Return what the record of an effect's start must hold for `begun_within` to find it."""
        ids = [id for each in self.lineage() for id in each.within]
        return {"within": ids} if ids else {}

    async def protect(self, work: Callable[[], Coro[T]]) -> T:
        """Run `work` to its end even if the run is cancelled. The run waits, for a while."""
        run = self.frame.run
        mark = (self, object())
        run.protected[mark] = None
        task, outer = _protected.get()
        is_nested = task is self.task and outer in run.protected
        token = _protected.set((self.task, outer if is_nested else mark))
        try:
            if not is_nested:  # what has begun goes on to its end, through each of its parts
                run.check()
            return await uncancellable(work(), ends.PATIENCE)
        finally:
            _protected.reset(token)
            with run.thread.lock:
                end = run.protected.pop(mark)
            if end:
                end.set_result(None)

    # Pauses

    def interrupt(
        self, value: Any, label: str, named: str | None = None, after: int = 0, **about: Any
    ) -> Record:
        """Return the record of the answer to the pause `label`, or pause until there is one.

        Args:
            value: What the pause shows.
            label: What tells it from this branch's other pauses.
            named: The `key` that a user gave the question.
            after: Only an answer past this entry counts.
            **about: Fields of its `Request`, beside those in `self.about`.
        """
        answer = self.recall("answer", label)
        if answer and answer.seq > after:
            self.answered = max(self.answered, answer.seq)
            return answer
        id = self.key(label)
        for each in self.lineage():
            if each.why_no_pause:
                raise GraphDefinitionError(each.why_no_pause)
        if not self._is_open(id):
            with self.thread.lock:
                if self._has_timed_out():  # it will never run again, so nothing may wait for it
                    raise Paused
                pause = self._record_pause(id, value, named, about)
                has_ended = "signal" in about and end_at_once(self.thread, pause, about)
            if has_ended:
                run_sync(self.commit(durable=True))  # or a crash could give the signal out again
                return self.interrupt(value, label)
        met = self.frame.run.pauses.setdefault(self.task, {})
        met[id] = (self.slot, Interrupt(isolate(value), id, isolate(about.get("response_schema"))))
        raise Paused

    def _is_open(self, id: str) -> bool:
        asked = self.recorded("pause", id)
        return bool(asked) and is_open(self, asked[-1])

    def _has_timed_out(self) -> bool:
        """Return whether the run has gone on without this code: a call, or a node's thread."""
        run = self.frame.run
        if current_stop.get().stopped and not run.stop.stopped:
            return True
        if not run.timed_out:
            return False
        return any(not run.timed_out.isdisjoint(each.within) for each in self.lineage())

    def time_out(self, key: str) -> None:
        """Note that nobody waits for the call with this key any more, so it can ask nothing."""
        with self.thread.lock:
            self.frame.run.timed_out |= {key}

    def _record_pause(self, id: str, value: Any, named: str | None, own: dict[str, Any]) -> Note:
        name = self.task.node.name
        about: dict[str, Any] = {}
        for each in reversed(list(self.lineage())):  # the innermost has the last word
            about |= each.about
            if each.name:
                name = each.name
        about |= own
        if "expires" in about:
            about["graph"] = self.frame.run.plan.name
        content = {"value": value, "about": about, "slot": self.slot}
        if named is not None:
            content["named"] = named
        extra = {"task": self.task.id} if self.task.log else None
        thread = self.thread
        return thread.prepare(
            "pause", content, name, id, frame=self.frame, extra=extra, ours=True
        )()

    def ask(
        self, value: Any, key: str | None, schema: ResponseSchema | None = None, **about: Any
    ) -> Any:
        """Return the answer to a question that is known by its value or its `key`, or pause."""
        if schema is None:
            return self.ask_refusable(value, key, **about)[0]
        given, ask_again = self.ask_refusable(value, key, **about, response_schema=schema.json)
        try:
            return schema.validate(given)
        except Exception as error:
            refusal = error
        return ask_again(refusal)

    def ask_refusable(
        self, value: Any, key: str | None, **about: Any
    ) -> tuple[Any, Callable[[Exception], object]]:
        """Return a question's answer unchecked, and a function that refuses it and pauses again."""
        with self.thread.lock:
            if self._questions is None:
                self._questions = Questions(self)
            label, asked_at = self._questions.find(value, key)
        answer = self.interrupt(value, label, key, asked_at, **about)

        def ask_again(error: Exception) -> object:
            self.frame.run.refusal = error
            return self.interrupt(value, label, key, answer.seq, **about, refusal=refuse(error))

        return answer.content, ask_again

    @contextmanager
    def unpausable(self, why: str) -> Iterator[None]:
        """Meanwhile, make an `interrupt` from here down raise an error with the text `why`."""
        before = self.why_no_pause
        self.why_no_pause = why
        try:
            yield
        finally:
            self.why_no_pause = before

    def drop_pauses(self) -> None:
        """Close every pause in this branch, whose work has ended or been dropped."""
        withdrawal.withdraw_branch(self)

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

    def keep_waiting(self) -> None:
        """Pause again at once if the run answers other pauses, but not this branch's."""
        if self.frame.leaves_waiting(self.task, [self.slot]):
            self.claimed = frozenset(self.task.children)  # nothing runs, so no call is dropped
            raise Paused

    def tidy_pauses(self) -> None:
        """Withdraw the pauses that this attempt, which has just paused, no longer reaches."""
        withdrawal.withdraw_children(self)
        if self._questions:
            self._questions.review(self)

    def withdraw(self, pause: Record) -> None:
        """Close one of this task's own pauses."""
        if self.task.log:
            withdrawal.withdraw(self.frame, self.task.log, pause)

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

    async def wait_for_effects(self) -> None:
        """Wait, for a while, for the task's calls that go on in threads that it left behind."""
        deadline = time.monotonic() + ends.PATIENCE
        for end in self.frame.run.protected_ends(self.task):
            await wait(end, seconds_until(deadline))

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


def record_key(task_id: str, slot: str, label: str) -> str:
    """Return the key of what one branch of a task records under `label`."""
    text = f"{task_id}{slot}\0{label}"
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def running_task() -> TaskRuntime | None:
    """Return the runtime of the task that is running, if one is."""
    return current.get()


def current_runtime() -> TaskRuntime:
    """Return the runtime of the task that is running, or raise if there is none."""
    runtime = current.get()
    if runtime is None:
        raise InvalidInputError(
            "No graph is running here. Call this inside a node or a tool; on a thread that you "
            "start yourself, run it under contextvars.copy_context()."
        )
    return runtime
