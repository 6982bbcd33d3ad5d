"""An agent's scratch during one step."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from ...core import TaskRuntime, UnstorableValueError, isolate, masked, masks, same
from ...tools import ToolContext
from .. import records
from ..state_keys import SCRATCH


class Scratch:
    """An agent's `Scratch` object, and what of it has been saved.

    Instructions and guardrails change `value` itself. A tool call changes a copy of it.
    """

    def __init__(self, agent: str, cls: type[BaseModel] | None, stored: BaseModel | None) -> None:
        self._agent = agent
        self._cls = cls
        self._stored = stored
        """What the agent's state held when the step began."""
        self._saved: BaseModel | None = None
        """What the journal holds: that, or what a finished call has left since."""
        self._value: BaseModel | None = None

    @property
    def value(self) -> Any:
        """The scratch as it stands, or None for an agent that has none."""
        if self._value is None and self._cls:
            self._go_on_from(self._stored or self._cls())
        return self._value

    def _go_on_from(self, saved: BaseModel) -> None:
        self._saved = saved
        self._value = isolate(saved)

    def restore(self, runtime: TaskRuntime, reply_id: str | None) -> None:
        """Go on from where the last finished call of this reply left it."""
        if not self._cls:
            return
        if saved := runtime.thread.last(records.SCRATCH, reply_id, codec=runtime.frame.codec):
            self._go_on_from(saved.part("scratch"))

    def save_call(self, runtime: TaskRuntime, copy: Any, reply_id: str) -> None:
        """Make a finished call's copy the scratch, and record it if it has changed."""
        if self._cls and not same(copy, self.value):
            changed = isolate(masked(copy) if masks.get() else copy)
            self._record(runtime, changed, key=reply_id, now=True)
            self._go_on_from(changed)

    def drop_unsaved(self) -> None:
        """Take back what no entry holds."""
        if self._saved is not None:
            self._go_on_from(self._saved)

    def as_update(self, runtime: TaskRuntime | None) -> dict[str, Any]:
        """Return the step's write. With a `runtime`, what no call has saved is recorded first."""
        if self._value is None or same(self._value, self._stored):
            return {}
        if masks.get():
            self._value = masked(self._value)
        if runtime and not same(self._value, self._saved):  # so that a refusal is the agent's own
            self._record(runtime, self._value)
        return {SCRATCH: self._value}

    def _record(self, runtime: TaskRuntime, scratch: BaseModel, **options: Any) -> None:
        try:
            runtime.record(records.SCRATCH, {"scratch": scratch}, **options)
        except UnstorableValueError as error:
            raise UnstorableValueError(
                f"Agent {self._agent!r} put a value in ctx.scratch that its Scratch class does not "
                f"declare, or that is not data. {error}"
            ) from None


class ScratchContext(ToolContext[Any]):
    """A context whose scratch cannot be replaced, which would change nothing."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "scratch" and hasattr(self, "scratch"):
            raise AttributeError("Change ctx.scratch in place: ctx.scratch.field = value")
        super().__setattr__(name, value)
