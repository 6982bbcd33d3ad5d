"""`Shared` keys: reading them, and checking what is written to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from ...core import (
    CompiledGraph,
    InvalidInputError,
    InvalidUpdateError,
    Thread,
    defaults_of,
    isolate,
)
from ...tools import faults, keep_late_write, owed
from .member import Member


def read(member: Member, state: Mapping[str, Any]) -> dict[str, Any]:
    """What an agent sees as `ctx.shared`."""
    cls, values = member.shared_class, own_keys(member, state)
    if not issubclass(cls, BaseModel):
        return {key: getattr(cls, key) for key in member.shared if key in vars(cls)} | values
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


def first_values(members: Iterable[Member]) -> dict[str, Any]:
    """The defaults of a team's keys. Where agents differ, the outermost and first stands."""
    found: dict[str, Any] = {}
    for member in members:
        for key, make in defaults_of(member.shared_class).items() if member.shared else ():
            found.setdefault(key, make())
    return found


def _misfit(members: Iterable[Member], values: Mapping[str, Any]) -> Iterator[str]:
    """Why a pydantic `Shared` refuses these values. A tool may yet write those that are missing."""
    for member in members:
        if member.shared and issubclass(cls := member.shared_class, BaseModel):
            try:
                cls.model_validate(own_keys(member, values), by_name=True)
            except ValidationError as error:
                if any(fault["type"] != "missing" for fault in error.errors()):
                    yield f"does not fit the Shared of {member.name!r}. {faults(error)}."


def _breaks_a_field(members: Iterable[Member], values: Mapping[str, Any]) -> Iterator[str]:
    """For a class with keys that the writer cannot see: its validators may need those."""
    for member in members:
        for key in member.shared.keys() & values.keys():
            if issubclass(cls := member.shared_class, BaseModel):
                try:
                    _field(cls, key).model_validate({"value": values[key]})
                except ValidationError as error:
                    yield f"to {key!r} does not fit the Shared of {member.name!r}. {faults(error)}."


@lru_cache(maxsize=1024)
def _field(cls: type[BaseModel], key: str) -> type[BaseModel]:
    value = (cls.model_fields[key].rebuild_annotation(), ...)
    config = ConfigDict(arbitrary_types_allowed=True)
    return create_model(cls.__name__, __config__=config, value=value)


def check_first(top: Member, given: Mapping[str, Any]) -> None:
    if unknown := set(given).difference(*(member.shared for member in top.tree())):
        raise InvalidInputError(f"No agent of this team declares {sorted(unknown)} in its Shared.")
    if why := next(_misfit(top.tree(), given), None):
        raise InvalidInputError(f"shared= {why}")


def _checked(member: Member, before: Mapping[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Raise if a write leaves the values with a fault that they did not have."""
    known = [
        each for each in member.everyone.values() if each.shared.keys() <= member.shared.keys()
    ]
    others = [each for each in member.everyone.values() if each not in known]

    def found(values: Mapping[str, Any]) -> list[str]:
        return [*_misfit(known, values), *_breaks_a_field(others, values)]

    for why in found(after):
        if why not in found(before):
            raise InvalidUpdateError(f"What a tool of {member.name!r} wrote {why}")
    return after


def values_after(
    member: Member, plan: Any, state: Mapping[str, Any], update: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the agent's `Shared` values after `update`, or raise if it does not fit."""
    writes = own_keys(member, update)
    if not writes:
        return {}
    for each in member.everyone.values():
        if final := sorted(each.final & writes.keys()):
            raise InvalidUpdateError(
                f"A tool of {member.name!r} wrote {final[0]!r}, which is Final in the Shared of "
                f"{each.name!r}. Give it with chat(shared=...), or drop the Final."
            )
    values = own_keys(member, state)
    return _checked(member, values, plan.preview(values, writes))


def own_keys(member: Member, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: values[key] for key in member.shared if key in values}


async def keep_late_writes(top: Member, graph: CompiledGraph, thread: Thread) -> None:
    """Make the late writes of a chat's agents before a turn, in which some of them may not run."""
    for news in owed(thread):
        member = top.at(news.record.path)
        if member is None or not member.shared:
            continue
        held = {key: thread.value(key) for key in member.shared if thread.has(key)}
        check = partial(values_after, member, graph.plan, held)
        update = keep_late_write(
            thread, news, thread.record, partial(_has_reducer, graph), check, {}
        )
        if writes := own_keys(member, update):
            await graph.edit_on(thread, writes, top.name)


def _has_reducer(graph: CompiledGraph, key: str) -> bool:
    return key in graph.plan.keys and bool(graph.plan.keys[key].reducer)


def first_to_write(thread: Thread, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of `shared=` that have no value yet. Raise if one began with another."""
    for key, value in given.items():
        if thread.has(key) and thread.first_value(key) != value:
            raise InvalidInputError(
                f"Chat {thread.id!r} began with another value for {key!r}, and shared= only gives "
                "first values. Give the same one or none, or have a tool write the key."
            )
    return {key: value for key, value in given.items() if not thread.has(key)}
