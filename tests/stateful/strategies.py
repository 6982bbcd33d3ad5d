"""Random setups and steps. A conversation has few tools and arguments, so that calls repeat."""

from functools import cache
from typing import NamedTuple

from hypothesis import strategies as st

from .scripts import (
    CAN_TIME_OUT,
    FORMS,
    MEMBERS,
    Arguments,
    Call,
    Delegation,
    Fate,
    Form,
    Kind,
    Mishap,
    Reply,
    Script,
)

ARGUMENTS = (Arguments("a", 1), Arguments("a", 20), Arguments("b", 1))


class Setup(NamedTuple):
    form: Form
    is_async: bool
    scripts: tuple[Script, ...]
    """Messages take them in turn, and then again from the first."""


class Dice(NamedTuple):
    """The choices of one step. An operation uses those that it needs."""

    operation: int
    number: int
    coin: bool
    arguments: Arguments

    def pick_from(self, items):
        return sorted(items)[self.number % len(items)]


def _calls_of(kind: Kind, may_cancel: bool) -> list[Call]:
    """List a kind's calls, the likelier ones several times."""
    fates = [Fate.RETURNS] * 7 + [Fate.DECLINES] + [Fate.RAISES, Fate.LOSES_REPLY] * 2
    if kind in CAN_TIME_OUT:
        fates += [Fate.TIMES_OUT] * 4
    if may_cancel:
        fates += [Fate.OUTLASTS_CANCEL]
    return [Call(kind, given, fate) for given in (ARGUMENTS[0], *ARGUMENTS) for fate in fates]


def _mishaps(runs_alone: bool) -> list[tuple[int, Mishap] | None]:
    mishaps = [Mishap.OUTAGE]
    if runs_alone:
        mishaps += [Mishap.CANCEL, Mishap.LATE_RESULT, Mishap.LATE_RESULT]
    return [None] * 16 + [(number, mishap) for number in (0, 1, 2) for mishap in mishaps]


def _tuples(items, at_least: int, at_most: int):
    return st.lists(items, min_size=at_least, max_size=at_most).map(tuple)


@cache
def _scripts(form: Form, toolkit: tuple[Kind, ...]) -> st.SearchStrategy[Script]:
    # Where members run at once, how far one had come when the other met a cancel is a race.
    runs_alone = form.has_shared
    # One draw for a whole call: drawing is a good part of what a sequence costs.
    calls = st.sampled_from([call for kind in toolkit for call in _calls_of(kind, runs_alone)])
    mishaps = st.sampled_from(_mishaps(runs_alone))
    replies = st.builds(Reply, _tuples(calls, 1, 3), st.just(()))
    alone = st.builds(Script, _tuples(replies, 1, 2), mishaps)
    if not form.has_members:
        return alone

    if form.has_shared:
        delegations = _tuples(st.builds(Delegation, st.sampled_from(MEMBERS), alone), 1, 2)
    else:
        delegations = st.tuples(*(st.builds(Delegation, st.just(name), alone) for name in MEMBERS))
    delegating = st.builds(Reply, _tuples(calls, 0, 1), delegations)
    return st.builds(Script, st.tuples(delegating), mishaps)


@st.composite
def _setups(draw) -> Setup:
    form = draw(st.sampled_from(FORMS))
    toolkit = draw(_tuples(st.sampled_from(Kind), 1, 4))
    return Setup(form, draw(st.booleans()), draw(_tuples(_scripts(form, toolkit), 1, 4)))


setups = _setups()
dice = st.builds(
    Dice,
    st.sampled_from(range(120)),
    st.sampled_from(range(9)),
    st.booleans(),
    st.sampled_from(ARGUMENTS),
)
