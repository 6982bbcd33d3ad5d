"""Driving one run of a root graph on a held thread: from its input to its end, pause or failure."""

from __future__ import annotations

import logging
import time
from asyncio import CancelledError
from collections.abc import Callable, Mapping
from typing import Any

from .. import ends
from ..concurrency import (
    Stop,
    current_stop,
    inline,
    run_sync,
    seconds_until,
    spawn,
    until,
    wait_out,
)
from ..control import UNSET, Command, Paused
from ..errors import (
    IncompatibleThreadError,
    InvalidInputError,
    PendingInterruptError,
    RunCancelledError,
)
from ..journal.checkpoints import Checkpoint
from ..logs import enabled, log
from ..plan.plan import Plan
from ..tracing import tracer
from ..unported import refuse_langgraph
from . import unfinished
from .failures import report_failure
from .history import edits, forks
from .listener import Listener
from .loop import steps
from .pauses.endings import expire_due, has_unused_answer
from .pauses.resume import prepare_answers
from .pauses.signals import take_given_signals
from .runtime import current
from .state.frames import Frame, Run
from .state.preview import early_writes, with_pauses, with_writes
from .state.restore import restore, restore_state
from .thread import Thread
from .writes import to_input

_POLL_SECONDS = 0.05


class Runner:
    """Starts or resumes one `Run`, stops it when told to, and records how it ended."""

    def __init__(
        self, thread: Thread, plan: Plan, config: Mapping[str, Any], context: Any = UNSET
    ) -> None:
        self._thread = thread
        self._run = Run(thread, plan, config, context)
        self._began = False
        self._rides = False  # whether its start has no entry of its own
        self._ended = False
        self._deadline: float | None = None  # when it stops waiting for its calls

    async def execute(
        self, input: Any, listener: Listener | None = None, *, repeat_effects: bool = False
    ) -> Frame:
        """Run to the end or to a pause, and return the root's frame.

        An `input` of None or a `Command` continues the thread's last run.
        """
        run = self._run
        run.repeat_effects = repeat_effects
        frame = Frame(run, run.plan)
        if listener:
            frame.listen(listener)
        writer = self._thread.writer
        token = current.set(None)
        status = "failed"
        # A run on a stored thread stops when its hold is taken away, or when its caller stops.
        causes = (writer.hold.stop, current_stop.get()) if writer else ()
        on_stop = self._stop_from_aside if inline() else self._stop
        if causes:
            self._watch(causes, on_stop)
        try:
            work = self._drive(frame, input)
            status = await (until(run.stop, work) if writer else work)
        except CancelledError:
            status = "cancelled"
            if writer and writer.hold.stop.stopped:
                raise self._cancelled() from None
            raise
        except Exception as error:
            if not self._thread.is_held:
                raise self._cancelled() from None
            self._failed(error)
            raise
        finally:
            current.reset(token)
            for cause in causes:
                cause.watchers.discard(on_stop)
            await self._end(frame, status)
        if not self._thread.is_held:
            raise self._cancelled()
        return frame

    def raise_refusal(self) -> None:
        """If the run has paused again because it refused an answer, raise why."""
        if self._run.refusal:
            raise self._run.refusal

    def output(self, frame: Frame) -> Any:
        """Return what `invoke` gives its caller.

        After a pause, that includes what finished tasks wrote, and the pauses themselves.
        """
        output = frame.output()
        if not frame.tasks:
            return frame.plan.output.unwrap(output)
        run = self._run
        if writes := early_writes(frame):
            shown = [write for write in writes if write[0] in run.plan.output.keys]
            output = with_writes(run.plan, output, shown)
        pauses = [pause for task in frame.tasks for pause in run.pauses_under(task)]
        state = run.plan.output.unwrap(output)
        return with_pauses(state, pauses) if pauses else state

    # Beginning

    async def _drive(self, frame: Frame, input: Any) -> str:
        """Put the frame in place, run the loop, and return the run's status."""
        fork_at = self._past_checkpoint()
        if input is None:
            await self._continue(frame, Command(), fork_at)
        elif isinstance(input, Command):
            await self._continue(frame, input, fork_at)
        else:
            await self._start(frame, input, fork_at)
        try:
            await (steps.traced_loop(frame) if tracer.on else steps.loop(frame))
        except BaseException as error:
            has_paused = isinstance(error, Paused)
            refusal = self._run.refusal
            if refusal and self._thread.is_held:
                _settle_update(frame, refusal if has_paused else error)
            if has_paused:
                return "paused"
            raise
        return "done"

    def _past_checkpoint(self) -> Checkpoint | None:
        """Return the checkpoint that the config names, unless the thread stands at it."""
        config = self._run.config
        settings = config.get("configurable")
        if not settings or "checkpoint_id" not in settings:
            return None
        named = forks.locate(self._thread, config)
        if named is None or forks.is_current(self._thread.view, named):
            return None
        return named

    async def _start(self, frame: Frame, input: Any, fork_at: Checkpoint | None) -> None:
        """Apply new input, after the writes that close whatever the last run left unfinished."""
        thread = self._thread
        content = {}
        if fork_at:
            if fork_at.path:
                raise InvalidInputError("New input starts the root graph. Give a root checkpoint.")
            content = forks.branch(thread, fork_at, repeat_effects=self._run.repeat_effects)
        elif pauses := thread.view.pauses():
            refuse_langgraph(input, "The input is")
            raise PendingInterruptError(
                f"Thread {thread.id!r} is paused at {pauses[0].name!r}. Answer with "
                "Command(resume=...), or close the pause first with graph.cancel(config)."
            )
        base = fork_at if fork_at else thread.view.head()
        if base:
            restore_state(frame, base)
            frame.joins = base.content.get("joins", {})  # a half-met join outlasts its run
        given = to_input(frame, input, {})
        if base:
            given[:0] = await unfinished.writes_before(frame, given, is_fork=fork_at is not None)
        elif not frame.plan.input.is_dict:
            # Building the input's class raises if it refuses a thread's first input.
            frame.read(frame.plan.input, frame.cells | {key: cell for key, cell, _ in given})
        self._begin(may_ride=frame.plan.is_native and not fork_at)
        await steps.begin(frame, given, content)

    async def _continue(
        self, frame: Frame, command: Command[Any], fork_at: Checkpoint | None
    ) -> None:
        """Restore the last run, and apply the command's update, `goto` and answers."""
        thread = self._thread
        answers = []
        if command.resume is not UNSET:
            answers = prepare_answers(thread, command, is_fork=fork_at is not None)
        has_edit = command.update is not None or bool(command.goto)
        head = thread.view.head()
        if head is None:
            if not has_edit:
                raise InvalidInputError(
                    "There is no run to continue. Give an input, or the thread_id of a stored run."
                )
            self._begin(command.actor)
            await edits.apply_command(frame, command)
            return
        if fork_at:
            head = forks.fork(thread, fork_at, repeat_effects=self._run.repeat_effects)
            self._run.replays = True
        restore(frame, head)
        was_answered = has_unused_answer(thread)
        self._begin(command.actor)
        edits.take_back_update(frame)  # the run that refused its answer may have crashed
        if has_edit:
            checked = [each.id for each, _ in answers if each.response_schema is not None]
            await edits.apply_command(frame, command, checked)
        for answer in answers:
            answer.append()
        take_given_signals(thread)
        has_expired = expire_due(thread)
        self._run.answering = bool(answers) or was_answered or has_expired

    def _begin(self, actor: str | None = None, *, may_ride: bool = False) -> None:
        """Record the start of the run: if it `may_ride`, in the record that led to it."""
        run = self._run
        self._began = True
        writer = self._thread.writer
        if writer and may_ride:
            self._rides = writer.ride_run(run.context is not None)
        if writer and not self._rides:
            content = None if run.context is None else {"had_context": True}
            self._thread.prepare("run", content, key=run.id, actor=actor, ours=True)()
        if enabled(logging.DEBUG):
            log(logging.DEBUG, "run_started", thread=self._thread.id, run=run.id)

    # Stopping

    def _watch(self, causes: tuple[Stop, ...], on_stop: Callable[[], None]) -> None:
        for cause in causes:
            cause.watchers.add(on_stop)
            if cause.stopped:
                self._stop()

    def _stop(self) -> None:
        if self._deadline is None:
            self._deadline = time.monotonic() + ends.PATIENCE
        self._run.stop.set()

    def _stop_from_aside(self) -> None:
        """Stop a sync caller's run, and have another thread watch for a call that is stuck.

        The caller's own thread runs the call, so it cannot be the one to give up on it.
        """
        self._stop()
        writer = self._thread.writer
        if writer and writer.hold.stop.stopped:
            spawn(self._let_go_if_stuck)

    def _let_go_if_stuck(self) -> None:
        """Give the thread up once only read-only calls hold it, or its calls' time is up."""
        thread = self._thread
        while thread.writer and not self._ended:
            time.sleep(_POLL_SECONDS)
            with thread.lock:
                if self._ended or not self._is_stuck():
                    continue
                self._record_end("cancelled")
                thread.writer.open = False
            run_sync(thread.writer.close())

    def _is_stuck(self) -> bool:
        """Return whether calls are running, and none of them is worth waiting for any longer."""
        are_read_only = list(self._thread.view.running.values())
        if not are_read_only:
            return False
        return all(are_read_only) or seconds_until(self._deadline) == 0

    def _cancelled(self) -> RunCancelledError:
        return RunCancelledError(f"The run on thread {self._thread.id!r} was cancelled.")

    # Ending

    def _failed(self, error: Exception) -> None:
        """Report a failure. Code that does not fit the thread stores nothing, if it still can."""
        writer = self._thread.writer
        if isinstance(error, IncompatibleThreadError) and writer and writer.untouched:
            self._thread.discard = True
        elif self._began:
            report_failure(self._run, error)

    async def _end(self, frame: Frame, status: str) -> None:
        """Wait for protected work, record the end, and leave the state warm for the next run."""
        self._stop()
        run = self._run
        thread = self._thread
        try:
            if run.protected:
                await wait_out(run.protected_ends(), deadline=self._deadline)
        finally:
            with thread.lock:
                if not self._ended and self._began and thread.writer:
                    self._record_end(status)
                    for each in (frame, *run.memory.values()):
                        if ":" not in each.where:  # a path with a task's id is not used again
                            thread.view.warm[each.where] = (each.codec.types, each.cells)
                self._ended = True
            run.memory = {}
            if self._began and enabled(logging.INFO):
                log(logging.INFO, "run_ended", thread=thread.id, run=run.id, status=status)

    def _record_end(self, status: str) -> None:
        """Record how the run ended. If its start rode, its last step says that all went well."""
        self._ended = True
        if self._rides and status == "done" and not self._run.pauses:
            return
        self._thread.prepare("end", None, name=status, ours=True)()


def _settle_update(frame: Frame, raised: BaseException) -> None:
    """Take back the update of a refused answer, and tell the caller in the error that it gets."""
    if edits.take_back_update(frame):
        raised.add_note(
            "An answer was refused, so the command's update was taken back. Send it with the new "
            "answer."
        )
    elif edits.has_built_on_refused_update(frame):
        raised.add_note(
            "An answer was refused, but its command's update stands, since a later edit builds on "
            "it. Do not send it again."
        )
