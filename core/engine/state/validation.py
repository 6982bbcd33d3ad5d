"""Validating a pydantic or dataclass state before it is committed."""

from __future__ import annotations

import operator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ...errors import UnstorableValueError
from ...plan.schema import Schema
from ...values import Cell, isolate, same
from .frames import Frame
from .preview import with_writes
from .results import Write


def validate_state(frame: Frame, cells: dict[str, Cell], writer: str) -> dict[str, Cell]:
    """Return `cells` with the defaults and changes that the state's class makes, or raise."""
    schema = frame.plan.state
    values = _written(frame, cells)
    try:
        changes = _changes(schema, values)
    except Exception as error:
        error.add_note(_note(frame, writer))
        raise
    for key in frame.plan.starts.keys() - values.keys():
        changes.pop(key, None)  # an input may yet give its first value
    if not changes:
        return cells
    return cells | _keep(frame, changes, cells)


def validate_input(frame: Frame, given: list[Write]) -> list[Write]:
    """Return the input as its own class leaves it, or raise."""
    schema = frame.plan.input
    last = {write[0]: write for write in given}  # writes that close the last run come first
    values = {key: write[1].value for key, write in last.items() if key in schema.keys}
    changes = _changes(schema, values)
    wanted = {key: changes[key] for key in changes if key in last or key not in frame.cells}
    cells = _keep(frame, wanted, frame.cells)
    writes = []
    for write in given:
        key, _, overwrite = write
        if key in cells and write is last[key]:
            writes.append((key, cells[key], overwrite))
        else:
            writes.append(write)
    return writes + [(key, cell, False) for key, cell in cells.items() if key not in last]


def validated_writes(child: Frame) -> list[Write]:
    """Return a child's writes with what its class has made of them, and of other keys since."""
    if child.plan.state.is_dict:
        return child.writes
    first = _first_cells(child)
    writes = child.writes
    for key, cell in child.cells.items():
        own = [write for write in writes if write[0] == key]
        if key in child.plan.reducers:
            valid = _validated_items(child, key, own, first.get(key))
        else:
            valid = _validated_value(key, cell, own, first.get(key))
        if valid:
            writes = [write for write in writes if write[0] != key] + valid
    return writes


def _first_cells(child: Frame) -> dict[str, Cell]:
    """Return the state as the child's input left it."""
    if child.entered is not None:
        return child.entered
    if child.pool is None or child.call is None:
        return {}
    entered = child.run.thread.view.checkpoints[2 * child.call.seq + 1]  # the one after the input
    refs = entered.refs.items()
    return child.plan.empty | {key: child.pool.cell(ref, child.codec) for key, ref in refs}


def _validated_value(key: str, final: Cell, own: list[Write], first: Cell | None) -> list[Write]:
    """Return the writes to a key with no reducer, if validation has changed what they left."""
    expected = own[-1][1] if own else first
    if expected is not None and same(expected.value, final.value):
        return []
    return [*own[:-1], (key, final, False)]


def _validated_items(child: Frame, key: str, own: list[Write], first: Cell | None) -> list[Write]:
    """Return one write of what was added to a list, if validation has changed those items."""
    final = child.cells[key].value
    before = first.value if first else []
    parts = [before, final, *(cell.value for _, cell, _ in own)]
    is_appended = child.plan.reducers[key] is operator.add and {list} == set(map(type, parts))
    if not (own and is_appended) or any(overwrite for _, _, overwrite in own):
        return []
    added = final[len(before) :]
    raw = [item for _, cell, _ in own for item in cell.value]
    if same(added, raw) or not same(final[: len(before)], before):
        return []
    return [(key, child.keep(added, repr(key)), False)]


def check_writes(frame: Frame, writer: str, writes: list[Write]) -> None:
    """Raise if the state's class would refuse these writes, before they are stored as a result.

    A stored result is not made again, so a bad one would fail each later attempt at its step. A
    step's only task is not stored before the step is.
    """
    if len(frame.tasks) == 1 or not writes:
        return
    schema = frame.plan.state
    before = {key: cell.value for key, cell in frame.cells.items()}
    keys = {key for key, _, _ in writes}
    after = with_writes(frame.plan, before, writes)
    present = keys.union(_written(frame, frame.cells))
    checked = present & after.keys() & schema.keys.keys()
    try:
        schema.validate({key: after[key] for key in checked})
    except Exception as error:
        if not frame.tasks or _is_own_fault(frame, error, keys):
            error.add_note(_note(frame, writer))
            raise


def _is_own_fault(frame: Frame, error: Exception, keys: set[str]) -> bool:
    """Return whether no sibling could mend `error`, as one might a sum or a pair of keys."""
    if not isinstance(error, ValidationError):
        return False
    for fault in error.errors():
        key = frame.plan.state.key_at(fault["loc"])
        is_in_item = len(fault["loc"]) > 1
        if key in keys and (is_in_item or key not in frame.plan.reducers):
            return True
    return False


def _note(frame: Frame, writer: str) -> str:
    return f"{frame.plan.state.cls.__name__} refused what {writer!r} wrote. It was not committed."


def _written(frame: Frame, cells: dict[str, Cell]) -> dict[str, Any]:
    """Return the values of the state's keys, less those that are empty for want of a write."""
    plan = frame.plan
    keys = [key for key in plan.state.keys if cells.get(key) is not plan.empty.get(key)]
    return {key: cells[key].value for key in keys if key in cells}


def _changes(schema: Schema, values: dict[str, Any]) -> dict[str, Any]:
    """Return what validating `values` makes or changes, as far as that can be kept.

    State is validated again whenever it is read. If that would change a value once more, the
    value is kept as it was written, and so each reader sees it changed exactly once.
    """
    valid = schema.validate(values)
    if valid is None:
        return {}
    made = {key: valid[key] for key in schema.factories if key not in values}
    made = {key: value for key, value in made.items() if not _is_empty(value)}
    before = schema.constants | values
    changed = {key: valid[key] for key in before if not same(before[key], valid[key])}
    if not changed:
        return made
    return made | _settled(schema, values | made, changed, valid)


def _settled(
    schema: Schema, values: dict[str, Any], changed: dict[str, Any], valid: dict[str, Any]
) -> dict[str, Any]:
    """Return those of the `changed` values that validating once more would leave as they are."""
    moving = _moving(schema, values | changed, valid)
    kept = {key: value for key, value in changed.items() if key not in moving}
    left_out = changed.keys() - kept.keys()
    if moving and not _moving(schema, values | kept, valid) <= left_out:
        return {}  # they hang together
    return kept


def _moving(schema: Schema, values: dict[str, Any], valid: dict[str, Any]) -> set[str]:
    """Return the keys that do not come out as `valid` when `values` are validated."""
    with suppress(Exception):
        again = schema.validate(values) or {}
        comparable = [key for key in values if same(valid[key], isolate(valid[key]))]
        return {key for key in comparable if not same(valid[key], again[key])}
    return set(values)


def _is_empty(value: Any) -> bool:
    return type(value) in (list, dict, set) and not value


def _keep(frame: Frame, changes: dict[str, Any], cells: dict[str, Cell]) -> dict[str, Cell]:
    """Store the changes. One that no store takes, such as a secret, is left to each reading."""
    kept = {}
    for key, value in changes.items():
        with suppress(UnstorableValueError):
            kept[key] = frame.keep(isolate(value), repr(key), cells.get(key))
    return kept
