"""The steps of a script: what a test model says, calls or raises."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from ..core import AIMessage, HandoffgraphError, ToolCall

Part: TypeAlias = str | ToolCall | AIMessage
Step: TypeAlias = Part | Sequence[Part] | BaseException | type[BaseException]


class ScriptError(HandoffgraphError, AssertionError):
    """A test model's own failure. It reaches the test from any depth."""

    fatal = True


def say(answer: Any) -> AIMessage:
    """A reply of text. Anything else, such as a pydantic model, is typed output."""
    return AIMessage(answer if isinstance(answer, str) else _json(answer))


def call(name: str, /, **args: Any) -> ToolCall:
    """A call to a tool. For a chosen id or broken JSON, script a `ToolCall(id, name, text)`."""
    return ToolCall("", name, _json(args))


def _json(value: Any) -> str:
    from pydantic_core import to_jsonable_python

    return json.dumps(value, ensure_ascii=False, default=to_jsonable_python)


def outcome(step: Step) -> AIMessage | BaseException:
    """The reply that a step gives, or the exception that it raises."""
    if isinstance(step, type) and issubclass(step, BaseException):
        return step("scripted failure")
    if isinstance(step, BaseException):
        return step
    given = step if isinstance(step, list | tuple) else [step]
    parts = [_message(part) for part in given] or [AIMessage()]
    calls = tuple(call for part in parts for call in part.tool_calls)
    return replace(parts[0], content="".join(part.text for part in parts), tool_calls=calls)


def _message(part: object) -> AIMessage:
    match part:
        case AIMessage():
            return part
        case str():
            return AIMessage(part)
        case ToolCall():
            return AIMessage(tool_calls=(part,))
    raise ScriptError(
        "A step is say(...), call(...), text, a list of those or an exception, "
        f"not {type(part).__name__}."
    )
