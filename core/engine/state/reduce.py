"""Applying a step's writes to the state, in a fixed order."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import count
from typing import Any

from ...errors import InvalidUpdateError
from ...families import REMOVAL, REMOVE_ALL_MESSAGES, is_message, merge_messages
from ...plan.schema import Reducer
from ...plan.whole_state import ROOT
from ...values import FROZEN, UNSTORED, Cell, isolate, same
from .frames import Frame
from .results import Write

_id = operator.attrgetter("id")


class _Conversation(Cell):
    """A list of messages that has grown by appending, so that the next append need not scan it.

    Attributes:
        places: The place of each id. Lists that grew from one another share this dict, so it may
            name messages that this one lacks, and never gives another place for one that it has.
    """

    __slots__ = ("places",)

    def __init__(self, cell: Cell, places: dict[str, int]) -> None:
        super().__init__(cell.value, cell.ref)
        self.spares = cell.spares
        self.places = places


def reduce(frame: Frame, writers: Sequence[tuple[str, list[Write]]]) -> dict[str, Cell]:
    """Return the state after each writer's writes. The frame's own state is left as it is."""
    if len(writers) > 1:
        _check_conflicts(frame, writers)
        _check_stale_messages(frame, writers)
    cells = frame.cells.copy()
    reducers = frame.plan.reducers
    queued: dict[str, list[Cell]] = {}  # for each key, the writes that its reducer is to add
    for _, writes in writers:
        for key, cell, overwrite in writes:
            if overwrite or key not in reducers or key not in cells:
                cells[key] = cell
                queued.pop(key, None)
            else:
                queued.setdefault(key, []).append(cell)
    for key, parts in queued.items():
        try:
            cells[key] = _combine(frame, key, reducers[key], cells[key], parts)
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
            if key == ROOT and key not in frame.plan.reducers:
                raise InvalidUpdateError(
                    f"{_both_wrote(earlier_name, name, key)}. Declare its keys in a TypedDict, or "
                    "give it a reducer, such as StateGraph(Annotated[dict, operator.or_])."
                )
            if key in overwritten:
                raise InvalidUpdateError(
                    f"{_both_wrote(earlier_name, name, key)}, one with Overwrite. "
                    "Give that a step of its own."
                )
            if key not in frame.plan.keys or frame.plan.keys[key].reducer is None:
                kind = type(cell.value).__name__ if type(cell.value) in (int, float) else "list"
                raise InvalidUpdateError(
                    f"{_both_wrote(earlier_name, name, key)}. "
                    "A resume keeps both writes. So let only one write it and start anew, or "
                    "give it a reducer and resume, such as:\n"
                    f"    {key}: Annotated[{kind}, operator.add]"
                )


def _both_wrote(one: str, other: str, key: str) -> str:
    who = f"Two tasks of {other!r}" if one == other else f"{one!r} and {other!r}"
    what = "the whole state" if key == ROOT else repr(key)
    return f"{who} both wrote {what} in one step"


def _check_stale_messages(frame: Frame, writers: Sequence[tuple[str, list[Write]]]) -> None:
    """Raise if a task writes a message back as it was, over a sibling's edit or removal of it."""
    for key in frame.plan.families:
        if key not in frame.cells:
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
    added = _added(old, parts)
    if added is not None and reducer is operator.add:
        return _append(frame, old, parts, old.value + added)
    is_conversation = key in frame.plan.families
    if added is not None and is_conversation:
        places = _places_with(old, added)
        if places is not None:
            cell = _append(frame, old, parts, old.value + added)
            return _Conversation(cell, places)
    values = [part.value for part in parts]
    if is_conversation:
        new: Any = old.value
        for value in values:
            new = merge_messages(new, value)
    else:
        # A reducer may change its arguments.
        new = old.value if type(old.value) in FROZEN else isolate(old.value)
        for value in values:
            new = reducer(new, value if type(value) in FROZEN else isolate(value))
    if frame.pool is None:
        return Cell(new)
    if same(new, values[-1]):
        return parts[-1]
    if added is not None and same(new, old.value + added):
        return _append(frame, old, parts, new)
    return frame.keep(new, f"{key!r}, from its reducer", old)


def _added(old: Cell, parts: list[Cell]) -> list[Any] | None:
    """Return the items of `parts` end to end, or None unless they and `old` are all lists."""
    if type(old.value) is not list:
        return None
    added: list[Any] = []
    for part in parts:
        if type(part.value) is not list:
            return None
        added += part.value
    return added


def _places_with(old: Cell, added: list[Any]) -> dict[str, int] | None:
    """Return the `places` after `added`, or None if one of them may replace or remove another."""
    messages = old.value
    if isinstance(old, _Conversation):
        places = old.places
    else:
        places = dict(zip(map(_id, messages), count(), strict=False))
    for place, message in enumerate(added, len(messages)):
        if message.type == REMOVAL or places.setdefault(message.id, place) != place:
            return None
    return places


def grown_from(cell: Cell, earlier: Cell | None) -> Cell:
    """Return a newly decoded cell, with the `places` of an earlier one if it only adds to that."""
    if not isinstance(earlier, _Conversation) or type(cell.value) is not list:
        return cell
    length = len(earlier.value)
    if cell.value[:length] != earlier.value:
        return cell
    added = cell.value[length:]
    if not all(map(is_message, added)):
        return cell
    places = _places_with(earlier, added)
    cell.spares = earlier.spares
    return cell if places is None else _Conversation(cell, places)


def _append(frame: Frame, old: Cell, parts: list[Cell], value: list[Any]) -> Cell:
    """Return a cell for `value`, which is `old` followed by `parts`."""
    if not old.value and len(parts) == 1:
        return parts[0]
    cell = Cell(value)
    cell.spares = old.spares
    if frame.pool:
        if old.ref == UNSTORED:
            old, *parts = parts
        cell.ref = frame.pool.join(old, parts, frame.codec)
    return cell
