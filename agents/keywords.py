"""The keywords of an agent's constructor, as type checkers see them. No program imports this.

Checkers treat an agent as a dataclass, so that a subclass's annotated attributes are keywords too.
Our own settings are fields under other names, with the setting as their alias: mypy lets nothing
but a variable override a field, and a subclass may write `def instructions` or `class Scratch`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar, dataclass_transform

from pydantic import BaseModel

from .limits import Limits
from .models import Model

C = TypeVar("C", bound=type)


class Function(Protocol):
    """Any function. A field that is a `Callable` would hide, from mypy, the method of its alias."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Take any arguments."""


def keyword(*, alias: str, default: Any) -> Any:
    """Declare an optional keyword, named `alias`."""


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(keyword,))
def _fields_are_keywords(cls: C) -> C:
    return cls


@_fields_are_keywords
class Keywords:
    """The settings and guardrails of `Agent`, which documents them."""

    _name_: str = keyword(alias="name", default=...)
    _description_: str = keyword(alias="description", default=...)
    _instructions_: str | Function = keyword(alias="instructions", default=...)
    _model_: Model | Function | None = keyword(alias="model", default=...)
    _tools_: Sequence[Any] = keyword(alias="tools", default=...)
    _handoffs_: Sequence[Any] = keyword(alias="handoffs", default=...)
    _enabled_: bool | Function = keyword(alias="enabled", default=...)
    _guards_: Sequence[Any] = keyword(alias="guards", default=...)
    _progress_: str | None = keyword(alias="progress", default=...)
    _input_: type[BaseModel] | None = keyword(alias="input", default=...)
    _output_: type[BaseModel] | None = keyword(alias="output", default=...)
    _forward_: bool = keyword(alias="forward", default=...)
    _sees_: Literal["conversation", "task"] = keyword(alias="sees", default=...)
    _remember_: bool = keyword(alias="remember", default=...)
    _limits_: Limits | None = keyword(alias="limits", default=...)
    _retries_: int = keyword(alias="retries", default=...)
    _max_result_chars_: int | None = keyword(alias="max_result_chars", default=...)
    _context_tokens_: int | None = keyword(alias="context_tokens", default=...)
    _summarize_: bool | Model = keyword(alias="summarize", default=...)
    _scratch_: type[BaseModel] | None = keyword(alias="Scratch", default=...)
    _shared_: type | None = keyword(alias="Shared", default=...)
    _before_turn_: Function = keyword(alias="before_turn", default=...)
    _before_model_: Function = keyword(alias="before_model", default=...)
    _after_model_: Function = keyword(alias="after_model", default=...)
    _before_tool_: Function = keyword(alias="before_tool", default=...)
    _after_tool_: Function = keyword(alias="after_tool", default=...)
