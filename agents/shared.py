"""`Shared` keys: checking what is written to them, and keeping it when a turn is closed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, reduce
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from ..core import (
    Command,
    CompiledGraph,
    InvalidInputError,
    InvalidUpdateError,
    Overwrite,
    Record,
    Thread,
    as_mapping,
    defaults_of,
    describe,
    isolate,
)
from ..tools import faults
from .seats import Seat

if TYPE_CHECKING:
    from .work import Work


def read(seat: Seat, state: Mapping[str, Any]) -> dict[str, Any]:
    """What an agent sees as `ctx.shared`."""
    cls, values = seat.agent.Shared, {key: state[key] for key in seat.shared if key in state}
    if not issubclass(cls, BaseModel):
        return {key: getattr(cls, key) for key in seat.shared if key in vars(cls)} | values
    try:
        return dict(cls.model_validate(values, by_name=True))
    except ValidationError as error:
        if any(fault["type"] == "missing" for fault in error.errors()):
            raise
    # Writes that each fit may add up to a value that does not. It stands, and a tool may mend it.
    for key, value in values.items():
        with suppress(ValidationError):
            values[key] = dict(_field(cls, key).model_validate({"value": value}))["value"]
    return dict(cls.model_construct(**isolate(values)))


def first_values(seats: Iterable[Seat]) -> dict[str, Any]:
    """The defaults of a team's keys. Where agents differ, the outermost and first stands."""
    found: dict[str, Any] = {}
    for seat in seats:
        for key, make in defaults_of(seat.agent.Shared).items() if seat.shared else ():
            found.setdefault(key, make())
    return found


def _misfit(seats: Iterable[Seat], values: Mapping[str, Any]) -> Iterator[str]:
    """Why a pydantic `Shared` refuses these values. A tool may yet write those that are missing."""
    for seat in seats:
        if seat.shared and issubclass(cls := seat.agent.Shared, BaseModel):
            try:
                cls.model_validate({k: values[k] for k in seat.shared if k in values}, by_name=True)
            except ValidationError as error:
                if any(fault["type"] != "missing" for fault in error.errors()):
                    yield f"does not fit the Shared of {seat.name!r}. {faults(error)}."


def _breaks_a_field(seats: Iterable[Seat], values: Mapping[str, Any]) -> Iterator[str]:
    """For a class with keys that the writer cannot see: its validators may need those."""
    for seat in seats:
        for key in seat.shared.keys() & values.keys():
            if issubclass(cls := seat.agent.Shared, BaseModel):
                try:
                    _field(cls, key).model_validate({"value": values[key]})
                except ValidationError as error:
                    yield f"to {key!r} does not fit the Shared of {seat.name!r}. {faults(error)}."


@lru_cache(maxsize=1024)
def _field(cls: type[BaseModel], key: str) -> type[BaseModel]:
    value = (cls.model_fields[key].rebuild_annotation(), ...)
    config = ConfigDict(arbitrary_types_allowed=True)
    return create_model(cls.__name__, __config__=config, value=value)


def check_first(top: Seat, given: Mapping[str, Any]) -> None:
    if unknown := set(given).difference(*(seat.shared for seat in top.tree())):
        raise InvalidInputError(f"No agent of this team declares {sorted(unknown)} in its Shared.")
    if why := next(_misfit(top.tree(), given), None):
        raise InvalidInputError(f"shared= {why}")


def _checked(seat: Seat, before: Mapping[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Raise if a write leaves the values with a fault that they did not have."""
    known = [each for each in seat.everyone.values() if each.shared.keys() <= seat.shared.keys()]
    others = [each for each in seat.everyone.values() if each not in known]

    def found(values: Mapping[str, Any]) -> list[str]:
        return [*_misfit(known, values), *_breaks_a_field(others, values)]

    for why in found(after):
        if why not in found(before):
            raise InvalidUpdateError(f"What a tool of {seat.name!r} wrote {why}")
    return after


def check_step(work: Work) -> None:
    """Raise if the tools' writes do not fit. Those that fit without the others are kept."""
    plan, seat = work.runtime.calls[-1].plan, work.seat
    writes = [_writes(seat, command) for command in work.commands]
    values = {key: work.state[key] for key in seat.shared if key in work.state}
    try:
        if any(writes):
            _checked(seat, values, reduce(plan.preview, writes, values))
    except InvalidUpdateError:
        commands, work.commands = work.commands, []
        for command, each in zip(commands, writes, strict=True):
            with suppress(InvalidUpdateError):
                values = _checked(seat, values, plan.preview(values, each))
                work.commands.append(command)
        raise


def write_now(work: Work, command: Command[Any]) -> None:
    """Add a write to the step, and let the rest of the step read it. Raise if it does not fit."""
    plan = work.runtime.calls[-1].plan
    values = {key: work.state[key] for key in work.seat.shared if key in work.state}
    written = _checked(work.seat, values, plan.preview(values, _writes(work.seat, command)))
    work.commands.append(command)
    work.state = {**work.state, **written}


def _writes(seat: Seat, command: Command[Any] | None) -> dict[str, Any]:
    update = as_mapping(command and command.update) or {}
    return {key: update[key] for key in update if key in seat.shared}


async def keep_writes(top: Seat, graph: CompiledGraph, thread: Thread) -> None:
    """Write what tools did that no agent returned: in a closed turn, or after their timeout."""
    ends = thread.recorded("tool_end", after=thread.applied)
    late = [end for end in thread.recorded("tool_late") if _is_owed(thread, end)]
    for end in sorted(ends + late, key=attrgetter("seq")):
        try:
            seat = top.at(end.path)
            writes = _writes(seat, end.content.get("command")) if seat and seat.shared else {}
            if seat and writes and end.kind == "tool_late":
                thread.record("tool_kept", name=end.name, key=end.key)
                writes = _not_outdated(graph, thread, end, writes)
            if seat and writes:
                held = {k: v for k in seat.shared if (v := thread.value(k, thread)) is not thread}
                _checked(seat, held, graph.plan.preview(held, writes))
                await graph.edit_on(thread, writes, top.name)
        except Exception as error:  # it may be this very write that failed the turn
            thread.record("refusal", {"error": describe(error)}, name=end.name)


def _is_owed(thread: Thread, late: Record) -> bool:
    """A repeat has the first call's idempotency key, so it is one effect, and makes one write."""
    return not (thread.last("tool_kept", late.key) or thread.last("tool_repeat", late.key))


def _not_outdated(
    graph: CompiledGraph, thread: Thread, late: Record, writes: dict[str, Any]
) -> dict[str, Any]:
    """A late write does not replace a value that a tool has written since."""
    since = (end.content.get("command") for end in thread.recorded("tool_end", after=late.seq))
    newer = {key for command in since for key in as_mapping(command and command.update) or ()}
    return {
        key: value
        for key, value in writes.items()
        if key not in newer or (graph.plan.keys[key].reducer and not isinstance(value, Overwrite))
    }
