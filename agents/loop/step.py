"""Work: one step of one agent. It reads the agent's state, and gathers what the step writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from ...core import (
    END,
    AIMessage,
    AnyMessage,
    BaseMessage,
    Command,
    HumanMessage,
    Overwrite,
    TaskRuntime,
    UnstorableValueError,
    as_mapping,
    call,
    current_runtime,
    describe,
    from_pairs,
    isolate,
    new_id,
    same,
)
from ...tools import ReadOnly, ToolContext, agent_name, outputs
from .. import transcript
from ..handoffs import Assignment
from ..limits import Budgets
from ..models import ModelError, ToolSpec
from ..state_keys import HELD_MESSAGES, assignment_key
from ..team import shared
from ..team.member import Member
from .scratch import Scratch, ScratchContext

_NO_PAUSE = (
    "after_model and after_tool cannot pause, since what they guard would run again. "
    "Ask in before_tool or in the tool, or give the tool an approval."
)
_TAKE_OVER = " Now do your job."
"""A small model that is only told of a handoff often answers with another."""


async def call_after(guard: Callable[..., Any], *args: Any) -> Any:
    """Call a guardrail that comes after a model's or a tool's call."""
    with current_runtime().unpausable(_NO_PAUSE):
        return await call(guard, *args)


class Work:
    def __init__(self, member: Member, state: Mapping[str, Any], runtime: TaskRuntime) -> None:
        self.member, self.state, self.runtime = member, state, runtime
        self.agent = member.name
        self.public: list[AnyMessage] = state["messages"]
        self.traffic: list[Any] = state["traffic"]
        self.update: dict[str, Any] = {}
        self.commands: list[Command[Any]] = []
        self.budgets = Budgets(runtime)
        self.brief: Assignment | None = state.get(assignment_key(member.level))
        """Why this agent, or the team that it leads, is at work."""
        self.asker = self.brief and self.brief.asker
        self.tickets: tuple[str, ...] = self.brief.tickets if self.brief else ()
        self.asked_by_parent = member.parent is not None and self.asker == member.parent.name
        self.task = (self.brief.task or self.brief.reason) if self.brief else None
        self.scratch = Scratch(member.name, member.agent.Scratch, state.get("scratch"))
        self.origin: tuple[str, ...] = ()
        """The delegations that led to the reply whose calls it sees to, and that reply's id."""
        self._offered: list[str] | None = None

    def briefs(self) -> list[Assignment]:
        """Its brief, and for a supervisor the one with which a member handed back."""
        inner: Assignment | None = self.state.get(assignment_key(self.member.level + 1))
        under = self.brief.id if self.brief else None
        back = inner if inner and inner.to == self.agent and inner.under == under else None
        return [brief for brief in (self.brief, back) if brief]

    # The transcript

    def add(self, *items: Any) -> None:
        if not items:
            return
        self.traffic = [*self.traffic, *items]
        written = self.update.get("traffic", [])
        whole = isinstance(written, Overwrite)
        self.update["traffic"] = Overwrite(self.traffic) if whole else [*written, *items]

    def catch_up(self, notes: Sequence[HumanMessage]) -> None:
        """Take in what has been said since this agent last ran, any new brief, and `notes`."""
        public, briefs = self.public, self.briefs()
        if asides := self.update.get(HELD_MESSAGES) or self.state.get(HELD_MESSAGES):
            self.add(*asides)
            self.update[HELD_MESSAGES] = None
        new = [brief for brief in briefs if brief.id not in self.state.get("briefed", ())]
        if new:
            self.update["briefed"] = [brief.id for brief in briefs]
            self.add(*(item for brief in new for item in brief.traffic))
        mark = transcript.last_mark(self.traffic)
        if not transcript.fits(mark, public):
            # Whatever a chat's conversation has lost, its tools did run: their traffic stands.
            kept = transcript.fitting(self.traffic, public) if self.member.mode == "chat" else []
            self.traffic, mark = kept, transcript.last_mark(kept)
            self.update |= {"traffic": Overwrite(kept), "window": None}
        sees, told = self.member.agent.sees, [b for b in new if b.task or b.note]
        if self.brief and self.brief.floor:
            self._see(min(self.brief.floor, len(public)), hidden=True)
        if sees == "task" and not told and not mark:
            self._see(len(public) - 1, hidden=True)
        for brief in told:
            before = len(public) if brief.after is None else min(brief.after, len(public))
            self._see(before, hidden=(brief.sees or sees) == "task")
            # Stable ids: a graph member that resumes must be given the very same input.
            if brief.task:
                self.add(HumanMessage(brief.task, id=f"{brief.id}.0", origin="task"))
            if note := brief.note:
                if not hasattr(self.member.agent, "graph"):  # a graph may take the note as its task
                    note += _TAKE_OVER
                self.add(HumanMessage(note, id=f"{brief.id}.1", origin="note"))
        if notes:  # before the user's new message, which is what the model is to answer
            self._see(len(public) - (bool(public) and isinstance(public[-1], HumanMessage)))
            self.add(*notes)
        self._see(len(public))

    def floor(self) -> int:
        """What a supervisor was not shown of the conversation, its members are not either."""
        if (brief := self.brief) is None:
            marks = (item for item in self.traffic if type(item) is transcript.Seen)
            first = next(marks, None) if self.member.agent.sees == "task" else None
            return first.count if first and first.hidden else 0
        if (brief.sees or self.member.agent.sees) != "task":
            return brief.floor
        return len(self.public) if brief.after is None else brief.after

    def _see(self, count: int, hidden: bool = False) -> None:
        mark = transcript.last_mark(self.traffic)
        if count > (mark.count if mark else 0):
            self.add(transcript.mark(self.public, count, hidden))

    def messages(self) -> list[AnyMessage]:
        return transcript.expand(self.traffic, self.public, clean=self.member.mode == "chat")

    def publish(self, message: AIMessage) -> None:
        """Put a reply's text in the conversation. The agent keeps the whole, if that is more."""
        said = transcript.spoken(message)
        if said is not message:
            self.add(message)
        if said:
            self.update["messages"] = [said]
            if said is not message:
                self.add(transcript.Seen(len(self.public) + 1, said.id, hidden=True))

    # How the step ends

    def goto(self, node: str, jump: Command[Any] | None = None) -> list[Command[Any]]:
        self.update |= self.scratch.as_update(self.runtime)
        own: Command[Any] = Command(update=self.update, goto=node)
        return [own, *self.commands, jump] if jump else [own, *self.commands]

    def answer(
        self,
        message: AIMessage,
        output: BaseModel | None = None,
        streamed: bool = False,
        ended: bool = False,
    ) -> list[Command[Any]]:
        """End with a result, for the supervisor that asked or else for the user."""
        content: dict[str, Any] = {"text": message.text}
        if output is not None:
            content["output"] = output
        elif self.member.output:
            content["failed"] = True
        if message.name != self.agent:
            content["author"] = message.name
        if self.asker:
            if ended:
                content["ended"] = True
            if self.member.agent.remember or not self.asked_by_parent or self.member.members:
                self.add(message)  # any other starts its next task afresh
        else:
            self.publish(message)
            if self.member.mode == "chat":
                content |= {"message_id": message.id, "streamed": streamed}
            elif self.member.mode == "node" or next(iter(self.member.everyone.values())).output:
                self.update["output"] = message.text if output is None else output
        return self._result(content)

    def say(self, text: str) -> list[Command[Any]]:
        """End with text that no model wrote. That is no typed result, and is not taken for one."""
        if self.member.output and (self.asker or self.member.mode != "chat"):
            if not self.asker:
                raise ModelError(f"Agent {self.agent!r} ended without its typed output: {text}")
            return self.fail(text)
        return self.answer(AIMessage(text, id=new_id(), name=self.agent), ended=True)

    def fail(self, text: str) -> list[Command[Any]]:
        """End a delegated task without a result."""
        return self._result({"text": text, "failed": True})

    def fail_with(self, error: Exception) -> list[Command[Any]]:
        """End a delegated task on an error, of which the supervisor learns only the type."""
        if isinstance(error, UnstorableValueError):
            self.scratch.drop_unsaved()  # it would be refused again, and this result with it
        text = f"{self.agent} failed with {type(error).__name__}."
        return self._result({"text": text, "failed": True, "error": describe(error)}, error)

    def _result(
        self, content: dict[str, Any], error: Exception | None = None
    ) -> list[Command[Any]]:
        ticket = self.tickets[-1] if self.asker else None
        if within := self._within():
            content["within"] = within
        self.runtime.record("result", content, name=self.agent, key=ticket, logs=error)
        return self.goto(END)

    def _within(self) -> str:
        """The agents whose own code runs this team, in a tool for instance. Usually none."""
        if self.member.mode == "chat":
            return ""
        tags = [each.tags for each in self.runtime.calls if "agent" in each.tags]
        start = max(index for index, each in enumerate(tags) if each.get("top"))
        return "/".join(each["agent"] for each in tags[:start])

    def _outputs(self, runtime: TaskRuntime, agent: Any) -> list[Any]:
        # In a chat, a name from outside the team can only mean an agent that a tool ran.
        outsider = self.member.mode == "chat" and agent_name(agent) not in self.member.everyone
        return outputs(runtime, agent, None if outsider else self._within())

    def note(self, kind: str, name: str, content: dict[str, Any], **options: Any) -> None:
        """Record what a chat's users may be told. Outside the chat's own team it is `inner`."""
        marked = content if self.member.mode == "chat" else content | {"inner": True}
        self.runtime.record(kind, marked, name=name, **options)

    # A reply's calls

    def note_offer(self, reply: AIMessage, offered: Sequence[ToolSpec]) -> None:
        """Record what a request offered, unless its reply calls only what any request would."""
        names = [spec.name for spec in offered]
        if names != self._usual() or any(each.name not in names for each in reply.tool_calls):
            self.runtime.record("offered", names, name=self.agent, key=reply.id, now=True)

    def take_up(self, reply: AIMessage) -> None:
        """Get ready to see to a reply's calls."""
        self.origin = (*self.tickets, reply.id or "")
        offers = self.runtime.recorded("offered", reply.id)
        self._offered = offers[-1].content if offers else None

    def was_offered(self, name: str) -> bool:
        """Whether the request behind the reply let its model call this."""
        return self._offered is None or name in self._offered

    def names(self) -> list[str]:
        """Return the tools and moves that the reply may call."""
        return list(filter(self.was_offered, self._usual()))

    def _usual(self) -> list[str]:
        return [spec.name for spec in self.member.specs[self.asked_by_parent]]

    def bound_calls(self) -> None:
        """Put the calls of this step under the time limits."""
        self.runtime.deadline = self.budgets.deadline()

    def context(self, runtime: TaskRuntime, scratch: Any = None) -> ToolContext[Any]:
        """Return a context with the agent's own scratch, or with the copy that is given."""
        ctx = (ScratchContext if self.member.agent.Scratch else ToolContext)(
            context=runtime.context,
            scratch=self.scratch.value if scratch is None else scratch,
            input=self._input(),
            agent=self.agent,
            thread_id=runtime.thread_id,
            _progress=partial(self._progress, runtime),
            _outputs=partial(self._outputs, runtime),
        )
        if self.member.shared:
            ctx.shared = ReadOnly(shared.read(self.member, self.state))
        return ctx

    def _input(self) -> Any:
        given = next((b.input for b in reversed(self.briefs()) if b.input is not None), None)
        if given is None or isinstance(given, BaseModel):
            return isolate(given)
        for (
            cls
        ) in self.member.inputs():  # its class is gone, and one of today's may take its fields
            with suppress(ValidationError):
                return cls.model_validate(given, by_name=True, extra="forbid")
        return None

    def _progress(self, runtime: TaskRuntime, text: str) -> None:
        key = runtime.key(runtime.label(f"progress {text}"))
        if runtime.recorded("progress", key):  # a tool runs again from its first line on a resume
            return
        task = self.brief.id if self.brief else self.origin[-1] if self.origin else self.agent
        self.note("progress", self.agent, {"task": task, "text": text}, key=key, now=True)
        self.runtime.commit_soon()
        self.runtime.stream_writer(
            {"type": "progress", "agent": self.agent, "task_id": task, "text": text}
        )

    async def before_tool(self, ctx: ToolContext[Any], name: str, values: dict[str, Any]) -> Any:
        """Return the arguments that the guardrail gives in place of these, or None."""
        if guard := self.member.guards.get("before_tool"):
            given = isolate(values)
            changed = await call(guard, ctx, name, given)
            return given if changed is None and not same(given, values) else changed
        return None


def write_shared(work: Work, update: Any) -> None:
    """Add a tool's update to the step, and let the rest of the step read it.

    Raise if it does not fit. A delegated member has no say in the conversation, so it keeps what it
    writes to `messages` to itself.
    """
    command = transcript.without_traffic(Command(update=from_pairs(update)))
    given = as_mapping(command.update)
    if given is None:
        return work.commands.append(command)
    values = shared.values_after(work.member, work.runtime.calls[-1].plan, work.state, given)
    if work.asker and "messages" in given:
        said = [each for each in _unwrapped(given["messages"]) if isinstance(each, BaseMessage)]
        work.update[HELD_MESSAGES] = [
            *(work.update.get(HELD_MESSAGES) or work.state.get(HELD_MESSAGES) or ()),
            *said,
        ]
        command = Command(update={key: given[key] for key in given if key != "messages"})
    work.commands.append(command)
    work.state = {**work.state, **values}


def _unwrapped(written: Any) -> Any:
    return written.value if isinstance(written, Overwrite) else written


def write_late(work: Work, update: Mapping[str, Any]) -> None:
    """Make the `Shared` writes of a call whose result came late."""
    if writes := shared.own_keys(work.member, update):
        write_shared(work, writes)
