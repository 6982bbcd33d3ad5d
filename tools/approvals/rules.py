"""Deciding whose approval a call still needs. `consent` gathers the facts, and asks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Doubt(NamedTuple):
    """An earlier call of a tool with this name, whose effect another call might repeat."""

    is_same: bool
    """Whether it is open, and ran this very tool with the arguments of the call being cleared."""
    is_unknown: bool
    """Whether its outcome is unknown, and it is not about to be run again after a crash."""
    is_repeatable: bool = False
    """Whether it was idempotent, and had no other effect inside it."""
    is_rival: bool = False
    """Whether it is like the call being cleared, without being known to be the same."""
    began: int = 0
    """The entry with which its latest attempt began."""
    since: int = 0
    """The entry with which that was left open."""


class Yes(NamedTuple):
    """An approval of the arguments that the call now has."""

    approver: str
    for_repeat: bool = False
    """Whether its request said that earlier calls were open."""
    asked_at: int = 0
    """The entry of its request."""
    actors: tuple[str, ...] = ()
    """Who gave it, as far as they were named."""


class Facts(NamedTuple):
    """All that decides whether a call may run."""

    approver: str | None = None
    """Who must approve these arguments by the tool's own rule, if anyone."""
    idempotent: bool = False
    doubts: tuple[Doubt, ...] = ()
    given: tuple[Yes, ...] = ()
    approvals: int = 1
    """How many different people the tool's own rule needs."""


class Ask(NamedTuple):
    """The request to make next."""

    approver: str
    repeat: bool
    approvals: int = 1
    approved_by: tuple[str, ...] = ()
    """Those of the `approvals` that have been given."""


def clear(facts: Facts) -> Ask | None:
    """Return whom to ask before the call may run, or None if it may run now."""
    if not all(_is_accepted(doubt, facts.given) for doubt in _in_the_way(facts)):
        return Ask("operator", repeat=True)
    if facts.approver is None:
        return None
    counted = [yes for yes in facts.given if _satisfies(yes, facts)]
    actors = actors_of(counted)
    if counted and (facts.approvals == 1 or len(actors) >= facts.approvals):
        return None
    return Ask(facts.approver, False, facts.approvals, actors)


def actors_of(given: Iterable[Yes]) -> tuple[str, ...]:
    """Return each person who gave one of these approvals, once."""
    return tuple(dict.fromkeys(actor for yes in given for actor in yes.actors))


def _in_the_way(facts: Facts) -> list[Doubt]:
    """Return the earlier calls that this one may pass only with an operator's approval.

    A model that heard no answer may reword its call, so an unknown one bars any arguments.
    """
    same = []
    others = []
    for doubt in facts.doubts:
        if doubt.is_same:
            same.append(doubt)
        elif doubt.is_unknown or doubt.is_rival:
            others.append(doubt)
    if not same:
        return others
    # What began before the repeated call's last attempt had ended is no rewording of that attempt.
    since = min(doubt.since for doubt in same)
    later = [doubt for doubt in others if doubt.began > since]
    unsafe = [doubt for doubt in same if not (facts.idempotent and doubt.is_repeatable)]
    return later + unsafe


def _is_accepted(doubt: Doubt, given: tuple[Yes, ...]) -> bool:
    """Whether an approver has allowed a repeat, when asked after this call was left open."""
    return any(yes.for_repeat and yes.asked_at > doubt.since for yes in given)


def _satisfies(yes: Yes, facts: Facts) -> bool:
    """Whether an approval meets the tool's own rule."""
    if facts.approver != "user":
        return yes.approver == facts.approver
    if yes.approver not in ("user", "operator"):  # the rule has changed since it was asked
        return False
    # An operator who lets a call past an open one has not confirmed new arguments for the user.
    return not yes.for_repeat or any(doubt.is_same for doubt in facts.doubts)
