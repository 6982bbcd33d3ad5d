"""Recipients: who gets an agent's answer, and so what its words, failures and limits come to.

A step has one recipient, chosen when it begins: a chat's user, the supervisor that delegated a
task, or the graph that the agent is a node of.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from pydantic import BaseModel

from ...core import AIMessage, TaskRuntime, describe, new_id
from .. import records
from ..handoffs import Assignment
from ..limits import LimitError
from ..models import ModelError
from ..state_keys import OUTPUT
from ..team.member import Answers, Member
from ..transcript import Transcript
from .nesting import enclosing_agents, record_event


class Recipient(ABC):
    """Takes what an agent says during a step, and records how its turn or task ends."""

    reads_conversation = True
    """Whether the agent answers in the public conversation, and so may write to it."""
    is_customer = False
    """Whether public text reaches a chat's user."""
    takes_failures = False
    """Whether an error becomes the agent's result, by `fail`. Otherwise it fails the run."""
    is_parent = False
    """Whether it is the agent's own supervisor."""
    answers: Answers = "other"
    """Which team tools the agent is offered for it."""

    _result_key: str | None = None

    def __init__(self, member: Member, runtime: TaskRuntime, transcript: Transcript) -> None:
        self._member = member
        self._runtime = runtime
        self._transcript = transcript

    def keep_calls(self, reply: AIMessage, streamed: bool) -> None:
        """Add a reply that calls tools to the transcript, and pass on any text beside its calls."""
        self._transcript.publish(reply)
        if reply.text.strip():
            said = {"text": reply.text, "message_id": reply.id, "streamed": streamed}
            if reply.citations:
                said |= records.citation_fields(reply.citations)
            record_event(self._member, self._runtime, records.SAID, self._member.name, said)

    @abstractmethod
    def answer(
        self, message: AIMessage, output: BaseModel | None = None, streamed: bool = False
    ) -> None:
        """Deliver the agent's answer. `streamed` says that its text has gone out as tokens."""

    @abstractmethod
    def end_with(self, text: str) -> None:
        """Deliver the text of an `EndTurn`. It is no typed output, and is never taken for one."""

    @abstractmethod
    def stop(self, error: LimitError) -> None:
        """End at a limit. Each agent under it stops in turn, so that running tools can finish."""

    def fail(self, error: Exception) -> None:
        """End on an error, which is raised unless the recipient `takes_failures`."""
        raise error

    def _message(self, text: str) -> AIMessage:
        return AIMessage(text, id=new_id(), name=self._member.name)

    def _result_of(self, message: AIMessage, output: BaseModel | None) -> dict[str, Any]:
        result: dict[str, Any] = {"text": message.text}
        if output is not None:
            result["output"] = output
        elif self._member.output:
            result["failed"] = True
        if message.citations:
            result |= records.citation_fields(message.citations)
        if message.name != self._member.name:
            result["author"] = message.name
        return result

    def _record(self, result: dict[str, Any], error: Exception | None = None) -> None:
        if within := enclosing_agents(self._member, self._runtime):
            result["within"] = within
        self._runtime.record(
            records.RESULT, result, name=self._member.name, key=self._result_key, logs=error
        )


class UserRecipient(Recipient):
    """The user of a chat, whose conversation the agent holds."""

    is_customer = True
    answers = "user"

    def answer(
        self, message: AIMessage, output: BaseModel | None = None, streamed: bool = False
    ) -> None:
        """Put the answer in the conversation, and record it as the turn's reply."""
        result = self._result_of(message, output)
        self._transcript.publish(message)
        result["message_id"] = message.id
        result["streamed"] = streamed
        self._record(result)

    def end_with(self, text: str) -> None:
        """Say the text to the user."""
        self.answer(self._message(text))

    def stop(self, error: LimitError) -> None:
        """Record the stop, which the chat reports as its reply's status."""
        self._runtime.record(records.STOPPED, {"reason": str(error)}, name=self._member.name)


class GraphRecipient(Recipient):
    """The graph in which the agent, or its team, runs."""

    def __init__(
        self, member: Member, runtime: TaskRuntime, transcript: Transcript, update: dict[str, Any]
    ) -> None:
        super().__init__(member, runtime, transcript)
        self._update = update

    def answer(
        self, message: AIMessage, output: BaseModel | None = None, streamed: bool = False
    ) -> None:
        """Write the answer to `messages`, and to `output` if the graph has that key."""
        result = self._result_of(message, output)
        self._transcript.publish(message)
        if self._member.writes_output:
            self._update[OUTPUT] = message.text if output is None else output
        self._record(result)

    def end_with(self, text: str) -> None:
        """Answer with the text, or raise `ModelError` if the graph waits for a typed output."""
        if self._member.output:
            raise ModelError(f"Agent {self._member.name!r} ended without its typed output: {text}")
        self.answer(self._message(text))

    def stop(self, error: LimitError) -> None:
        """Raise the error, since a graph has no status to report it by."""
        raise error


class SupervisorRecipient(Recipient):
    """The supervisor that delegated a task. It reads the result from the journal."""

    reads_conversation = False
    takes_failures = True

    def __init__(
        self, member: Member, runtime: TaskRuntime, transcript: Transcript, assignment: Assignment
    ) -> None:
        super().__init__(member, runtime, transcript)
        self._result_key = assignment.delegation_ids[-1]
        self.is_parent = member.parent is not None and assignment.asker == member.parent.name
        if self.is_parent:
            self.answers = "parent"

    def keep_calls(self, reply: AIMessage, streamed: bool) -> None:
        """Add the reply to the transcript. Its text stays private."""
        self._transcript.add(reply)

    def answer(
        self, message: AIMessage, output: BaseModel | None = None, streamed: bool = False
    ) -> None:
        """Record the answer under its delegation's id."""
        self._finish(message, self._result_of(message, output))

    def end_with(self, text: str) -> None:
        """Record the text as an early end, or as a failure if the task has a typed output."""
        if self._member.output:
            self._record({"text": text, "failed": True})
            return
        message = self._message(text)
        self._finish(message, self._result_of(message, None) | {"ended": True})

    def stop(self, error: LimitError) -> None:
        """Record that the task failed, and at which limit."""
        text = f"{self._member.name} stopped before it had an answer. {error}"
        self._record({"text": text, "failed": True})

    def fail(self, error: Exception) -> None:
        """Record that the task failed. The supervisor's model learns only the error's type."""
        text = f"{self._member.name} failed with {type(error).__name__}."
        self._record({"text": text, "failed": True, "error": describe(error)}, error)

    def give_up(self) -> None:
        """Record that the task failed because the agent is not enabled."""
        text = "The task was stopped: the agent that had it is not available."
        self._record({"text": text, "failed": True, "disabled": True})

    def _finish(self, message: AIMessage, result: dict[str, Any]) -> None:
        member = self._member
        starts_next_task_afresh = self.is_parent and not (member.agent.remember or member.members)
        if not starts_next_task_afresh:
            self._transcript.add(message)
        self._record(result)
