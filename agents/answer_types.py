"""The `Output` of `Agent[Context, Output]`: reading it, and holding a team to it.

A type checker believes it, so an agent or a team that could give another output is refused.
"""

from __future__ import annotations

from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel

from ..core import GraphDefinitionError
from .team.member import Member


def output_in(alias: Any) -> Any:
    """Return the `Output` of a class with type arguments, such as `Desk[Deps, Verdict]`."""
    cls = get_origin(alias)
    given = dict(zip(cls.__parameters__, get_args(alias), strict=False))
    declared = cls._output_type
    if isinstance(declared, TypeVar):
        return given.get(declared, Any)
    if variables := _variables_in(declared):
        return declared[tuple(given.get(each, Any) for each in variables)]
    return declared


def implied_output(declared: Any) -> type[BaseModel] | None:
    """Return the `output` of an agent that declares this type and sets none."""
    return declared if _is_model(declared) and declared is not BaseModel else None


def check_output(agent: Any, declared: Any) -> None:
    """Raise unless the `output` of an agent, or of its class, is of the type that it declares."""
    allowed = _allowed(agent.name, declared)
    if allowed is None:
        return
    output = agent.output
    is_missing = output is None and implied_output(declared) is not None
    if is_missing or (_is_model(output) and not issubclass(output, allowed)):
        raise GraphDefinitionError(
            f"Agent {agent.name!r} is typed as giving {_text(declared)}, but has "
            f"output={_text(output)}. Drop its output=, or change its type."
        )


def check_team(top: Member, declared: Any) -> None:
    """Raise if any agent that may answer the user has an output of another type than declared."""
    check_output(top.agent, declared)
    allowed = _allowed(top.name, declared)
    if allowed is None:
        return
    for member in _may_answer(top):
        output = member.agent.output
        if output and not issubclass(output, allowed):
            raise GraphDefinitionError(
                f"Agent {top.name!r} is typed as giving {_text(declared)}, but {member.name!r} may "
                f"answer in its chats with {_text(output)}. Type it as giving "
                f"{_text(declared)} | {_text(output)}, and set any output= of its own."
            )


def _may_answer(top: Member) -> list[Member]:
    """Return the agents that transfers reach, and those whose answers one of them forwards."""
    reached = [top]
    for member in reached:  # the list grows as it is walked
        for tool in member.team_tools.values():
            target = top.everyone.get(tool.to)
            if target is None or target in reached:
                continue
            if tool.handoff or (target.agent.forward and not member.agent.output):
                reached.append(target)
    return reached


def _allowed(name: str, declared: Any) -> tuple[type, ...] | None:
    """Return the classes that a declared type allows, or None if it allows any."""
    is_union = get_origin(declared) in (Union, UnionType)
    choices = get_args(declared) if is_union else (declared,)
    if Any in choices or any(isinstance(each, TypeVar) for each in choices):
        return None
    if not all(each is NoneType or _is_model(each) for each in choices):
        raise GraphDefinitionError(
            f"Agent {name!r} is typed as giving {_text(declared)}. An output type is a pydantic "
            "model, a union of them, or None for plain text. Write the class itself, in no quotes."
        )
    return choices


def _variables_in(hint: Any) -> tuple[Any, ...]:
    return getattr(hint, "__parameters__", ()) if get_origin(hint) else ()


def _is_model(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


def _text(hint: Any) -> str:
    if hint is None or hint is NoneType:
        return "None"
    if get_origin(hint) in (Union, UnionType):
        return " | ".join(map(_text, get_args(hint)))
    return hint.__name__ if isinstance(hint, type) else repr(hint)
