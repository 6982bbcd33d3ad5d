"""From what a node returns, or a graph is given, to checked and stored writes and targets."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from ..control import END, UNSET, Command, Overwrite, Send, Writes
from ..data_masks import masked, masks
from ..encoding.codec import is_plain
from ..errors import InvalidInputError, InvalidUpdateError, UndeclaredDestinationError
from ..lazy_copy import unread
from ..output import Output
from ..plan.plan import Node
from ..plan.schema import are_pairs, as_mapping
from ..plan.whole_state import ROOT, by_key
from ..unported import refuse_langgraph
from ..values import FROZEN, UNSTORED, Cell, isolate, isolate_like, same
from .children.output_writes import Resolver
from .children.returns import Returns
from .children.whole_states import as_one_write, with_keys
from .state.frames import Frame
from .state.results import Result, Sent, Target, Write, merge_jumps
from .state.validation import check_writes, validated_writes

_SEQUENCES = (list, tuple)
_RESULTS = (Command, Send, dict)


def to_result(frame: Frame, name: str, returned: Any, children: Returns | None = None) -> Result:
    """Return what a node's return value writes, and where it goes.

    `children` are those that the node has called, whose outputs it may have returned.
    """
    resolver = Resolver(children, name) if children else None
    if type(returned) is dict:
        result = Result(to_writes(frame, name, returned, resolver))
    else:
        result = _from_items(frame, name, returned, resolver)
    if resolver:
        resolver.check_nothing_is_lost()
    if not frame.plan.state.is_dict:
        check_writes(frame, name, result.writes)
    return result


def _from_items(frame: Frame, name: str, returned: Any, resolver: Resolver | None) -> Result:
    """Return the result of anything but a plain dict: an update, a command, or a list of them."""
    result = Result()
    is_several = isinstance(returned, _SEQUENCES) and _holds_results(frame, returned)
    for item in returned if is_several else (returned,):
        if not isinstance(item, Command):
            if isinstance(item, Send):
                result.goto += to_targets(frame, name, item)
            else:
                result.writes += to_writes(frame, name, item, resolver)
        elif item.resume is not UNSET:
            raise InvalidUpdateError(
                f"Node {name!r} returned Command(resume=...), which is a run's input."
            )
        elif item.graph is None:
            result.writes += to_writes(frame, name, item.update, resolver)
            result.goto += to_targets(frame, name, item.goto)
        else:
            result.jump = merge_jumps(name, [result.jump, _to_jump(frame, name, item, resolver)])
    if result.goto:
        check_destinations(frame, frame.plan.nodes.get(name), result.goto, source=name)
    return result


def _holds_results(frame: Frame, items: Sequence[Any]) -> bool:
    """Return whether a list is several results, and not one update: pairs, or a whole state's."""
    if frame.plan.is_whole:
        return any(isinstance(item, Command | Send) for item in items)
    for item in items:  # noqa: SIM110 - the first item decides, sooner than a generator is made
        if isinstance(item, _RESULTS):
            return True
    return False


def _to_jump(frame: Frame, name: str, command: Command[Any], resolver: Resolver | None) -> Result:
    if command.graph != Command.PARENT:
        raise InvalidUpdateError(f"Node {name!r} gave graph={command.graph!r}. Use Command.PARENT.")
    if frame.caller is None:
        raise UndeclaredDestinationError(
            f"Node {name!r} returned Command(graph=Command.PARENT), but its graph has no parent. "
            "Run it as a node of another graph, or leave `graph` out."
        )
    if masks.get() and not frame.plan.is_native:  # the parent may be native
        command = masked(command)
    parent = frame.caller.frame
    jump = Result(to_writes(parent, name, command.update, resolver, bubbling=True))
    if managed := frame.plan.managed:
        jump.writes = [write for write in jump.writes if write[0] not in managed]
    jump.goto = to_targets(parent, name, command.goto)
    check_destinations(parent, frame.caller.task.node, jump.goto, jumping=True)
    return jump


def to_writes(
    frame: Frame,
    name: str,
    update: Any,
    resolver: Resolver | None = None,
    *,
    bubbling: bool = False,
) -> list[Write]:
    """Return an update as writes to `frame`. With `bubbling`, it comes with a child's jump."""
    if frame.plan.is_whole:
        if update is None:
            return []
        update = _to_whole(frame, update)
    elif resolver and isinstance(update, Output):
        return _from_output(frame, name, update, resolver, bubbling=bubbling)
    writes: list[Write] = []
    pairs = update.items() if type(update) is dict else _pairs(frame, name, update)
    for key, value in pairs:
        is_declared = key in frame.plan.keys or key in frame.cells
        if not is_declared and key in frame.plan.managed:
            continue  # a node that returns its whole state has these in it
        if resolver:
            resolver.check(frame, key, frame.plan.as_write(key, value))
        if not is_declared:
            key, value = _undeclared(frame, name, key, value, bubbling=bubbling)
            if resolver:
                resolver.check(frame, key, value)  # under the name that its alias stands for
        if type(value) is Writes:
            writes += [to_write(frame, name, key, each) for each in value.values]
        else:
            writes.append(to_write(frame, name, key, value))
    return writes


def _to_whole(frame: Frame, update: Any) -> dict[str, Any]:
    """Return an update to a state that is one value, under the key that holds that."""
    if isinstance(update, Output):
        return as_one_write(frame, update)
    return {ROOT: unread(update)} if frame.plan.state.has_keys else by_key(update)


def _from_output(
    frame: Frame, name: str, output: Output, resolver: Resolver, *, bubbling: bool
) -> list[Write]:
    """Return the writes that a child's output stands for, reusing those that the child stored."""
    writes: list[Write] = []
    for change in resolver.changes(frame, output):
        stored = resolver.returns.stored.get(change.id)
        if stored and frame.takes(change.key):
            writes.append(stored)
        else:
            writes += to_writes(frame, name, {change.key: change.value}, bubbling=bubbling)
    return writes


def _undeclared(
    frame: Frame, name: str, key: Any, value: Any, *, bubbling: bool
) -> tuple[str, Any]:
    """Return the key and value that a write to an undeclared key stands for, or raise."""
    state = frame.plan.state
    named = state.by_name({key: value})
    if len(named) == 1 and key not in named:
        return next(iter(named.items()))
    if bubbling and state.is_dict and isinstance(key, str):
        return key, value
    raise InvalidUpdateError(
        f"{name!r} wrote the key {key!r}, which {state.name} does not declare. "
        f"Correct the key, or add to that class:\n    {key}: {type(value).__name__}"
    )


def _written(frame: Frame, given: Any) -> Mapping[str, Any] | None:
    """Return the keys that `given` writes, or None if it has no keys.

    A pydantic model that leaves a key unset does not add that key's default to it again.
    """
    if type(given) is not dict:
        refuse_langgraph(given, "An input or an update is")
    mapping = as_mapping(unread(given))
    if not mapping or not isinstance(given, BaseModel):
        return mapping
    unset = mapping.keys() - given.model_fields_set
    left_out = {key for key in unset if _is_default(frame, key, mapping[key])}
    return {key: value for key, value in mapping.items() if key not in left_out}


def _is_default(frame: Frame, key: str, value: Any) -> bool:
    """Return whether an unset field still has its default, and was not changed in place.

    A default that varies, such as an id or a time, counts as a write if the key has no value yet.
    """
    plan = frame.plan
    has_value = frame.cells.get(key) is not plan.empty.get(key)
    make = plan.starts.get(key)
    if make:
        default = make()
        if same(value, default):
            return True
        return has_value and not same(default, make())
    if plan.state.is_dict or key not in plan.state.factories:
        return False
    return has_value and type(value) in FROZEN


def with_defaults(frame: Frame, cells: dict[str, Cell]) -> dict[str, Cell]:
    """Return the state with the default of each reducer's key that nothing has ever written."""
    for key, make in frame.plan.starts.items():
        if cells.get(key) is frame.plan.empty.get(key):
            _, cell, _ = to_write(frame, "its default", key, make())
            cells = cells | {key: cell}
    return cells


def _pairs(frame: Frame, name: str, update: Any) -> list[tuple[str, Any]]:
    if update is None:
        return []
    if isinstance(update, Output):
        return list(update.writes.items())
    mapping = _written(frame, update)
    if mapping is not None:
        return list(mapping.items())
    if are_pairs(update):
        return list(update)
    for item in update if isinstance(update, _SEQUENCES) else ():
        refuse_langgraph(item, f"{name!r} gave")
    raise InvalidUpdateError(
        f"{name!r} gave a {type(update).__name__}. Give a dict of writes, a Command, or None."
    )


def to_write(frame: Frame, name: str, key: str, value: Any, like: Cell | None = None) -> Write:
    """Return one write by `name`, with a copy of `value` that is stored if there is a store.

    It may be stored as a change to `like`, which by default is the key's present value.
    """
    if masks.get() and not frame.plan.is_native:  # a native node masks what it takes in
        value = masked({key: value}).popitem()[1]  # a key's name may say what its value is
    what = f"{key!r}, from {name!r}" if frame.pool else ""
    reducer = frame.plan.reducers.get(key)
    if like is None and reducer is not operator.add:
        like = frame.cells.get(key)
    if type(value) in FROZEN and (reducer is None or reducer is operator.add):
        # There is nothing in it to read or to copy.
        if like and like.value is value and like.ref != UNSTORED:
            return key, like, False
        return key, frame.keep(value, what, like), False
    overwrite = False
    if type(value) is not list:
        value, overwrite = _without_overwrite(frame, name, key, value)
    family = frame.plan.families.get(key)
    if family is None:
        return key, _copy(frame, value, what, like), overwrite
    try:
        messages = family.with_ids(value)
    except InvalidInputError as error:
        raise InvalidUpdateError(f"{name!r} wrote a bad message to {key!r}. {error}") from None
    if len(messages) < 2:  # it has nothing to gain from the conversation that it is added to
        like = None
    if not FROZEN.issuperset(map(type, messages)):
        messages = isolate_like(messages, like.value if like else None)
    return key, frame.keep(messages, what, like), overwrite


def _without_overwrite(frame: Frame, name: str, key: str, value: Any) -> tuple[Any, bool]:
    """Return the value of a write, and whether it came as an `Overwrite` in either form."""
    if type(value) is dict:
        value = frame.plan.as_write(key, value)
    if type(value) is Overwrite:
        return value.value, True
    if type(value).__name__ == "Overwrite":
        refuse_langgraph(value, f"{name!r} wrote")
    return value, False


def _copy(frame: Frame, value: Any, what: str, like: Cell | None) -> Cell:
    """Return a cell with a copy of `value`, or `like` if it holds this very object."""
    if like and like.value is value and like.ref != UNSTORED:
        return like
    return frame.keep(isolate(value), what, like)


def crossing(parent: Frame, name: str, child: Frame) -> list[Write]:
    """Return the writes of a child in the shared form, to the keys that both declare.

    A plain key that a `Send` may have given the child builds on itself. So a reducer that only
    the parent has gets the child's last write to it alone.
    """
    if child.plan.is_whole:
        child = with_keys(parent, child)
    elif parent.plan.is_whole and child.writes:
        return to_writes(parent, name, Returns(parent).output_of(child))
    writes = []
    last: dict[str, Cell] = {}
    for write in validated_writes(child):
        key, cell, _ = write
        if key not in child.plan.output.keys or not parent.takes(key):
            continue
        if key not in parent.plan.reducers or key in child.plan.reducers:
            writes.append(write)
        elif name in parent.plan.sent_only:
            last[key] = cell
        else:
            writes.append(to_write(parent, name, key, cell.value, cell))
    for key, cell in last.items():
        writes.append(to_write(parent, name, key, cell.value, cell))
    return writes


def to_input(frame: Frame, given: Any, like: Mapping[str, Cell]) -> list[Write]:
    """Return a graph's input as writes. A value in `like` is stored as a reference to it."""
    mapping = {ROOT: unread(given)} if frame.plan.is_whole else _written(frame, given)
    if mapping is None:
        raise InvalidInputError(
            f"A graph's input is a dict of its keys {list(frame.plan.input.keys)}, "
            f"not a {type(given).__name__}."
        )
    mapping = frame.plan.input.by_name(mapping)
    keys = [key for key in mapping if key in frame.plan.input.keys]
    return [to_write(frame, "the input", key, mapping[key], like.get(key)) for key in keys]


def to_targets(
    frame: Frame, name: str, goto: Any, state: Mapping[str, Cell] | None = None
) -> list[Target]:
    """Return where a `goto` or a router's answer leads.

    A `Send`'s values are stored by reference to `state`, which by default is the frame's.
    """
    if type(goto) is str:
        return [goto]
    cells = state if state else frame.cells
    items = goto if isinstance(goto, (list, tuple, set)) else [goto]
    targets: list[Target] = []
    for item in items:
        if isinstance(item, Send):
            targets.append(Sent(item.node, _keep_argument(frame, item, cells)))
        elif isinstance(item, str):
            targets.append(str.__str__(item))  # the text of an enum, not its name
        else:
            refuse_langgraph(item, f"{name!r} chose")
            raise UndeclaredDestinationError(
                f"{name!r} chose {item!r} as where to go. Give a node's name, END or a Send."
            )
    return targets


def _keep_argument(frame: Frame, send: Send, state: Mapping[str, Cell]) -> Cell | dict[str, Cell]:
    what = f"the Send to {send.node!r}"
    arg = unread(send.arg)
    if masks.get() and not frame.plan.is_native:
        arg = masked(arg)
    if type(arg) is dict and is_plain(arg):
        return {key: _copy(frame, value, what, state.get(key)) for key, value in arg.items()}
    return _copy(frame, arg, what, None)


def check_destinations(
    frame: Frame,
    node: Node | None,
    targets: list[Target],
    *,
    jumping: bool = False,
    source: str = "",
) -> None:
    """Raise unless each target is a node of the frame's graph that `node` may go to.

    A jump must be declared on the parent's node; a `goto`, if its node declares any destinations.
    Where there is no `node`, `source` says who chose the targets.
    """
    declared = (node.destinations if node else None) or {}
    if node:
        source = node.name
    for target in targets:
        name = target if isinstance(target, str) else target.node
        if name not in frame.plan.nodes and (name != END or isinstance(target, Sent)):
            raise UndeclaredDestinationError(
                f"{source!r} went to {name!r}, which is not a node. The nodes are "
                f"{list(frame.plan.nodes)}. Correct the name, or add: "
                f"builder.add_node({name!r}, ...)"
            )
        if node and (jumping or declared) and name not in declared:
            raise _not_declared(frame, node, name, targets, jumping=jumping)


def _not_declared(
    frame: Frame, node: Node, name: str, targets: list[Target], *, jumping: bool
) -> UndeclaredDestinationError:
    """Return the error for an undeclared target, with the line that allows all of `targets`."""
    chosen = [target if isinstance(target, str) else target.node for target in targets]
    # An annotation may name the parent's nodes, which `destinations=` would refuse.
    known = [each for each in (*(node.destinations or ()), *chosen) if each in frame.plan.nodes]
    if END in (*(node.destinations or ()), *chosen):
        known.append(END)
    where = "Where the parent graph adds that node" if jumping else "To allow that"
    return UndeclaredDestinationError(
        f"{node.name!r} went to {name!r}, which it does not declare. {where}, write:\n"
        f"    builder.add_node({node.handles or node.name!r}, ..., "
        f"destinations={tuple(dict.fromkeys(known))!r})"
    )
