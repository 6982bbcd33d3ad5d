"""How a tool call ended, in the words that its model is told."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

from ...core import (
    Command,
    Effect,
    End,
    Overwrite,
    Part,
    Record,
    Stage,
    TaskRuntime,
    ToolCall,
    ToolMessage,
    as_mapping,
    as_messages,
    describe,
    effects,
    masked,
    new_id,
)
from ..records import call_in, is_tool_call
from ..results.text import from_content

UNKNOWN = (
    "The call was cut off, and its outcome is unknown: it may or may not have taken effect. "
    "Check before you ask for it again; a repeat needs an operator's approval."
)
PARTLY = "Part of it had taken effect, so a repeat needs an operator's approval."
SAFE = "It is safe to ask for it again."
_FATES = {
    End.DONE: "took effect",
    End.DECLINED: "did not take effect",
    End.FAILED: "failed, and may have taken effect",
}


@dataclass(slots=True)
class Outcome:
    """What a tool call has come to: the text for its model, and the command that it returned."""

    status: str
    """One of ok, error, refused (it never ran), rejected, unknown, and ended (by `EndTurn`)."""
    text: str
    command: Command[Any] | None = None
    error: BaseException | None = None
    """An error that the tool did not mean to raise. It is logged, and its text is not sent."""
    ran: bool = False
    """With "ended": whether the work was done before a guardrail ended the turn."""
    in_turn: bool = False
    """Whether the call took its turn, and so saw the writes of those before it."""
    receipt: str = ""
    """What its tool tells a customer of it. It is stored once, and `of` does not read it back."""
    parts: tuple[Part, ...] = ()
    """The images and files that its model gets after the text."""
    unshown: tuple[Part, ...] = ()
    """Those that its model cannot take. Only the journal has them."""
    structured: Any = None
    """The structured content of an MCP tool's result."""
    fields: dict[str, Any] | None = None
    """What its answer has besides the text, if that is another framework's message."""

    @classmethod
    def of(cls, record: Record) -> Outcome:
        """Read the entry of a call's end, or of its late result."""
        content = record.content
        return cls(
            content["status"],
            content["text"],
            content.get("command"),
            ran="ran" in content,
            in_turn="in_turn" in content,
            parts=tuple(content["parts"]) if "parts" in content else (),
            structured=content.get("structured"),
            fields=content.get("fields"),
        )

    def content(self) -> dict[str, Any]:
        """Return the content of the entry that stores this outcome, which `of` reads back."""
        content: dict[str, Any] = {"status": self.status, "text": self.text}
        if self.command:
            content["command"] = self.command
        if self.command and self.in_turn:
            content["in_turn"] = True
        if self.ran:
            content["ran"] = True
        if self.receipt:
            content["receipt"] = self.receipt
        if self.parts:
            content["parts"] = list(self.parts)
        if self.unshown:
            content["unshown"] = list(self.unshown)
        if self.structured is not None:
            content["structured"] = self.structured
        if self.fields:
            content["fields"] = self.fields
        if self.error:
            content["error"] = describe(self.error)
        return content

    def mask(self) -> None:
        """Put all that came from the tool under the masks in force."""
        self.text = masked(self.text)
        self.command = masked(self.command)
        self.receipt = masked(self.receipt)
        self.parts = masked(self.parts)
        self.unshown = masked(self.unshown)
        self.structured = masked(self.structured)
        self.fields = masked(self.fields)

    def for_model(self) -> Outcome:
        """Return this outcome without the text of an `EndTurn`, which is for the user."""
        if self.status != "ended":
            return self
        if self.ran:
            return Outcome("ended", "This was done. The turn was ended here.")
        return Outcome("ended", "The turn was ended here.")

    def message(
        self, request: ToolCall, limit: int | None = None, id: str | None = None
    ) -> ToolMessage:
        """Return the answer to `request`, with at most `limit` characters of the text."""
        status = "success" if self.status == "ok" else "error"
        text = _cut(self.text, limit)
        content: str | tuple[str | Part, ...] = text
        if self.parts:
            content = (text, *self.parts) if text else self.parts
        return ToolMessage(
            content, id=id or new_id(), name=request.name, tool_call_id=request.id, status=status
        )


NOT_RUN = Outcome("refused", "The turn was interrupted, and this call did not run.")
NOT_DONE = Outcome("refused", "This was not done: the turn was ended.")
NOT_KEPT = Outcome("error", "The tool ran, but what it wrote could not be kept.")
NOT_HANDED = Outcome("error", "The tool ran, but the turn was interrupted before its handoff.")
NOT_TAKEN = "This handoff was not taken: an earlier one in the same reply was."


def _cut(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}\n[{len(text) - limit} more characters were cut off]"


def recorded_outcome(branch: TaskRuntime) -> Outcome | None:
    """Return the outcome of the call in this branch, if it has ended."""
    ending = call_in(branch).ending
    return Outcome.of(ending) if ending else None


def outcome_of(effect: Effect) -> Outcome:
    """Return what has become of a call, as far as the journal knows. A late write is not in it."""
    if effect.settlement and not _says_done(effect.late):
        return _settled(effect.settlement)
    if effect.late and not _says_done(effect.ending):
        return replace(Outcome.of(effect.late), command=None)
    if effect.ending:
        return Outcome.of(effect.ending)
    if effect.stage is Stage.NEW:
        return NOT_RUN
    if effect.stage is Stage.PAUSED:
        text = "The call was interrupted at its question, and did not finish."
        return Outcome("unknown", f"{text} {PARTLY}" if effect.had_effects() else text)
    if effect.is_repeatable:
        return Outcome("unknown", "The call was interrupted, and its outcome is unknown.")
    return Outcome("unknown", UNKNOWN)


def _says_done(record: Record | None) -> bool:
    return record is not None and effects.end_at(record) is End.DONE


def _settled(record: Record) -> Outcome:
    took_effect = _says_done(record)
    fate = _FATES[effects.end_at(record)]
    text = f"An operator has found that the call {fate}. {record.get('note')}".strip()
    return Outcome("ok" if took_effect else "error", text)


def tell(news: effects.News, agent: str | None, limit: int | None = None) -> str:
    """Word what was learned of a call. Only the agent that made it hears more than its fate."""
    fate = _FATES[news.end]
    start = news.effect.start
    if not is_tool_call(news.effect) or start.get("agent") != agent:
        return f"An earlier call of {start.name}, whose outcome was open, {fate}."
    arguments = json.dumps(start.get("arguments"), ensure_ascii=False)
    told = f"Your earlier call of {start.name} with {arguments}, whose outcome was open, {fate}."
    if news.is_late:
        label = "Its result"
        detail = Outcome.of(news.record).for_model().text
    else:
        label = "An operator's note"
        detail = news.record.get("note")
    if not detail:
        return told
    return f"{told} {label}: {json.dumps(_cut(detail, limit), ensure_ascii=False)}"


def parts_told(news: effects.News, agent: str | None) -> tuple[Part, ...]:
    """Return the images and files that go with what `tell` says."""
    is_own = is_tool_call(news.effect) and news.effect.start.get("agent") == agent
    return Outcome.of(news.record).parts if is_own and news.is_late else ()


def take_answer(request: ToolCall, outcome: Outcome, key: str = "messages") -> Outcome:
    """Move a `ToolMessage` that answers `request` out of the call's command, into its outcome.

    It then takes the place of our own answer, and stands beside those of the reply's other calls.
    """
    command = outcome.command
    if command is None:
        return outcome
    update = dict(as_mapping(command.update) or {})
    if key not in update or isinstance(update[key], Overwrite):
        return outcome
    others = []
    for message in as_messages(update[key]):
        if isinstance(message, ToolMessage) and message.tool_call_id == request.id:
            status = "ok" if message.status == "success" else "error"
            text, parts = from_content(message.content) if message.parts else (message.text, ())
            outcome = replace(outcome, status=status, text=text, parts=parts)
        else:
            others.append(message)
    return replace(outcome, command=replace(command, update=update | {key: others}))
