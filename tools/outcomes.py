"""How a tool call ended, in the words that its model is told."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..core import Command, Record, Runtime, ToolCall, ToolMessage, new_id
from .approvals import had_effects, is_paused

UNKNOWN = (
    "The call was cut off, and its outcome is unknown: it may or may not have taken effect. "
    "Check before you ask for it again; a repeat needs an operator's approval."
)
PARTLY = "Part of it had taken effect, so a repeat needs an operator's approval."


@dataclass(slots=True)
class Outcome:
    """`status` is ok, error, refused (it never ran), rejected, unknown, or ended (by EndTurn)."""

    status: str
    text: str
    command: Command[Any] | None = None
    error: BaseException | None = None
    ran: bool = False
    """With "ended": whether the work was done before a guardrail ended the turn."""

    @classmethod
    def of(cls, record: Record) -> Outcome:
        content = record.content
        return cls(content["status"], content["text"], content.get("command"), ran="ran" in content)

    def for_model(self) -> Outcome:
        """The text with which a turn was ended is for the user."""
        if self.status != "ended":
            return self
        return Outcome("ended", f"{'This was done. ' if self.ran else ''}The turn was ended here.")

    def message(self, request: ToolCall, limit: int | None = None) -> ToolMessage:
        text, status = self.text, "success" if self.status == "ok" else "error"
        if limit is not None and len(text) > limit:
            text = f"{text[:limit]}\n[{len(text) - limit} more characters were cut off]"
        return ToolMessage(
            text, id=new_id(), name=request.name, tool_call_id=request.id, status=status
        )


NOT_RUN = Outcome("refused", "The turn was interrupted, and this call did not run.")


def outcome_of(runtime: Runtime[Any], start: Record) -> Outcome:
    """What has become of a call that began, as far as the journal knows."""
    recorded = runtime.recorded
    if ended := recorded("tool_late", start.key) or recorded("tool_end", start.key):
        return Outcome.of(ended[-1])
    if is_paused(runtime, start):
        text = "The call was interrupted at its question, and did not finish."
        return Outcome("unknown", f"{text} {PARTLY}" if had_effects(runtime, start.key) else text)
    if start.content["idempotent"] and not had_effects(runtime, start.key):
        return Outcome("unknown", "The call was interrupted, and its outcome is unknown.")
    return Outcome("unknown", UNKNOWN)
