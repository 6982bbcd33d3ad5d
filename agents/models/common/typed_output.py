"""How a model is asked for a typed answer, in a way that leaves it its tools.

Whichever way is chosen, the answer comes back as the reply's text.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Literal

from ....core import HumanMessage, SystemMessage
from ..profiles import Profile
from ..protocol import ModelRequest, OutputSpec, ToolSpec
from .schemas import resolve_root

OutputMode = Literal["native", "tool", "prompt"]

_TOOL_NAME = "final_answer"
_TOOL_DESCRIPTION = "Give your final answer."
_CALL_THE_TOOL = "When you have finished with your other tools, call {name}."
_FIT_THE_SCHEMA = "Your final answer is JSON alone, and fits this JSON Schema: {schema}"


@dataclass(frozen=True, slots=True)
class Asking:
    """A request as it is sent, with the form in which it asks for its typed answer."""

    request: ModelRequest
    native: OutputSpec | None = None
    """The schema for the provider's own structured output."""
    answer_tool: str | None = None
    """The name of the tool whose arguments are the answer."""

    @property
    def insists(self) -> bool:
        """Whether the model must call a tool, because its last reply was no answer."""
        last = self.request.messages[-1]
        retried = isinstance(last, HumanMessage) and (last.origin, last.name) == ("note", "retry")
        return retried and self.answer_tool is not None


def choose_mode(
    request: ModelRequest,
    profile: Profile,
    wanted: OutputMode | None,
    ruled_out: set[OutputMode],
) -> OutputMode:
    """Return the first mode that is not ruled out, of the one wanted or those that suit."""
    assert request.output
    modes: list[OutputMode]
    if wanted:
        modes = [wanted]
    elif resolve_root(request.output.schema).get("type") != "object":
        modes = []  # providers take only an object, as an answer and as a tool's arguments
    elif profile.json_schema == "beside tools":
        modes = ["native", "tool"] if request.tools else ["native"]
    elif request.tools:
        modes = ["tool"]
    else:
        modes = ["native"] if profile.json_schema == "without tools" else []
    return next((mode for mode in modes if mode not in ruled_out), "prompt")


def ask_in_mode(request: ModelRequest, profile: Profile, mode: OutputMode) -> Asking:
    """Return the request with what that mode adds to it."""
    output = request.output
    assert output
    if mode == "tool":
        name = _unused_name(request)
        tool = ToolSpec(name, _TOOL_DESCRIPTION, output.schema)
        request = _instructed(request, _CALL_THE_TOOL.format(name=name))
        return Asking(replace(request, tools=(*request.tools, tool)), answer_tool=name)
    native = output if mode == "native" else None
    if native and profile.json_schema == "beside tools":
        return Asking(request, native)
    # Other servers may only hold the model to the schema, and never show it, or may ignore it.
    schema = json.dumps(output.schema, ensure_ascii=False)
    return Asking(_instructed(request, _FIT_THE_SCHEMA.format(schema=schema)), native)


def _unused_name(request: ModelRequest) -> str:
    name = _TOOL_NAME
    while any(tool.name == name for tool in request.tools):
        name += "_"
    return name


def _instructed(request: ModelRequest, line: str) -> ModelRequest:
    messages = request.messages
    if messages and isinstance(messages[0], SystemMessage):
        line = f"{messages[0].text}\n\n{line}"
        messages = messages[1:]
    return replace(request, messages=[SystemMessage(line), *messages])
