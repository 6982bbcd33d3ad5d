"""Masks: what hides sensitive data in the values that users' code hands to a run.

A value is masked where it enters, before it is stored or read. So the first run and a resumed one
see the same value, and all that is made from it is clean too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

MASKS_TAG = "masks"
"""The tag of a graph that has masks. They are in force in its calls, and in all that those call."""

ANY_MARK = r"\[\w+(?: ending \w{4})?\]"
"""The form of a mark, for a reader that does not know which masks a thread's team has."""


class Mask:
    """Something that hides parts of values."""

    def mask(self, value: T) -> T:
        """Return a value with its sensitive parts replaced, or the same object if it has none."""
        raise NotImplementedError

    def has_bare_mark(self, value: object) -> bool:
        """Return whether a mark stands in a value for a number or an address, and not in prose."""
        raise NotImplementedError


masks: ContextVar[tuple[Mask, ...]] = ContextVar("handoffgraph_masks", default=())
"""The masks in force here. A common path asks for them before it calls `masked`."""


def masked(value: T) -> T:
    """Return a value as the masks in force leave it."""
    for each in masks.get():
        value = each.mask(value)
    return value


def with_bare_marks(arguments: Mapping[str, object]) -> list[str]:
    """Return the names of the arguments that are of no use to a tool, since they are marks."""
    return [
        name
        for name, value in arguments.items()
        if any(each.has_bare_mark(value) for each in masks.get())
    ]


@contextmanager
def masking(added: Iterable[Mask]) -> Iterator[None]:
    """Meanwhile, have these masks in force too."""
    token = masks.set(tuple(dict.fromkeys([*masks.get(), *added])))
    try:
        yield
    finally:
        masks.reset(token)
