"""Step: one run of an agent's model node or tool node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...core import END, AIMessage, Command, TaskRuntime, UnstorableValueError
from ...tools import Tool
from .. import records, staff_words
from ..handoffs import Assignment
from ..limits import Budgets
from ..memo import Memo, memo_of
from ..models import ToolSpec
from ..state_keys import MESSAGES, SCRATCH, TRANSCRIPT
from ..team.member import Member
from ..transcript import Transcript
from .recipients import GraphRecipient, Recipient, SupervisorRecipient, UserRecipient
from .scratch import Scratch

MODEL_NODE = "model"
TOOL_NODE = "tools"
"""The stored names of the loop's two nodes."""

Commands = Command[Any] | list[Command[Any]]
"""What a node of the loop returns."""

_STAFF_SAID = (records.STAFF_SAID,)


class Step:
    """Holds what one step of an agent reads from its state, and gathers what the step writes.

    One that is `closing` an unfinished run makes no call, and opens no budget. Its graph's next
    call may be about to begin, and would be charged for all those before it.
    """

    def __init__(
        self, member: Member, state: Mapping[str, Any], runtime: TaskRuntime, closing: bool = False
    ) -> None:
        self.member = member
        self.state = state
        self.runtime = runtime
        self.update: dict[str, Any] = {}
        """The loop's own writes."""
        self.commands: list[Command[Any]] = []
        """The writes of tools and of `after_delegate`, in the order in which they were made."""
        self.transcript = Transcript(
            state[MESSAGES], state[TRANSCRIPT], self.update, member.in_chat
        )
        kept = {} if closing else runtime.frame.locals
        if "budgets" not in kept:
            kept["memo"] = memo_of(runtime, member.name, member.in_chat)
            kept["budgets"] = Budgets(runtime, () if closing else runtime.graph_calls)
            if member.in_chat and not closing and runtime.thread.view.records.has_any(_STAFF_SAID):
                kept["staff"] = staff_words.since_last_input(runtime.thread)
        if "staff" in kept:
            self.transcript.expect(kept["staff"])
        self.memo: Memo = kept["memo"]
        self.budgets: Budgets = kept["budgets"]
        self.scratch = Scratch(member.name, member.agent.Scratch, state.get(SCRATCH))

        assignment: Assignment | None = state.get(member.assignment_key)
        if assignment and not assignment.is_for(member.name):
            assignment = None
        self.assignment = assignment
        """Why this agent, or the team that it leads, is running."""
        self.delegation_ids = assignment.delegation_ids if assignment else ()
        self.task = assignment.asks if assignment else None
        self.recipient = self._choose_recipient()

        self.origin: tuple[str, ...] = ()
        """After `begin_calls`: the delegations that led to the reply, and the reply's id."""
        self.hidden: frozenset[str] = frozenset()
        """The names of the tools that are not enabled for the step's request."""
        self.hidden_hosted: frozenset[int] = frozenset()
        """The places, among the agent's hosted tools, of those that are switched off."""
        self._offered: list[str] | None = None
        self._outer_deadline = runtime.deadline

    def _choose_recipient(self) -> Recipient:
        if self.assignment and self.assignment.asker:
            return SupervisorRecipient(self.member, self.runtime, self.transcript, self.assignment)
        if self.member.in_chat:
            return UserRecipient(self.member, self.runtime, self.transcript)
        return GraphRecipient(self.member, self.runtime, self.transcript, self.update)

    def assignments(self) -> list[Assignment]:
        """Return its assignment, and for a supervisor the one with which a member handed back."""
        own = self.assignment
        assignments = [own] if own else []
        inner: Assignment | None = self.state.get(self.member.members_assignment_key)
        if inner and inner.to == self.member.name and inner.is_under(own):
            assignments.append(inner)
        return assignments

    # The calls of a reply

    def begin_calls(self, reply: AIMessage) -> None:
        """Make this the reply whose calls the step sees to, and look up what it was offered."""
        self.origin = (*self.delegation_ids, reply.id or "")
        offer = self.runtime.thread.last(records.OFFERED, reply.id)
        self._offered = offer.content if offer else None

    def end_calls(self) -> None:
        """Leave a reply whose calls are all answered, and the time limits of its calls."""
        self.origin = ()
        self._offered = None
        self.runtime.deadline = self._outer_deadline

    def was_offered(self, name: str) -> bool:
        """Return whether the request behind the reply let its model call this tool."""
        return self._offered is None or name in self._offered

    def offered_tools(self) -> Mapping[str, Tool]:
        """Return the agent's own tools that the reply may call, by name."""
        tools = self.member.tools
        if self._offered is None:
            return tools
        return {name: tool for name, tool in tools.items() if name in self._offered}

    def usual_specs(self) -> tuple[ToolSpec, ...]:
        """Return the tools in a request that no switch and no guardrail has changed."""
        return self.member.specs[self.recipient.answers]

    def usual_names(self) -> list[str]:
        """Return the names of the `usual_specs`."""
        return [spec.name for spec in self.usual_specs()]

    def enabled_specs(self) -> tuple[ToolSpec, ...]:
        """Return the tools in the step's request, before any guardrail has seen it."""
        specs = self.member.specs[self.recipient.answers]
        if not self.hidden:
            return specs
        return tuple(spec for spec in specs if spec.name not in self.hidden)

    def offered_names(self) -> list[str]:
        """Return the names of the tools, team tools included, that the reply may call."""
        return list(filter(self.was_offered, self.usual_names()))

    def apply_deadline(self) -> None:
        """Put the calls of this step under the time limits."""
        self.runtime.deadline = self.budgets.deadline

    # How the step ends

    def has_writes(self) -> bool:
        """Return whether the step has changed anything so far."""
        return bool(self.update or self.commands or self.scratch.as_update(None))

    def goto(self, node: str, jump: Command[Any] | None = None) -> Commands:
        """Return all that the step has written. `jump` leaves for another agent afterwards."""
        self.update |= self.scratch.as_update(self.runtime)
        own: Command[Any] = Command(update=self.update, goto=node)
        if jump:
            return [own, *self.commands, jump]
        return [own, *self.commands] if self.commands else own

    def fail(self, error: Exception) -> Commands:
        """End the step with this error as its result, for a recipient that takes failures."""
        if isinstance(error, UnstorableValueError):
            self.scratch.drop_unsaved()  # it would be refused again, and this result with it
        self.recipient.fail(error)
        return self.goto(END)
