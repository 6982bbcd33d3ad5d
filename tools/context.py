"""ToolContext: what tools, checks, guardrails and instructions are handed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

from ..core import InvalidInputError, InvalidUpdateError, freeze

ContextT = TypeVar("ContextT")


class ReadOnly(Mapping[str, Any]):
    """Values to read as attributes or items. A change to one raises, at any depth."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.__dict__["_values"] = values

    def __getitem__(self, key: str) -> Any:
        return freeze(self.__dict__["_values"][key], _how_to_write(key))

    def __iter__(self) -> Iterator[str]:
        yield from self.__dict__["_values"]

    def __len__(self) -> int:
        return len(self.__dict__["_values"])

    def __repr__(self) -> str:
        return repr(dict(self))

    def __getattr__(self, key: str) -> Any:
        if key not in self.__dict__.get("_values", ()):
            raise AttributeError(f"The key {key!r} is not declared, or has no value yet.")
        return self[key]

    def __setattr__(self, key: str, value: Any) -> NoReturn:
        raise InvalidUpdateError(_how_to_write(key))

    def __delattr__(self, key: str) -> NoReturn:
        raise InvalidUpdateError(_how_to_write(key))

    __setitem__ = __setattr__
    __delitem__ = __delattr__


def _how_to_write(key: str) -> str:
    return f"To write {key!r}, return Command(update={{{key!r}: ...}})."


NOTHING = ReadOnly({})


def agent_name(agent: Any) -> str:
    """The name of an agent, given as a class, an instance or that name."""
    return agent if isinstance(agent, str) else str(agent.name)


@dataclass(slots=True, kw_only=True, repr=False)
class ToolContext(Generic[ContextT]):
    context: ContextT
    """The run's context: dependencies and secrets. It is never stored."""
    scratch: Any = None
    """The agent's private `Scratch`. Change it in place."""
    shared: Any = field(default_factory=lambda: NOTHING)
    """An agent's `Shared` keys; in a hand-built graph, the state. It is read-only."""
    input: Any = None
    """The typed task or handoff payload that the agent works on."""
    agent: str | None = None
    thread_id: str | None = None
    tool_call_id: str | None = None
    idempotency_key: str = ""
    """The same for every attempt at one call, and different for every other call."""
    approved_by: str | None = None
    _progress: Callable[[str], None]
    _outputs: Callable[[Any], list[Any]]

    def progress(self, text: str) -> None:
        """Tell the user what is happening."""
        self._progress(str(text))

    def outputs(self, agent: Any) -> list[Any]:
        """That agent's results so far in this thread, oldest first."""
        return self._outputs(agent)


def tool_context(
    *,
    context: Any = None,
    scratch: Any = None,
    shared: Mapping[str, Any] | None = None,
    outputs: Mapping[Any, Sequence[Any]] | None = None,
    progress: Callable[[str], None] = lambda text: None,
    thread_id: str = "test",
    idempotency_key: str = "0" * 32,
    **fields: Any,
) -> ToolContext[Any]:
    """A context for calling one tool in a unit test. `outputs` maps agents to their results."""
    if not isinstance(outputs, Mapping | None):
        raise InvalidInputError("outputs maps agents to their results: {Checker: [verdict]}")
    results = {agent_name(agent): list(each) for agent, each in (outputs or {}).items()}
    return ToolContext(
        context=context,
        scratch=scratch,
        shared=ReadOnly(shared or {}),
        thread_id=thread_id,
        idempotency_key=idempotency_key,
        _progress=progress,
        _outputs=lambda agent: results.get(agent_name(agent), []),
        **fields,
    )
