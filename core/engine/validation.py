"""Validating a pydantic or dataclass state before it is committed."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ..errors import UnstorableValueError
from ..graph.schema import Schema
from ..values import Cell, isolate, same
from .results import Write
from .streams import with_writes

if TYPE_CHECKING:
    from .frame import Frame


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
    return cells | _keep(frame, changes, cells) if changes else cells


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
        is_changed = key in cells and write is last[key]
        writes.append((key, cells[key], overwrite) if is_changed else write)
    return writes + [(key, cell, False) for key, cell in cells.items() if key not in last]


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
    try:
        schema.validate({key: after[key] for key in present & after.keys() & schema.keys.keys()})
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
    if changed and _is_settled(schema, values | made | changed, valid):
        return made | changed
    return made


def _is_settled(schema: Schema, values: dict[str, Any], valid: dict[str, Any]) -> bool:
    with suppress(Exception):
        again = schema.validate(values) or {}
        comparable = [key for key in values if same(valid[key], isolate(valid[key]))]
        return all(same(valid[key], again[key]) for key in comparable)
    return False


def _is_empty(value: Any) -> bool:
    return type(value) in (list, dict, set) and not value


def _keep(frame: Frame, changes: dict[str, Any], cells: dict[str, Cell]) -> dict[str, Cell]:
    """Store the changes. One that no store takes, such as a secret, is left to each reading."""
    kept = {}
    for key, value in changes.items():
        with suppress(UnstorableValueError):
            kept[key] = frame.keep(isolate(value), repr(key), cells.get(key))
    return kept
