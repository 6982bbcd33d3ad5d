"""The `ctx` that an agent's tools, guardrails and other functions are given."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from ...core import TaskRuntime, isolate, masked, masking
from ...tools import ReadOnly, ToolContext
from .. import records
from ..team import shared
from .nesting import outputs_of, record_event
from .scratch import ScratchContext
from .step import Step


def step_context(step: Step) -> ToolContext[Any]:
    """Return the context for code that runs in the step itself, with the agent's own scratch."""
    return call_context(step, step.runtime, step.scratch.value)


def call_context(step: Step, runtime: TaskRuntime, scratch: Any) -> ToolContext[Any]:
    """Return the context for a call that has its own runtime and its own copy of the scratch."""
    member = step.member
    context_class = ScratchContext if member.agent.Scratch else ToolContext
    ctx = context_class(
        context=runtime.context,
        scratch=scratch,
        input=_typed_input(step),
        agent=member.name,
        thread_id=runtime.thread_id,
        _run=runtime,
        _progress=partial(_report_progress, step, runtime),
        _outputs=partial(outputs_of, member, step.runtime, runtime),
        _ask=partial(_ask, step, runtime),
    )
    if member.shared:
        ctx.shared = ReadOnly(shared.read(member, step.state))
    return ctx


async def _ask(step: Step, runtime: TaskRuntime, *arguments: Any) -> Any:
    from .asking import Asker  # most programs never ask

    asker = Asker(step.member, step.budgets, runtime.thread, runtime, runtime)
    return await asker.ask(*arguments)


def _typed_input(step: Step) -> Any:
    """Return a copy of the latest input that the agent was given, or None."""
    given = None
    for assignment in step.assignments():
        if assignment.input is not None:
            given = assignment.input
    if given is None or isinstance(given, BaseModel):
        return isolate(given)
    # Its class is gone, and one of today's may take its fields.
    for cls in step.member.inputs():
        with suppress(ValidationError):
            return cls.model_validate(given, by_name=True, extra="forbid")
    return None


def _report_progress(step: Step, runtime: TaskRuntime, text: str) -> None:
    if runtime.thread.masks:
        with masking(runtime.thread.masks):
            text = masked(text)
    key = runtime.key(runtime.label(f"progress {text}"))
    if runtime.recorded(records.PROGRESS, key):  # on a resume a tool runs again from its first line
        return
    agent = step.member.name
    task_id = _task_id(step)
    content = {"task": task_id, "text": text}
    record_event(step.member, step.runtime, records.PROGRESS, agent, content, key=key, now=True)
    step.runtime.commit_soon()
    step.runtime.stream_writer(
        {"type": "progress", "agent": agent, "task_id": task_id, "text": text}
    )


def _task_id(step: Step) -> str:
    """Return the id by which a front end groups lines of progress."""
    if step.assignment:
        return step.assignment.id
    if step.origin:
        return step.origin[-1]
    return step.member.name
