"""One run of a root graph on a held thread: from its input to its end, pause or failure."""

from __future__ import annotations

import itertools
import logging
import os
import re
import time
import traceback
from asyncio import CancelledError
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from .. import ends
from ..answers import check_answer
from ..concurrency.sync_async import (
    Gate,
    Stop,
    current_stop,
    inline,
    run_sync,
    seconds_until,
    spawn,
    until,
    wait_out,
)
from ..control import INTERRUPT, UNSET, Command, Interrupt, Paused
from ..errors import (
    IncompatibleThreadError,
    InvalidInputError,
    PendingInterruptError,
    RunCancelledError,
    StoreError,
    UnknownInterruptError,
)
from ..journal.view import Checkpoint
from ..logs import failure_fields, frames, log
from ..plan.plan import Plan
from ..plan.schema import is_schema
from ..tracing import tracer
from . import streams, unfinished
from .history import edits, forks
from .runtime import current
from .state.frames import Frame
from .state.restore import restore, restore_state
from .thread import Thread
from .writes import to_input

if TYPE_CHECKING:
    from .runtime import TaskRuntime
    from .state.results import Task

MAX_ERROR_TEXT = 20_000
_LOOK_SECONDS = 0.05
_PAUSE_ID = re.compile("[0-9a-f]{32}")


def coerce_context(plan: Plan, context: Any) -> Any:
    if context is UNSET:
        return None
    if type(context) is dict and is_schema(plan.context):
        return plan.context(**context)
    return context


class Run:
    def __init__(
        self, thread: Thread, plan: Plan, config: Mapping[str, Any], context: Any = UNSET
    ) -> None:
        self.thread, self.plan, self.config = thread, plan, config
        self.context = coerce_context(plan, context)
        self.id = os.urandom(8).hex()
        self.stop = Stop()
        self.answering = self.repeat_effects = False
        self.pauses: dict[str, tuple[TaskRuntime, Interrupt]] = {}
        self.effects: set[Future[None]] = set()
        self.memory: dict[str, Frame] = {}  # the last call of each child with memory
        self.turns: dict[str, Gate] = {}
        self._serial = itertools.count()
        self._failures: list[BaseException] = []
        self._began = False
        self._ended = False
        self._deadline: float | None = None  # when it stops waiting for its calls

    def new_id(self) -> str:
        return f"{self.id}{next(self._serial):016x}"

    def check(self) -> None:
        """Code on a thread cannot be cancelled, so it stops here."""
        if self.stop.stopped or current_stop.get().stopped:
            raise CancelledError

    async def execute(
        self, input: Any, listener: streams.Listener | None = None, repeat_effects: bool = False
    ) -> Frame:
        frame, writer = Frame(self, self.plan), self.thread.writer
        frame.listeners, self.repeat_effects = (listener,) if listener else (), repeat_effects
        token, status = current.set(None), "failed"
        causes = (writer.hold.stop, current_stop.get()) if writer else ()
        on_stop = self._stop_from_aside if inline() else self._stop
        for cause in causes:
            cause.watchers.add(on_stop)
            if cause.stopped:
                self._stop()
        try:
            work = self._drive(frame, input)
            status = await (until(self.stop, work) if writer else work)
        except CancelledError:
            status = "cancelled"
            if writer and writer.hold.stop.stopped:
                raise self._cancelled() from None
            raise
        except Exception as error:
            if not self.thread.is_held:
                raise self._cancelled() from None
            if isinstance(error, IncompatibleThreadError) and writer and writer.untouched:
                self.thread.discard = True
            elif self._began:
                self.failed(error)
            raise
        finally:
            current.reset(token)
            for cause in causes:
                cause.watchers.discard(on_stop)
            await self._end(frame, status)
        if not self.thread.is_held:
            raise self._cancelled()
        return frame

    def _cancelled(self) -> RunCancelledError:
        return RunCancelledError(f"The run on thread {self.thread.id!r} was cancelled.")

    def _stop(self) -> None:
        self._deadline = self._deadline or time.monotonic() + ends.PATIENCE
        self.stop.set()

    def _stop_from_aside(self) -> None:
        """A sync caller's own thread runs the call, so it cannot be the one to give up on it."""
        self._stop()
        if self.thread.writer and self.thread.writer.hold.stop.stopped:
            spawn(self._let_go_if_stuck)

    def _let_go_if_stuck(self) -> None:
        """Give the thread up once only lookups hold it, or its calls have had their time."""
        thread = self.thread
        while thread.writer and not self._ended:
            time.sleep(_LOOK_SECONDS)
            with thread.lock:
                read_only = list(thread.view.running.values())
                is_stuck = all(read_only) or seconds_until(self._deadline) == 0
                if self._ended or not (read_only and is_stuck):
                    continue
                self._record_end("cancelled")
                thread.writer.open = False
            run_sync(thread.writer.close())

    def output(self, frame: Frame) -> dict[str, Any]:
        output = frame.output()
        if writes := streams.early_writes(frame):
            shown = [write for write in writes if write[0] in self.plan.output.keys]
            output = streams.with_writes(self.plan, output, shown)
        if pauses := [pause for task in frame.tasks for pause in self.pauses_under(task)]:
            output[INTERRUPT] = pauses
        return output

    async def _drive(self, frame: Frame, input: Any) -> str:
        view = self.thread.view
        target = (
            forks.locate(self.thread, self.config) if "checkpoint_id" in _settings(self) else None
        )
        if target is None or forks.is_current(view, target):
            target = None
        if input is None or isinstance(input, Command):
            await self._continue(frame, input or Command(), target)
        else:
            await self._start(frame, input, target)
        try:
            await (frame.traced_loop() if tracer.on else frame.loop())
        except Paused:
            return "paused"
        return "done"

    async def _start(self, frame: Frame, input: Any, target: Checkpoint | None) -> None:
        view, content = self.thread.view, {}
        if target:
            if target.path:
                raise InvalidInputError("New input starts the root graph. Give a root checkpoint.")
            content = forks.branch(self.thread, target, self.repeat_effects)
        elif pauses := view.pauses():
            raise PendingInterruptError(
                f"Thread {self.thread.id!r} is paused at {pauses[0].name!r}. Answer with "
                "Command(resume=...), or close the pause first with graph.cancel(config)."
            )
        if base := target or view.head():
            restore_state(frame, base)
            frame.joins = base.content.get("joins", {})  # a half-met join outlasts its run
        given = to_input(frame, input, {})
        if not base and not self.plan.input.is_dict:
            frame.read(self.plan.input, frame.cells | {key: cell for key, cell, _ in given})
        given = await unfinished.writes_before(frame, given, forks=bool(target)) + given
        self._begin()
        await frame.begin(given, content)

    async def _continue(
        self, frame: Frame, command: Command[Any], target: Checkpoint | None
    ) -> None:
        thread = self.thread
        answers = [] if command.resume is UNSET else self._answers(command, target)
        head = thread.view.head()
        if head is None:
            if command.update is None and not command.goto:
                raise InvalidInputError(
                    "There is no run to continue. Give an input, or the thread_id of a stored run."
                )
            self._begin(command.actor)
            return await edits.apply_command(frame, command)
        if target:
            head = forks.fork(thread, target, self.repeat_effects)
        restore(frame, head)
        self._begin(command.actor)
        if command.update is not None or command.goto:
            await edits.apply_command(frame, command)
        for add in answers:
            add()
        self.answering = bool(answers)

    def _answers(self, command: Command[Any], target: Checkpoint | None) -> list[Any]:
        pending = {} if target else {request.id: request for request in self.thread.pending()}
        answers = command.resume
        if not _is_id_map(answers, pending):
            if len(pending) != 1:
                raise UnknownInterruptError(_no_single_pause(self.thread, list(pending), target))
            answers = dict.fromkeys(pending, answers)
        if unknown := [id for id in answers if id not in pending]:
            raise UnknownInterruptError(
                f"No pause has the id {unknown[0]!r}: it was answered or closed, or is mistyped. "
                f"The pending ids are {list(pending)}."
            )
        adds = []
        for id, answer in answers.items():
            check_answer(pending[id], answer, command.role)
            name = self.thread.recorded("pause", id)[-1].name
            adds.append(self.thread.prepare("answer", answer, name, id, command.actor, ours=True))
        return adds

    def _begin(self, actor: str | None = None) -> None:
        self._began = True
        if self.thread.writer:
            content = None if self.context is None else {"had_context": True}
            self.thread.prepare("run", content, "", self.id, actor, ours=True)()
        log(logging.DEBUG, "run_started", thread=self.thread.id, run=self.id)

    async def _end(self, frame: Frame, status: str) -> None:
        self._stop()
        thread = self.thread
        try:
            await wait_out(list(self.effects), deadline=self._deadline)
        finally:
            with thread.lock:
                if not self._ended and self._began and thread.writer:
                    self._record_end(status)
                    for each in (frame, *self.memory.values()):
                        if ":" not in each.where:
                            thread.view.warm[each.where] = (each.codec.types, each.cells)
                self._ended = True
            self.memory = {}
            if self._began:
                log(logging.INFO, "run_ended", thread=thread.id, run=self.id, status=status)

    def _record_end(self, status: str) -> None:
        self._ended = True
        self.thread.prepare("end", None, status, ours=True)()

    def failed(self, error: Exception, runtime: TaskRuntime | None = None) -> None:
        """Journal and log a failure once, where it first shows."""
        if any(error is known for known in self._failures) or isinstance(error, StoreError):
            return
        self._failures.append(error)
        thread, name = self.thread, runtime.task.node.name if runtime else ""
        seq = None
        if thread.writer and thread.writer.open:
            extra = {"task": runtime.task.id} if runtime else None
            frame = runtime.frame if runtime else None
            add = thread.prepare("failure", describe(error), name, None, None, frame, extra, True)
            seq = add().seq
        if runtime:
            runtime.log_failure(error, logging.ERROR, seq)
        else:
            self.log_failure(error, logging.ERROR, seq=seq)

    def log_failure(
        self,
        error: BaseException,
        level: int,
        node: str = "",
        fields: Mapping[str, str] | None = None,
        seq: int | None = None,
    ) -> None:
        """`seq` is the entry that holds the error's text, if one does."""
        where = {"thread": self.thread.id, "run": self.id, **failure_fields, **(fields or {})}
        where["node"] = node
        what = {"seq": seq, "error": type(error).__name__, "frames": frames(error)}
        log(level, "failure", **where, **what)

    def pauses_under(self, task: Task) -> list[Interrupt]:
        """The pauses that this run met in `task` and below it, in the order of their tasks."""
        if task.result is not None or not self.pauses:
            return []
        own = [
            (runtime.slot, pause) for runtime, pause in self.pauses.values() if runtime.task is task
        ]
        found = [pause for _, pause in sorted(own, key=lambda pair: pair[0])]
        inner = [each for call in task.calls if isinstance(call, Frame) for each in call.tasks]
        return found + [pause for each in inner for pause in self.pauses_under(each)]


def describe(error: BaseException) -> dict[str, str]:
    """An error as the journal keeps it."""
    trace = "".join(traceback.format_exception(error))
    text = "".join(traceback.format_exception_only(error)).partition(": ")[2].strip()
    return {
        "type": type(error).__name__,
        "text": text[:MAX_ERROR_TEXT],
        "trace": trace[-MAX_ERROR_TEXT:],
    }


def _settings(run: Run) -> Mapping[str, Any]:
    return run.config.get("configurable") or {}


def _is_id_map(value: Any, pending: Mapping[Any, Any]) -> bool:
    if not isinstance(value, dict) or not value:
        return False
    return any(key in pending for key in value) or all(
        isinstance(key, str) and _PAUSE_ID.fullmatch(key) for key in value
    )


def _no_single_pause(thread: Thread, ids: list[Any], target: Checkpoint | None) -> str:
    if ids:
        return f"{len(ids)} pauses wait. Answer by id: Command(resume={{{ids[0]!r}: answer, ...}})"
    if target:
        return "A past checkpoint has no pause to answer. Fork it with invoke(None, config) first."
    if not thread.writer:
        return "A pause can be answered only if the graph is compiled with a checkpointer."
    return (
        f"Thread {thread.id!r} has no pause to answer. To continue a run, use invoke(None, config)."
    )
