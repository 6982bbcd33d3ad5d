"""How a running task pauses, gets its answers, and withdraws what it no longer asks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..concurrency import current_stop, run_sync
from ..control import Interrupt, Paused
from ..errors import GraphDefinitionError
from ..journal.records import Note, Record
from ..values import isolate
from .pauses import withdrawal
from .pauses.questions import Questions, is_open
from .pauses.response_schemas import ResponseSchema, refuse
from .pauses.signals import end_at_once
from .recording import RecordingTask


class PausingTask(RecordingTask):
    """The part of `TaskRuntime` that asks and waits."""

    _questions: Questions | None = None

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
