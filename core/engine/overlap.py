"""Telling what a wrapper gave its child of its own from what it took out of the parent's state."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from ..journal.classes import adapter
from ..values import same, shared_prefix

if TYPE_CHECKING:
    from .frame import Frame

ABSENT: Any = object()


def at_call(parent: Frame, child: Frame, key: str) -> Any:
    """The parent's value when the child was called. An edit may have changed it since."""
    checkpoint, cell = parent.checkpoint, parent.cells.get(key)
    while checkpoint and checkpoint.parent and checkpoint.seq > child.seq:
        checkpoint = checkpoint.parent
    if checkpoint and checkpoint is not parent.checkpoint and parent.pool:
        ref = checkpoint.refs.get(key)
        cell = parent.plan.empty.get(key) if ref is None else parent.pool.cell(ref, parent.codec)
    return cell.value if cell else ABSENT


def beyond(before: Any, value: Any, annotation: Any) -> Any:
    """`value` less the parent's part: all of `before`, or the end of that list. ABSENT if empty.

    A node may have been shown `before` validated, and may have dumped it, so both forms count.
    """
    if before is ABSENT:
        return value
    for old, new in _forms(before, value, annotation):
        if same(old, new):
            return ABSENT
        lists = type(old) is type(new) is type(value) is list and len(new) == len(value)
        if lists and (count := _tail_at_start(old, new)):
            return value[count:] or ABSENT
    return value


def _forms(before: Any, value: Any, annotation: Any) -> Iterator[tuple[Any, Any]]:
    yield before, value
    yield _as_data(annotation, before), _as_data(annotation, value)


def _as_data(annotation: Any, value: Any) -> Any:
    with suppress(Exception):
        value = adapter(annotation).validate_python(value, by_name=True)
    with suppress(Exception):
        return to_jsonable_python(value, by_alias=False)
    return value


def _tail_at_start(old: list[Any], new: list[Any]) -> int:
    """The length of the longest end of `old` with which `new` begins."""
    for count in range(min(len(old), len(new)), 0, -1):
        ends_fit = same(old[-count], new[0]) and same(old[-1], new[count - 1])
        if ends_fit and shared_prefix(old[-count:], new) == count:
            return count
    return 0
