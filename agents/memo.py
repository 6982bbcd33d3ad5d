"""What an agent keeps from one model call to the next, so that old messages cost it nothing.

A memo lives as long as its thread's view does, in this process. It is never taken on trust: each
use first compares the lists that it was made from with today's. That is done by `list.__eq__`,
which passes over the very same objects without running any Python code.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..core import AnyMessage, TaskRuntime, cached_property
from .models.common.conversation import Kept


class Expansion(NamedTuple):
    """The messages that a transcript's `items` stand for, given the `public` conversation."""

    items: list[Any]
    public: list[AnyMessage]
    messages: list[AnyMessage]
    read: int
    """How many public messages its marks cover."""


NO_EXPANSION = Expansion([], [], [], 0)


class Sizes(NamedTuple):
    """A transcript's `messages` from index `start` on, and the `tokens` of each."""

    start: int
    messages: list[AnyMessage]
    tokens: list[int]


class Memo:
    """One agent's memo in one thread. Its parts are replaced whole, since tasks may share it."""

    expansion = NO_EXPANSION
    """Its stored transcript, as of its last model call."""
    sizes = Sizes(0, [], [])
    """Its messages, as of when they were last measured."""
    changed: dict[AnyMessage, int] = {}
    """The numbers under which the messages that its guardrail last put in a request are stored."""

    @cached_property
    def kept(self) -> Kept:
        """What its models' adapters keep."""
        return Kept()


def memo_of(runtime: TaskRuntime, agent: str, in_chat: bool) -> Memo:
    """Return an agent's memo for the thread that is running."""
    derived = runtime.thread.view.derived
    key = ("memo", agent, in_chat)
    memo: Memo | None = derived.get(key)
    if memo is None:
        memo = Memo()
        derived[key] = memo
    return memo


def extends(longer: list[Any], start: list[Any]) -> bool:
    """Return whether a list begins with all the items of `start`."""
    return longer is start or longer[: len(start)] == start


def common_length(one: Sequence[Any], other: Sequence[Any], at: int = 0, other_at: int = 0) -> int:
    """Return how many items are equal in two lists, from these two places on.

    It compares slices that grow while they match, and so takes few steps however long the lists.
    """
    length = 0
    size = 1
    while size:
        part = one[at + length : at + length + size]
        if len(part) == size and part == other[other_at + length : other_at + length + size]:
            length += size
            size *= 2
        else:
            size //= 2
    return length
