"""A team's `Shared` values, read from its thread between turns or during one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from ...core import ThreadReader
from ..team import shared
from ..team.member import Member


def shared_values(thread: ThreadReader, top: Member, first: Mapping[str, Any]) -> dict[str, Any]:
    """Return what all the agents see as `ctx.shared`. `first` is the chat's `shared=`.

    Where agents' classes read one key differently, the outermost and first stands.
    """
    members = [member for member in top.everyone.values() if member.shared]
    keys = {key for member in members for key in member.shared}
    # Below an agent are the graphs of its tools, whose keys are their own.
    stored = thread.values_so_far(keys, looks_inside=lambda path: top.at(path) is None)
    state = shared.first_values(members) | dict(first) | stored
    values: dict[str, Any] = {}
    for member in members:
        for key, value in _seen_by(member, state).items():
            values.setdefault(key, value)
    return values


def _seen_by(member: Member, state: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return shared.read(member, state)
    except ValidationError:  # a key that it requires is yet to be written
        return shared.own_keys(member, state)
