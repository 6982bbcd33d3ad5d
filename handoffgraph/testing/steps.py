"""The steps of a script: what a test model says, calls or raises."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from ..core import AIMessage, HandoffgraphError, ToolCall

Part: TypeAlias = str | ToolCall | AIMessage
Step: TypeAlias = Part | Sequence[Part] | BaseException | type[BaseException]
"""One reply, as a part or a list of parts, or an exception to raise in its place."""


class ScriptError(HandoffgraphError, AssertionError):
    """A failure of the test itself, such as a script with no step left.

    It is an `AssertionError`. No agent retries it or shows it to a model, so it reaches the test
    from any depth of a team.
    """

    fatal = True


def say(answer: Any) -> AIMessage:
    """Return a step in which the model answers.

    Args:
        answer: The reply's text. Anything else, such as a pydantic model or a dict, is written as
            JSON, which is how a model gives typed output.

    Returns:
        A reply with that text and no calls.
    """
    text = answer if isinstance(answer, str) else json_text(answer)
    return AIMessage(text)


def call(name: str, /, **args: Any) -> ToolCall:
    """Return a step in which the model calls a tool.

    Put several in a list for one reply with several calls. For an id of your own, or for broken
    JSON, script a `ToolCall(id, name, text)` instead.

    Args:
        name: The tool's name. A delegation is `ask_<member>`, and a handoff `transfer_to_<agent>`.
        **args: The call's arguments.

    Returns:
        A call with no id. The test model gives it one.
    """
    return ToolCall("", name, json_text(args))


def json_text(value: Any) -> str:
    """Return `value` as JSON, with models, dataclasses and dates written as pydantic does."""
    from pydantic_core import to_jsonable_python

    return json.dumps(value, ensure_ascii=False, default=to_jsonable_python)


def outcome(step: Step) -> AIMessage | BaseException:
    """Return the reply that a step gives, or the exception that it raises."""
    if isinstance(step, type) and issubclass(step, BaseException):
        return step("scripted failure")
    if isinstance(step, BaseException):
        return step
    given = step if isinstance(step, list | tuple) else [step]
    if not given:
        return AIMessage()
    parts = [_message(part) for part in given]
    text = "".join(part.text for part in parts)
    calls = tuple(call for part in parts for call in part.tool_calls)
    return replace(parts[0], content=text, tool_calls=calls)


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
