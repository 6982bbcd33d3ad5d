"""The children that have returned to a task, and the outputs that they gave it."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...errors import UnstorableValueError
from ...lazy_copy import copy_of, unread
from ...output import Change, Meaning, Output, make_output, meaning_of
from ...plan.schema import same_reducer
from ..state.frames import Frame
from ..state.results import Write, value_of
from ..state.validation import validated_writes
from .doubling import ABSENT, Passage, Trace, after, begins_with, resembles, trace


@dataclass
class Finished:
    """A call of a child that has returned.

    Given a key of the caller and some of the child's, `traces` returns the traces of the latter.
    """

    traces: Callable[[str, Container[str]], list[Trace]]
    read: set[str] = field(default_factory=set)
    """The child's keys that the caller has looked at."""


class Returns:
    """What one task knows of the children that it has called."""

    def __init__(self, parent: Frame, seen: Mapping[str, Any] | None = None) -> None:
        self.parent = parent
        self._seen = seen if seen else {}
        self.calls: dict[str, Finished] = {}
        """The calls that have returned, by id."""
        self.outputs: list[Output] = []
        self.stored: dict[str, Write] = {}
        """Changes that the child has stored, by id, so that they are not stored again."""

    def output_of(
        self, child: Frame, given: Any = None, *, streamed: bool = False, jumped: bool = False
    ) -> Output:
        """Return the output of a child that was called with `given`.

        With `streamed`, the task has been shown all of the child's state. With `jumped`, no code
        can convert a value, so only the keys that both declare alike cross.
        """
        id = f"{child.where}@{child.step}"
        shown = child.output(copy=False)
        writes = validated_writes(child)
        written = frozenset(key for key, _, _ in writes if key in shown)
        crossing = {key for key in written if self.parent.takes(key)}
        unlike = {key for key in crossing if not are_alike(self.parent, child, key)}
        if jumped:
            crossing -= unlike
        earlier = meaning_of(given) if isinstance(given, Output) else None
        before = earlier.changes if earlier else []
        kept = [change for change in before if self.parent.takes(change.key)]
        call = Finished(partial(self._traces, child, kept))
        call.read.update(child.cells if streamed else unlike)
        meaning = Meaning(
            changes=kept + self._changes(child, id, writes, crossing),
            reducers=self.parent.plan.reducers,
            shown=shown,
            reads={id: call.read},
            written=written,
        )
        if earlier:
            meaning.written |= earlier.written
            meaning.builds_on = earlier.builds_on
        else:
            meaning.builds_on = self._built_on(child, written)
        output = make_output(unread(copy_of(dict(shown), child.cells)), meaning)
        self.calls[id] = call
        self.outputs.append(output)
        return output

    def _changes(self, child: Frame, id: str, writes: list[Write], keys: set[str]) -> list[Change]:
        """Return a child's writes to `keys`; with no reducer in common, the value they led to."""
        changes: dict[str, Change] = {}
        for index, write in enumerate(writes):
            key = write[0]
            if key not in keys:
                continue
            if _shares_reducer(self.parent, child, key):
                change = Change(f"{id}#{index}", key, value_of(write))
                self.stored[change.id] = write
            else:
                change = Change(f"{id}#{key}", key, self._final(child, key), plain=True)
                if key not in self.parent.plan.reducers and self._knows_classes_of(child):
                    self.stored[change.id] = (key, child.cells[key], False)
            changes[change.id] = change
        return list(changes.values())

    def _knows_classes_of(self, child: Frame) -> bool:
        return child.codec.types <= self.parent.codec.types

    def _final(self, child: Frame, key: str) -> Any:
        """Return a key's last value; as it was written, if only the child knows its new class."""
        value = child.cells[key].value
        written = [cell.value for name, cell, _ in child.writes if name == key]
        if self._knows_classes_of(child) or key in child.plan.reducers or not written:
            return value
        if written[-1] is value:
            return value
        try:
            self.parent.keep(value, repr(key))
        except UnstorableValueError:
            return written[-1]
        return value

    def _built_on(self, child: Frame, written: frozenset[str]) -> dict[str, str]:
        """Return the ids and keys of earlier writes whose outcome is in a child's plain input."""
        replaced = written - self.parent.plan.reducers.keys()
        given = {key: cell.value for key, cell, _ in child.given if key not in replaced}
        found: dict[str, list[Change]] = {}
        for earlier in map(meaning_of, list(self.outputs)):
            read = {key for keys in earlier.reads.values() for key in keys}
            for key in read & given.keys() & earlier.shown.keys():
                outcome = earlier.shown[key]
                if begins_with(given[key], outcome) and not begins_with(self.held(key), outcome):
                    found[key] = [change for change in earlier.changes if change.key == key]
        return {change.id: key for key, changes in found.items() for change in changes}

    def _traces(
        self, child: Frame, before: list[Change], key: str, sources: Container[str]
    ) -> list[Trace]:
        """Return the traces of the child's keys in `sources`, for writes to the caller's `key`.

        `before` are the changes that came with the child's input.
        """
        earlier = [change.value for change in before if change.key == key]
        given = {name: cell.value for name, cell, _ in child.given}
        traces = []
        for name, cell in child.cells.items():
            shared = name == key and _shares_reducer(self.parent, child, key)
            if name not in sources or not (shared or name in given):
                continue
            writes = [value_of(write) for write in child.writes if write[0] == name]
            reduced = writes if name in child.plan.reducers else None
            passage = Passage(
                key=name,
                given=given.get(name, ABSENT),
                final=cell.value,
                writes=reduced,
                shared=shared,
                earlier=earlier,
            )
            # A key with another reducer ends with all of its input in it, earlier writes too.
            held = self.held(key) if shared else self.held_after(key, earlier)
            if shared or resembles(passage.given, held):
                traces.append(self.trace(key, passage, held))
        return traces

    def trace(self, key: str, passage: Passage, held: Any) -> Trace:
        """Return the trace that `passage` leaves for writes to the caller's `key`."""
        parent = self.parent
        return trace(passage, parent.plan.reducers[key], held, alone=len(parent.tasks) < 2)

    def held(self, key: str) -> Any:
        """Return the caller's own value of `key`."""
        if key in self._seen:
            return self._seen[key]
        cell = self.parent.cells.get(key)
        return cell.value if cell else ABSENT

    def held_after(self, key: str, writes: list[Any]) -> Any:
        """Return the caller's value of a key that has a reducer, as these writes would leave it."""
        held = self.held(key)
        return after(self.parent.plan.reducers[key], held, writes) if writes else held


def are_alike(one: Frame, other: Frame, key: str) -> bool:
    """Return whether both have the same reducer for `key`, or neither has one."""
    return same_reducer(one.plan.reducers.get(key), other.plan.reducers.get(key))


def _shares_reducer(one: Frame, other: Frame, key: str) -> bool:
    return key in one.plan.reducers and are_alike(one, other, key)
