"""Editing a thread's state: from outside its runs, or with the `Command` that begins one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...control import START, Command
from ...errors import InvalidUpdateError
from ...journal.chain import actor_name
from ...journal.checkpoints import Checkpoint, TaskLog
from ...journal.view import View
from ...values import Cell
from ..routing import route, schedule
from ..state.frames import Frame
from ..state.reduce import reduce
from ..state.restore import restore, restore_state
from ..state.results import Next, Result, Write, pack_target, pack_writes
from ..state.validation import validate_state
from ..unfinished import dropped_writes, writes_before
from ..writes import to_result, with_defaults
from .forks import branch, fork_path


class StateUpdate(NamedTuple):
    """One edit for `bulk_update_state`.

    Attributes:
        values: The update, as for `update_state`.
        as_node: The node that counts as its writer.
        task_id: Not supported. Leave it out.
    """

    values: Any
    as_node: str | None = None
    task_id: str | None = None


class _Edit(NamedTuple):
    """What an edit comes to."""

    done: list[tuple[str, Result]]
    """The results that it applies, each with its writer. Its own come last."""
    cells: dict[str, Cell]
    following: Next
    kept: list[TaskLog]
    """The tasks that keep their ids, if they are among those that follow."""


async def update_state(
    frame: Frame,
    target: Checkpoint | None,
    updates: list[StateUpdate],
    *,
    actor: str | None,
    repeat_effects: bool,
    in_place: bool,
) -> Checkpoint:
    """Write as the nodes of one step would, go where they lead, and return the new checkpoint.

    Args:
        frame: A new frame of the graph that `target` belongs to.
        target: The checkpoint to edit, or None if the thread has none.
        updates: What nodes might return, each with the node that it stands for. A single one may
            name none. Then tasks that have begun go on, and if there are none, it stands for the
            node that ran last.
        actor: Who makes the edit.
        repeat_effects: Whether the edit may lead to a call running again that took effect.
        in_place: Whether the thread stands at `target`. If not, the edit is a fork.
    """
    thread = frame.run.thread
    who = actor_name(actor)
    as_node = updates[0].as_node
    if target:
        target = _without_refused_update(frame, target) if in_place else target
        restore(frame, target, with_tasks=in_place and as_node is None)
    # Tasks that have begun keep their ids, so pauses stay open and finished calls stay finished.
    has_begun = in_place and target is not None and any(map(_has_begun, target.tasks))
    # Nor are cancelled tasks made anew, to run again what they had finished.
    keeps_tasks = as_node is None and (has_begun or _was_cancelled(target))

    given = []
    for update in updates:
        node = "" if keeps_tasks else _node_of_edit(frame, target, update.as_node)
        given.append((node, to_result(frame, node or "update_state", update.values)))
    if in_place:
        await _close_cancelled(frame, given)
    if target and keeps_tasks:
        edit = _edit_keeping_tasks(frame, target, given[0][1])
    elif target and has_begun:
        edit = await _edit_begun_step(frame, target, given, repeat_effects=repeat_effects)
    else:
        edit = await _edit_as_node(frame, target, given)

    cells = edit.cells
    if edit.following.targets:  # or else the next input may yet give a first value
        cells = with_defaults(frame, cells)
    content: dict[str, Any] = {}
    if target and not in_place:
        content = branch(thread, target, repeat_effects=repeat_effects)
        frame.where = fork_path(thread.view, target, content)
    content["writes"] = pack_writes(_writes_of(edit.done))
    if has_begun:
        content["next"] = _pack_next(edit.following, edit.kept)
    writers = list(dict.fromkeys(name for name, _ in edit.done))
    if len(writers) > 1:
        content["nodes"] = writers
    names = ",".join(dict.fromkeys(name for name, _ in given))
    _append_edit(frame, names, cells, edit.following, content, who)
    assert frame.checkpoint
    return frame.checkpoint


async def apply_command(frame: Frame, command: Command[Any], checked: Sequence[str] = ()) -> None:
    """Apply a run's input `Command(update=..., goto=...)`. The tasks that wait go on waiting.

    `checked` has the ids of the pauses whose nodes may yet refuse the command's answers.
    """
    result = to_result(frame, "the input", Command(update=command.update, goto=command.goto))
    await _close_cancelled(frame, [("the input", result)])
    cells = with_defaults(frame, reduce(frame, [("the input", result.writes)]))
    content = {"answers": list(checked)} if checked else {}
    _edit_beside_tasks(frame, cells, result, content, command.actor or "")


def take_back_update(frame: Frame) -> bool:
    """Undo the update at which a frame stands, if an answer that came with it has been refused.

    Only a node can check its answer, and it runs with the update in place. A command is sent
    again as a whole, so an update that outlived the refusal would be written twice.
    """
    edit = frame.checkpoint
    if edit is None or edit.parent is None or not _was_refused(frame.run.thread.view, edit):
        return False
    before = Frame(frame.run, frame.plan)
    restore_state(before, edit.parent)
    _edit_beside_tasks(frame, before.cells, Result([]), {"takes_back": edit.seq}, "")
    return True


def _without_refused_update(frame: Frame, head: Checkpoint) -> Checkpoint:
    """Take back an update that a crash has left in place, and return where the thread stands."""
    if not _was_refused(frame.run.thread.view, head):
        return head
    undoing = Frame(frame.run, frame.plan)
    restore(undoing, head)
    take_back_update(undoing)
    assert undoing.checkpoint
    return undoing.checkpoint


def has_built_on_refused_update(frame: Frame) -> bool:
    """Return whether the update of a refused answer stands, since a later edit builds on it."""
    edit = frame.checkpoint
    while edit and edit.source == "update" and "takes_back" not in edit.content:
        if _was_refused(frame.run.thread.view, edit):
            return True
        edit = edit.parent
    return False


def _was_refused(view: View, edit: Checkpoint) -> bool:
    """Return whether this is the update of a command that has come to nothing but a refusal.

    Once a run has ended in a pause, its caller counts on the update. So that stays, even if other
    code refuses the same answer later.
    """
    if edit.source != "update":
        return False
    waiting = view.waiting()
    pauses = [waiting[id] for id in edit.content.get("answers", ()) if id in waiting]
    refusals = [pause.seq for pause in pauses if pause.seq > edit.seq]
    if not refusals:
        return False
    ends = view.records.latest("end", after=edit.seq, before=min(refusals))
    return not any(end.name == "paused" for end in ends)


def _edit_beside_tasks(
    frame: Frame, cells: dict[str, Cell], result: Result, content: dict[str, Any], actor: str
) -> None:
    """Go to the state in `cells`, and add the targets of `result` to the tasks that wait."""
    waiting = frame.tasks
    targets = [task.target for task in waiting] + result.goto
    following = schedule(frame, targets, frame.joins)
    following = following._replace(deferred=following.deferred + frame.deferred)
    if frame.pool:
        content["writes"] = pack_writes(result.writes)
        content["next"] = _pack_next(following, [task.log for task in waiting if task.log])
    _append_edit(frame, "", cells, following, content, actor)
    by_id = {task.id: task for task in waiting}
    frame.tasks = [by_id.get(task.id, task) for task in frame.tasks]


# The three kinds of edit


def _edit_keeping_tasks(frame: Frame, target: Checkpoint, result: Result) -> _Edit:
    """Change the state, and leave what runs next as it is."""
    cells = reduce(frame, [("", result.writes)])
    following = Next([task.target for task in frame.tasks], frame.joins, frame.deferred)
    return _Edit([("", result)], cells, following, kept=list(target.tasks))


async def _edit_as_node(
    frame: Frame, target: Checkpoint | None, done: list[tuple[str, Result]]
) -> _Edit:
    """Apply results as a step would, and route on from their nodes."""
    cells = _reduce_all(frame, done)
    following = await _reroute(frame, target, done, with_defaults(frame, cells))
    return _Edit(done, cells, following, kept=[])


async def _edit_begun_step(
    frame: Frame, target: Checkpoint, given: list[tuple[str, Result]], *, repeat_effects: bool
) -> _Edit:
    """Edit as nodes in the middle of a step, and close the tasks that do not go on."""
    done = list(given)
    nodes = {node for node, _ in given}
    first = given[0][1]  # the writes that close tasks go before its own
    left = list(target.tasks)
    if any(log.node in nodes for log in left):
        # The edit finishes that node's task, and so its finished siblings' results count too.
        restore(frame, target)
        done[:0] = [(task.node.name, task.result) for task in frame.tasks if task.result]
        unfinished = [log for log in left if log.result is None]
        replaced = [log for log in unfinished if log.node in nodes]
        first.writes[:0] = await dropped_writes(frame, replaced, _writes_of(given))
        left = [log for log in unfinished if log.node not in nodes]
    edit = await _edit_as_node(frame, target, done)

    # A finished task that is due again keeps its result, if running anew would repeat an effect.
    kept = [log for log in left if log.result is None or (log.acted and not repeat_effects)]
    next_tasks = _pack_next(edit.following, kept)
    dropped = [log for log in left if {"keep": log.id} not in next_tasks]
    closing = await dropped_writes(frame, dropped, _writes_of(given))
    if not closing:
        return edit._replace(kept=kept)
    first.writes[:0] = closing
    return edit._replace(cells=_reduce_all(frame, done), kept=kept)


# What the checkpoint says


def _has_begun(log: TaskLog) -> bool:
    if log.node == START:
        return False
    return bool(log.pauses or log.children or log.error or log.acted or log.result is not None)


def _was_cancelled(target: Checkpoint | None) -> bool:
    return bool(target and not target.tasks and target.cancelled())


def _node_of_edit(frame: Frame, target: Checkpoint | None, as_node: str | None) -> str:
    """Return the node that an edit stands for, or raise if the graph has no such node."""
    node = as_node if as_node else _last_writer(target)
    if node not in (START, *frame.plan.nodes):
        raise InvalidUpdateError(f"as_node is {node!r}. The nodes are {list(frame.plan.nodes)}.")
    return node


def _last_writer(checkpoint: Checkpoint | None) -> str:
    """Return the node of the last step, or raise if it had several. Named ones outrank `Send`s."""
    while checkpoint:
        if checkpoint.source == "loop" and checkpoint.parent:
            ran = checkpoint.parent.tasks
            names = {log.node for log in ran if isinstance(log.target, str)}
            if not names:
                names = {log.node for log in ran}
            if len(names) > 1:
                raise InvalidUpdateError(
                    f"The last step ran {sorted(names)}. Say which one this edit stands for: "
                    f"update_state(..., as_node={min(names)!r})"
                )
            return names.pop()
        checkpoint = checkpoint.parent
    return START


# What runs next


async def _reroute(
    frame: Frame, target: Checkpoint | None, done: list[tuple[str, Result]], cells: dict[str, Cell]
) -> Next:
    """Choose the next tasks anew, but keep those that a join or `defer` has already released."""
    nodes = frame.plan.nodes
    edited = {name for name, _ in done}
    logs = target.tasks if target else ()
    scheduled = {log.target for log in logs if isinstance(log.target, str)}
    due = (scheduled & nodes.keys()) - edited
    for join in frame.plan.joins:
        if join.target in due and join.sources <= _arrived(target, join.id):
            frame.joins = frame.joins | {join.id: sorted(join.sources)}
    following = await route(frame, done, cells)
    released = {name for name in due if nodes[name].defer}
    if not released:
        return following
    named = released.union(each for each in following.targets if isinstance(each, str))
    sent = [each for each in following.targets if not isinstance(each, str)]
    later = [name for name in following.deferred if name not in released]
    return Next([*sorted(named), *sent], following.joins, later)


def _arrived(checkpoint: Checkpoint | None, join_id: str) -> set[str]:
    """Return the nodes that counted towards a join, from the last step up to `checkpoint`."""
    names: set[str] = set()
    while checkpoint and checkpoint.parent:
        parent = checkpoint.parent
        names.update(parent.content.get("joins", {}).get(join_id, ()))
        if checkpoint.source == "loop":
            return names.union(log.node for log in parent.tasks)
        names.update(checkpoint.content.get("nodes", [checkpoint.name]))
        checkpoint = parent
    return names


def _pack_next(following: Next, kept: list[TaskLog]) -> list[Any]:
    """Return the next tasks for an entry, each as the task that it already is if one is `kept`."""
    unmatched = list(kept)
    packed = []
    for target in map(pack_target, following.targets):
        log = next((each for each in unmatched if each.target == target), None)
        if log:
            unmatched.remove(log)
            packed.append({"keep": log.id})
        else:
            packed.append(target)
    return packed


# Writing


async def _close_cancelled(frame: Frame, given: list[tuple[str, Result]]) -> None:
    """If the frame stands at a cancel, put the writes that close that run before the edit's."""
    if frame.checkpoint and frame.checkpoint.is_cancel:
        first = given[0][1]
        first.writes[:0] = await writes_before(frame, _writes_of(given))


def _writes_of(done: list[tuple[str, Result]]) -> list[Write]:
    return [write for _, result in done for write in result.writes]


def _reduce_all(frame: Frame, done: list[tuple[str, Result]]) -> dict[str, Cell]:
    return reduce(frame, [(writer, result.writes) for writer, result in done])


def _append_edit(
    frame: Frame,
    node: str,
    cells: dict[str, Cell],
    following: Next,
    content: dict[str, Any],
    actor: str,
) -> None:
    if not frame.plan.state.is_dict:
        cells = validate_state(frame, cells, node or "the edit")
    frame.move("edit", node, cells, following, content, actor)
