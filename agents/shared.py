"""`Shared` keys: checking what is written to them, and keeping it when a turn is closed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from ..core import (
    Command,
    CompiledGraph,
    InvalidInputError,
    InvalidUpdateError,
    Thread,
    as_mapping,
    describe,
)
from ..tools import faults
from .seats import Seat
from .work import Work


def _misfit(seats: Iterable[Seat], values: Mapping[str, Any]) -> str | None:
    """Why a pydantic `Shared` refuses these values. A tool may yet write those that are missing."""
    for seat in seats:
        if seat.shared and issubclass(cls := seat.agent.Shared, BaseModel):
            try:
                cls.model_validate({k: values[k] for k in seat.shared if k in values}, by_name=True)
            except ValidationError as error:
                if any(fault["type"] != "missing" for fault in error.errors()):
                    return f"does not fit the Shared of {seat.name!r}. {faults(error)}."
    return None


def _breaks_a_field(seats: Iterable[Seat], values: Mapping[str, Any]) -> str | None:
    """For a class with keys that the writer cannot see: its validators may need those."""
    for seat in seats:
        for key in seat.shared.keys() & values.keys():
            if issubclass(cls := seat.agent.Shared, BaseModel):
                try:
                    _field(cls, key).model_validate({"value": values[key]})
                except ValidationError as error:
                    return f"to {key!r} does not fit the Shared of {seat.name!r}. {faults(error)}."
    return None


@lru_cache(maxsize=1024)
def _field(cls: type[BaseModel], key: str) -> type[BaseModel]:
    value = (cls.model_fields[key].rebuild_annotation(), ...)
    config = ConfigDict(arbitrary_types_allowed=True)
    return create_model(cls.__name__, __config__=config, value=value)


def check_first(top: Seat, given: Mapping[str, Any]) -> None:
    if unknown := set(given).difference(*(seat.shared for seat in top.tree())):
        raise InvalidInputError(f"No agent of this team declares {sorted(unknown)} in its Shared.")
    if why := _misfit(top.tree(), given):
        raise InvalidInputError(f"shared= {why}")


def checked(seat: Seat, values: dict[str, Any]) -> dict[str, Any]:
    """A value that the class refuses would fail every later `ctx`, so no tool could fix it."""
    known = [each for each in seat.everyone.values() if each.shared.keys() <= seat.shared.keys()]
    others = (each for each in seat.everyone.values() if each not in known)
    if why := _misfit(known, values) or _breaks_a_field(others, values):
        raise InvalidUpdateError(f"What a tool of {seat.name!r} wrote {why}")
    return values


def check_step(work: Work) -> None:
    """Raise if the tools' writes do not fit. Those that fit without the others are kept."""
    plan, seat = work.runtime.calls[-1].plan, work.seat
    writes = [_writes(seat, command) for command in work.commands]
    values = {key: work.state[key] for key in seat.shared if key in work.state}
    try:
        if any(writes):
            checked(seat, reduce(plan.preview, writes, values))
    except InvalidUpdateError:
        commands, work.commands = work.commands, []
        for command, each in zip(commands, writes, strict=True):
            with suppress(InvalidUpdateError):
                values = checked(seat, plan.preview(values, each))
                work.commands.append(command)
        raise


def _writes(seat: Seat, command: Command[Any] | None) -> dict[str, Any]:
    update = as_mapping(command and command.update) or {}
    return {key: update[key] for key in update if key in seat.shared}


async def keep_writes(top: Seat, graph: CompiledGraph, thread: Thread) -> None:
    """A closed turn's agents never returned their writes, but its finished tools did run."""
    for end in thread.recorded("tool_end", after=thread.applied):
        try:
            seat = top.at(end.path)
            if seat and seat.shared and (writes := _writes(seat, end.content.get("command"))):
                held = {k: v for k in seat.shared if (v := thread.value(k, thread)) is not thread}
                checked(seat, graph.plan.preview(held, writes))
                await graph.edit_on(thread, writes, top.name)
        except Exception as error:  # it may be this very write that failed the turn
            thread.record("refusal", {"error": describe(error)}, name=end.name)
