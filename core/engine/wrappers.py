"""What crosses from a child to its parent, and how a wrapper's result avoids doubling it."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..errors import InvalidUpdateError
from ..graph.schema import Reducer, as_mapping, same_reducer
from ..messages import add_messages
from ..values import FROZEN, Cell, distinct, isolate, same, shared_prefix
from .overlap import ABSENT, at_call, beyond
from .results import Result, Write
from .writes import to_write

if TYPE_CHECKING:
    from .frame import Frame


class Jumped(BaseException):
    """Unwinds a wrapper whose child jumped. `result` becomes the wrapper's own."""

    def __init__(self, result: Result) -> None:
        self.result = result


def crossing(parent: Frame, name: str, child: Frame) -> list[Write]:
    """The child's writes to keys that both declare."""
    writes, ours, theirs = [], parent.plan.keys, child.plan.keys
    for write in child.writes:
        key = write[0]
        if key in child.plan.output.keys and (key in ours or key in parent.cells):
            if key in ours and ours[key].reducer and not theirs[key].reducer:
                write = to_write(parent, name, key, write[1].value, write[1])
            writes.append(write)
    return writes


class Returns:
    """The outputs that children have given one task.

    An output holds the whole of each key. Were a wrapper's `return child.invoke(state)` taken at
    its word, the parent's reducers would add what the parent already has. So where a task passes an
    output on unchanged, the child's writes stand in for it.
    """

    def __init__(self, parent: Frame) -> None:
        self.parent = parent
        self._outputs: list[tuple[Frame, dict[str, Any], dict[str, Any]]] = []
        self.streamed: set[Frame] = set()
        """The children whose output the task has also been given as a stream's last chunk."""

    def inherit(self, outer: Returns) -> None:
        """Know what the task knew before this branch of it began."""
        self._outputs, self.streamed = list(outer._outputs), set(outer.streamed)

    def output_of(self, child: Frame) -> dict[str, Any]:
        """What a reducer would add again is made a new object, to be known when it comes back."""
        output, keys = child.output(), self.parent.plan.keys
        for key, value in output.items():
            if key in keys and keys[key].reducer:
                output[key] = distinct(value)
                if type(value) is list and value and not _has_grown(child, key):
                    value[0] = distinct(value[0])
        self._outputs.append((child, dict(output), output))
        return output

    def gave(self, key: str, value: Any) -> bool:
        """Whether `value` is the very one that some output had under `key`."""
        return any(first.get(key, ABSENT) is value for _, first, _ in self._outputs)

    def adopt(self, output: Any, writes: Mapping[str, list[Any]]) -> None:
        """Know an output whose child is out of reach, from the writes that stand in for it."""
        parent, values = self.parent, as_mapping(output) or {}
        first = {key: values[key] for key in writes if key in values}
        child = type(parent)(parent.run, parent.plan)
        child.cells = {key: Cell(isolate(value)) for key, value in first.items()}
        child.writes = [to_write(parent, "a child", k, each) for k in first for each in writes[k]]
        self._outputs.append((child, first, output))

    def writes_for(self, update: Any, key: str, value: Any) -> list[Write] | None:
        """What to write in place of `update[key]`, or None if it did not come from a child."""
        parent, given = self.parent, as_mapping(update) or {}
        for index in reversed(range(len(self._outputs))):
            child, first, output = self._outputs[index]
            if key not in first:
                continue
            whole = update is output or first.keys() <= given.keys()
            final = child.cells[key].value
            if first[key] is value:
                summed = value is not final and self._reduces_alike(child, key)
                passed = same(value, final) and (whole or summed or type(value) in _CONTAINERS)
            else:
                passed = same(value, final) and self._is_copy(update, child, first, key)
            if key not in parent.plan.keys and key not in parent.cells:
                if passed:
                    return [] if whole else None
            elif passed:
                return self._trace(index, key)
        return self._extended(update, key, value) if type(value) is list else None

    def _is_copy(self, update: Any, child: Frame, output: dict[str, Any], key: str) -> bool:
        """Whether `update[key]` is from a rebuilt output. It may be equal by chance."""
        given = as_mapping(update) or {}
        keys = [each for each in output if each in given or each in self.parent.plan.keys]
        if not given.keys() >= set(keys):
            return False
        equal = [each for each in keys if same(given[each], child.cells[each].value)]
        rebuilt = any(
            type(output[each]) in _CONTAINERS
            and given[each] is not output[each]
            and _has_grown(child, each)
            for each in equal
        )
        # Validation makes each number anew, and so does a stream.
        proven = rebuilt or isinstance(update, BaseModel) or child in self.streamed
        return proven and (len(equal) == len(keys) or _has_grown(child, key))

    def _would_double(self, key: str, reducer: Reducer, value: list[Any]) -> bool:
        """A reducer that replaces or merges takes a whole list as it is meant."""
        if reducer in (operator.add, add_messages):
            return True
        before = self.parent.cells.get(key)
        return before is not None and not same(
            reducer(isolate(before.value), isolate(value)), value
        )

    def _reduces_alike(self, other: Frame, key: str) -> bool:
        ours, theirs = self.parent.plan.keys.get(key), other.plan.keys.get(key)
        return bool(ours and theirs and ours.reducer and same_reducer(ours.reducer, theirs.reducer))

    def _extended(self, update: Any, key: str, value: list[Any]) -> list[Write] | None:
        """A child's list with more at its end: the child's writes, and then the rest."""
        parent = self.parent
        if key not in parent.plan.keys or not (reducer := parent.plan.keys[key].reducer):
            return None
        for index in reversed(range(len(self._outputs))):
            child, first, _ = self._outputs[index]
            final = child.cells[key].value if key in first else None
            if (
                type(final) is list
                and shared_prefix(final, value) == len(final)
                and self._would_double(key, reducer, value)
                and (_has_grown(child, key) or self._is_made_from(index, update, key, value))
                and (writes := self._trace(index, key)) is not None
            ):
                rest = value[len(final) :]
                return [*writes, to_write(parent, "a wrapper", key, rest)] if rest else writes
        return None

    def _is_made_from(self, index: int, update: Any, key: str, value: list[Any]) -> bool:
        """A list that begins as the child's input did may well be the wrapper's own.

        Its first item tells, unless a copy, a stream or validation would have made that anew.
        """
        child, first, _ = self._outputs[index]
        given = first[key]
        if not 0 < len(given) < len(value):
            return given is value
        declared = self.parent.plan.keys[key]
        if given[0] is value[0] or declared.reducer is add_messages:
            return True
        if beyond(at_call(self.parent, child, key), given, declared.annotation) is given:
            return False  # none of it is the parent's, so all of it is new either way
        if type(value[0]) not in FROZEN or isinstance(update, BaseModel) or child in self.streamed:
            raise InvalidUpdateError(
                f"A node that ran {child.plan.name!r} wrote a list to {key!r} that begins with "
                "the items which that child was given. They may be copies, or new. Write only what "
                f"is new, or give the whole list as {{{key!r}: Overwrite(items)}}."
            )
        return False

    def writes_above(self, outer: Frame, update: Any, key: str, value: Any) -> list[Write] | None:
        """`writes_for` in a jump's update. The jumping graph's own writes cross by themselves."""
        return self.writes_for(update, key, value) if self._reduces_alike(outer, key) else None

    def on_jump(self, child: Frame) -> list[Write]:
        """A wrapper never returns from a jump, so the child's writes cross by themselves."""
        return self._chain(child, len(self._outputs), self.parent.plan.keys.keys())

    def _chain(self, child: Frame, index: int, keys: Iterable[str]) -> list[Write]:
        """A child's writes to `keys`, after those of earlier children whose output it was given."""
        ours, theirs, writes = self.parent.plan.keys, child.plan.keys, []
        alike = {
            k for k in keys if k in theirs and same_reducer(ours[k].reducer, theirs[k].reducer)
        }
        for key, given, _ in child.given:
            if key in alike and not same(self._shown(key), given.value):
                for earlier in reversed(range(index)):
                    source, first, _ = self._outputs[earlier]
                    if key in first and same(source.cells[key].value, given.value):
                        writes += self._chain(source, earlier, [key])
                        break
        alike.intersection_update(child.plan.output.keys)
        return writes + [write for write in child.writes if write[0] in alike]

    def _trace(self, index: int, key: str) -> list[Write] | None:
        parent, child = self.parent, self._outputs[index][0]
        declared, after = parent.plan.keys.get(key), child.cells[key]
        written = [write for write in child.writes if write[0] == key]
        if not declared or not declared.reducer:
            return [] if not written and same(self._shown(key), after.value) else None
        given = next((cell.value for name, cell, _ in child.given if name == key), ABSENT)
        if self._reduces_alike(child, key):
            return self._beyond_parent(child, index, key, given) + written
        return self._beyond_parent(child, 0, key, after.value) if given is not ABSENT else None

    def _shown(self, key: str) -> Any:
        """A key as the wrapper saw it, which for a class state may be the field's default."""
        parent, state = self.parent, self.parent.plan.state
        if key in parent.cells:
            return parent.cells[key].value
        if state.is_dict:
            return ABSENT
        return getattr(parent.read(state, parent.cells), key, ABSENT)

    def _beyond_parent(self, child: Frame, index: int, key: str, value: Any) -> list[Write]:
        """The part of a child's input that did not come from the parent's state."""
        parent, before = self.parent, at_call(self.parent, child, key)
        if value is ABSENT or same(before, value):
            return []
        for earlier in reversed(range(index)):
            cell = self._outputs[earlier][0].cells.get(key)
            if (
                cell
                and same(cell.value, value)
                and (writes := self._trace(earlier, key)) is not None
            ):
                return writes
        own = beyond(before, value, parent.plan.keys[key].annotation)
        return [] if own is ABSENT else [to_write(parent, "a wrapper", key, own)]


_CONTAINERS = (list, dict, set)


def _has_grown(child: Frame, key: str) -> bool:
    return any(name == key and cell.value for name, cell, _ in child.writes)
