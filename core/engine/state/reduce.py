"""Applying a step's writes to the state, in a fixed order."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import chain
from typing import Any

from ...errors import InvalidUpdateError
from ...messages import REMOVE_ALL_MESSAGES, RemoveMessage, add_messages, merge_messages
from ...plan.schema import Reducer
from ...values import UNSTORED, Cell, isolate, same
from .frames import Frame
from .results import Write

_id = operator.attrgetter("id")


def reduce(frame: Frame, writers: Sequence[tuple[str, list[Write]]]) -> dict[str, Cell]:
    """Return the state after each writer's writes. The frame's own state is left as it is."""
    if len(writers) > 1:
        _check_conflicts(frame, writers)
        _check_stale_messages(frame, writers)
    cells = frame.cells.copy()
    keys = frame.plan.keys
    queued: dict[str, list[Cell]] = {}  # for each key, the writes that its reducer is to add
    for _, writes in writers:
        for key, cell, overwrite in writes:
            declared = keys.get(key)
            if overwrite or declared is None or declared.reducer is None:
                cells[key] = cell
                queued.pop(key, None)
            elif key in cells:
                queued.setdefault(key, []).append(cell)
            else:
                cells[key] = cell
    for key, parts in queued.items():
        try:
            cells[key] = _combine(frame, key, keys[key].reducer, cells[key], parts)  # type: ignore[arg-type]
        except Exception as error:
            error.add_note(f"In the reducer of {key!r}, after {[name for name, _ in writers][:8]}.")
            raise
    return cells


def _check_conflicts(frame: Frame, writers: Sequence[tuple[str, list[Write]]]) -> None:
    """Raise if two tasks write one key, and it has no reducer or one of them overwrites it."""
    first_writer: dict[str, int] = {}
    overwritten = {key for _, writes in writers for key, _, overwrite in writes if overwrite}
    for index, (name, writes) in enumerate(writers):
        for key, cell, _ in writes:
            first = first_writer.setdefault(key, index)
            if first == index:
                continue
            earlier_name = writers[first][0]
            if key in overwritten:
                raise InvalidUpdateError(
                    f"{_both_wrote(earlier_name, name, key)}, one with Overwrite. "
                    "Give that a step of its own."
                )
            if key not in frame.plan.keys or frame.plan.keys[key].reducer is None:
                kind = type(cell.value).__name__ if type(cell.value) in (int, float) else "list"
                raise InvalidUpdateError(
                    f"{_both_wrote(earlier_name, name, key)}. "
                    "Let only one write it, or give it a reducer, such as:\n"
                    f"    {key}: Annotated[{kind}, operator.add]"
                )


def _both_wrote(one: str, other: str, key: str) -> str:
    who = f"Two tasks of {other!r}" if one == other else f"{one!r} and {other!r}"
    return f"{who} both wrote {key!r} in one step"


def _check_stale_messages(frame: Frame, writers: Sequence[tuple[str, list[Write]]]) -> None:
    """Raise if a task writes a message back as it was, over a sibling's edit or removal of it."""
    for key, reducer in frame.plan.reducers.items():
        if reducer is not add_messages or key not in frame.cells:
            continue
        before = {message.id: message for message in frame.cells[key].value}
        changed_by: dict[str, str] = {}
        for name, writes in writers:
            written = [each for at, cell, _ in writes if at == key for each in cell.value]
            for message in written:
                editor = changed_by.get(message.id) or changed_by.get(REMOVE_ALL_MESSAGES)
                if editor and message == before.get(message.id):
                    raise InvalidUpdateError(
                        f"{name!r} wrote an old message back to {key!r}, which {editor!r} changed "
                        "or removed in the same step. Write only new messages, or return a "
                        "child's output itself."
                    )
            changed_by |= {each.id: name for each in written if each != before.get(each.id)}


def _combine(frame: Frame, key: str, reducer: Reducer, old: Cell, parts: list[Cell]) -> Cell:
    """Return a key's value after its reducer has added `parts` to `old`.

    A list that only grows is stored as a reference to its parts.
    """
    values = [part.value for part in parts]
    are_lists = type(old.value) is list and {list}.issuperset(map(type, values))
    added = list(chain.from_iterable(values)) if are_lists else []
    if are_lists and reducer is operator.add:
        return _append(frame, old, parts, old.value + added)
    if are_lists and reducer is add_messages and _all_new(old.value, added):
        return _append(frame, old, parts, old.value + added)
    if reducer is add_messages:
        new: Any = old.value
        for value in values:
            new = merge_messages(new, value)
    else:
        new = isolate(old.value)  # a reducer may change its arguments
        for value in values:
            new = reducer(new, isolate(value))
    if frame.pool is None:
        return Cell(new)
    if same(new, values[-1]):
        return parts[-1]
    if are_lists and same(new, old.value + added):
        return _append(frame, old, parts, new)
    return frame.keep(new, f"{key!r}, from its reducer", old)


def _all_new(old: list[Any], added: list[Any]) -> bool:
    """Return whether the added messages only append: none replaces or removes another."""
    ids = set(map(_id, added))
    return (
        len(ids) == len(added)
        and RemoveMessage not in map(type, added)
        and ids.isdisjoint(map(_id, old))
    )


def _append(frame: Frame, old: Cell, parts: list[Cell], value: list[Any]) -> Cell:
    """Return a cell for `value`, which is `old` followed by `parts`."""
    if not old.value and len(parts) == 1:
        return parts[0]
    if frame.pool is None:
        return Cell(value)
    pieces = parts if old.ref == UNSTORED else [old, *parts]
    return frame.pool.join(value, pieces, frame.codec)
