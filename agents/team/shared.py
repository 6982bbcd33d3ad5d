"""`Shared` keys: reading them, and checking what is written to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from ...core import (
    GraphThreads,
    InvalidInputError,
    InvalidUpdateError,
    Thread,
    defaults_of,
    isolate,
    per_class,
)
from ...tools import faults, keep_late_write, owed
from .member import Member

# Reading


def own_keys(member: Member, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `values` that the agent's `Shared` declares."""
    return {key: values[key] for key in member.shared if key in values}


def read(member: Member, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that an agent sees as `ctx.shared`, with its class's defaults."""
    cls = member.shared_class
    values = own_keys(member, state)
    if not issubclass(cls, BaseModel):
        defaults = {key: getattr(cls, key) for key in member.shared if key in vars(cls)}
        return defaults | values
    try:
        return dict(cls.model_validate(values, by_name=True))
    except ValidationError as error:
        if any(fault["type"] == "missing" for fault in error.errors()):
            raise
    # Writes that each fit may add up to a value that does not. It stands, and a tool may mend it.
    for key, value in values.items():
        with suppress(ValidationError):
            values[key] = _validate_field(cls, key, value)
    return dict(cls.model_construct(**isolate(values)))


def _validate_field(cls: type[BaseModel], key: str, value: Any) -> Any:
    """Return the value as one field's type takes it, without the class's own validators."""
    return dict(_field_model(cls, key).model_validate({"value": value}))["value"]


def _field_model(cls: type[BaseModel], key: str) -> type[BaseModel]:
    models = _field_models(cls)
    if key not in models:
        value = (cls.model_fields[key].rebuild_annotation(), ...)
        config = ConfigDict(arbitrary_types_allowed=True)
        models[key] = create_model(cls.__name__, __config__=config, value=value)
    return models[key]


@per_class
def _field_models(cls: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """Return the models that have been made of single fields of a class, by key."""
    return {}


# First values


def first_values(members: Iterable[Member]) -> dict[str, Any]:
    """Return the defaults of a team's keys. Where agents differ, the outermost and first stands."""
    defaults: dict[str, Any] = {}
    for member in members:
        if not member.shared:
            continue
        for key, make_default in defaults_of(member.shared_class).items():
            defaults.setdefault(key, make_default())
    return defaults


def check_first(top: Member, given: Mapping[str, Any]) -> None:
    """Raise if `shared=` has a key that no agent declares, or a value that does not fit."""
    declared = {key for member in top.tree() for key in member.shared}
    if unknown := set(given) - declared:
        raise InvalidInputError(f"No agent of this team declares {sorted(unknown)} in its Shared.")
    if why := next(_class_faults(top.tree(), given), None):
        raise InvalidInputError(f"shared= {why}")


def first_to_write(thread: Thread, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of `shared=` that have no value yet. Raise if one began with another."""
    for key, value in given.items():
        if thread.has(key) and thread.first_value(key) != value:
            raise InvalidInputError(
                f"Chat {thread.id!r} began with another value for {key!r}, and shared= only gives "
                "first values. Give the same one or none, or have a tool write the key."
            )
    return {key: value for key, value in given.items() if not thread.has(key)}


# Checking writes


def values_after(
    member: Member, plan: Any, state: Mapping[str, Any], update: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the agent's `Shared` values after `update`, or nothing if it writes none of them.

    Raise `InvalidUpdateError` if it writes a `Final` key, or leaves a value that does not fit.
    """
    writes = own_keys(member, update)
    if not writes:
        return {}
    for each in member.everyone.values():
        if final := sorted(each.final & writes.keys()):
            raise InvalidUpdateError(
                f"A tool of {member.name!r} wrote {final[0]!r}, which is Final in the Shared of "
                f"{each.name!r}. Give it with chat(shared=...), or drop the Final."
            )
    before = own_keys(member, state)
    after: dict[str, Any] = plan.preview(before, writes)
    for why in _faults_in_team(member, after):
        if why not in _faults_in_team(member, before):  # an older fault is not this write's
            raise InvalidUpdateError(f"What a tool of {member.name!r} wrote {why}")
    return after


def _faults_in_team(writer: Member, values: Mapping[str, Any]) -> list[str]:
    """Return why the `Shared` classes of the whole team refuse the values that one agent sees.

    A class with keys that the writer cannot see is checked field by field, since its validators
    may need those keys.
    """
    everyone = writer.everyone.values()
    seen_whole = [each for each in everyone if each.shared.keys() <= writer.shared.keys()]
    seen_in_part = [each for each in everyone if each.shared.keys() - writer.shared.keys()]
    return [*_class_faults(seen_whole, values), *_field_faults(seen_in_part, values)]


def _class_faults(members: Iterable[Member], values: Mapping[str, Any]) -> Iterator[str]:
    """Yield why each pydantic `Shared` refuses these values. A tool may yet write missing ones."""
    for member in members:
        if not _has_pydantic_shared(member):
            continue
        try:
            member.shared_class.model_validate(own_keys(member, values), by_name=True)
        except ValidationError as error:
            if any(fault["type"] != "missing" for fault in error.errors()):
                yield f"does not fit the Shared of {member.name!r}. {faults(error)}."


def _field_faults(members: Iterable[Member], values: Mapping[str, Any]) -> Iterator[str]:
    for member in members:
        if not _has_pydantic_shared(member):
            continue
        for key in member.shared.keys() & values.keys():
            try:
                _validate_field(member.shared_class, key, values[key])
            except ValidationError as error:
                yield f"to {key!r} does not fit the Shared of {member.name!r}. {faults(error)}."


def _has_pydantic_shared(member: Member) -> bool:
    return bool(member.shared) and issubclass(member.shared_class, BaseModel)


# Late writes


async def keep_late_writes(top: Member, graph: GraphThreads, thread: Thread) -> None:
    """Make the late writes of a chat's agents before a turn, in which some of them may not run."""
    for late_result in owed(thread):
        member = top.at(late_result.record.path)
        if member is None or not member.shared:
            continue
        values = {key: thread.value(key) for key in member.shared if thread.has(key)}
        check = partial(values_after, member, graph.plan, values)
        has_reducer = partial(_has_reducer, graph)
        update = keep_late_write(thread, late_result, thread.record, has_reducer, check, {})
        if writes := own_keys(member, update):
            await graph.edit_on(thread, writes, top.name)


def _has_reducer(graph: GraphThreads, key: str) -> bool:
    return key in graph.plan.keys and bool(graph.plan.keys[key].reducer)
