"""Editing a thread's state from outside its runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...control import START, Command
from ...errors import InvalidUpdateError
from ...journal.chain import check_label
from ...journal.view import Checkpoint, TaskLog
from ...values import Cell
from ..routing import Next, route, schedule
from ..state.reduce import reduce
from ..state.restore import restore
from ..state.results import Result, Task, pack_target, pack_writes
from ..unfinished import dropped_writes, writes_before
from ..writes import to_result, with_defaults
from .forks import branch, fork_path

if TYPE_CHECKING:
    from ..state.frames import Frame


async def update_state(
    frame: Frame,
    target: Checkpoint | None,
    values: Any,
    as_node: str | None,
    actor: str | None,
    repeat_effects: bool,
    in_place: bool,
) -> Checkpoint:
    """Write as `as_node` would, and go where it would lead."""
    thread, who = frame.run.thread, "" if actor is None else check_label("The actor", actor)
    if target:
        restore(frame, target, check=in_place and as_node is None)
    # Tasks that have begun keep their ids, so pauses stay open and finished calls stay finished.
    begun = in_place and target is not None and any(map(_has_begun, target.tasks))
    # Nor are cancelled tasks made anew, to run again what they had finished.
    keeps = as_node is None and (begun or bool(target and not target.tasks and target.cancelled()))
    name = as_node or ("" if keeps else _last_writer(frame, target))
    if not keeps and name not in (START, *frame.plan.nodes):
        raise InvalidUpdateError(f"as_node is {name!r}. The nodes are {list(frame.plan.nodes)}.")
    result = to_result(frame, name or "update_state", values)
    if in_place:
        await _close_cancelled(frame, result)
    done = [(name, result)]
    left = list(target.tasks) if target and begun and not keeps else []
    if target and any(log.node == name for log in left):
        restore(frame, target)
        done = [(t.node.name, t.result) for t in frame.tasks if t.result] + done
        replaced = [log for log in left if log.result is None and log.node == name]
        result.writes[:0] = await dropped_writes(frame, replaced, result.writes)
        left = [log for log in left if _waits(log, name)]
    cells = reduce(frame, [(writer, each.writes) for writer, each in done])
    if keeps:
        following = Next([task.target for task in frame.tasks], frame.joins, frame.deferred)
    else:
        following = await _reroute(frame, target, done, with_defaults(frame, cells))
    # A finished task that is due again keeps its result, if running anew would repeat an effect.
    acted = thread.view.acted() if left and not repeat_effects else set()
    going_on = [log for log in left if log.result is None or log in acted]
    kept = _keeping(following, list(target.tasks) if target and keeps else going_on)
    dropped = [log for log in left if {"keep": log.id} not in kept]
    if closed := await dropped_writes(frame, dropped, result.writes):
        result.writes[:0] = closed
        cells = reduce(frame, [(writer, each.writes) for writer, each in done])
    if following.targets:  # or else the next input may yet give a first value
        cells = with_defaults(frame, cells)
    content: dict[str, Any] = {}
    if target and not in_place:
        content = branch(thread, target, repeat_effects)
        frame.where = fork_path(thread.view, target, content)
    content["writes"] = pack_writes(write for _, each in done for write in each.writes)
    if begun:
        content["next"] = kept
    frame.move("edit", name, cells, following, content, who)
    assert frame.checkpoint
    return frame.checkpoint


async def _close_cancelled(frame: Frame, edit: Result) -> None:
    if frame.checkpoint and frame.checkpoint.is_cancel:
        edit.writes[:0] = await writes_before(frame, edit.writes)


async def _reroute(
    frame: Frame, target: Checkpoint | None, done: list[tuple[str, Result]], cells: dict[str, Cell]
) -> Next:
    """An edit replaces the next tasks, except those that a join or `defer` has already released."""
    nodes, edited = frame.plan.nodes, {name for name, _ in done}
    due = {log.target for log in target.tasks if isinstance(log.target, str)} if target else set()
    due = (due & nodes.keys()) - edited
    for join in frame.plan.joins:
        if join.target in due and join.sources <= _arrived(target, join.id):
            frame.joins = frame.joins | {join.id: sorted(join.sources)}
    following = await route(frame, done, cells)
    if released := {name for name in due if nodes[name].defer}:
        named = released.union(each for each in following.targets if isinstance(each, str))
        sent = [each for each in following.targets if not isinstance(each, str)]
        later = [name for name in following.deferred if name not in released]
        return Next([*sorted(named), *sent], following.joins, later)
    return following


def _arrived(checkpoint: Checkpoint | None, join_id: str) -> set[str]:
    """The nodes that counted towards a join since the last step before `checkpoint` began."""
    names: set[str] = set()
    while checkpoint and (parent := checkpoint.parent):
        names.update(parent.content.get("joins", {}).get(join_id, ()))
        if checkpoint.source == "loop":
            return names.union(log.node for log in parent.tasks)
        names.add(checkpoint.name)
        checkpoint = parent
    return names


def _has_begun(log: TaskLog) -> bool:
    return log.node != START and bool(
        log.pauses or log.calls or log.error or log.result is not None
    )


def _waits(log: TaskLog, answered_by: str) -> bool:
    return log.result is None and log.node != answered_by


def _keeping(following: Next, logs: list[TaskLog]) -> list[Any]:
    """The next tasks, each as the task that it already is where there is one."""
    waiting = list(logs)
    packed = []
    for target in map(pack_target, following.targets):
        log = next((log for log in waiting if log.target == target), None)
        if log:
            waiting.remove(log)
        packed.append({"keep": log.id} if log else target)
    return packed


def _last_writer(frame: Frame, checkpoint: Checkpoint | None) -> str:
    while checkpoint:
        if checkpoint.source == "loop" and checkpoint.parent:
            ran = checkpoint.parent.tasks
            names = {t.node for t in ran if isinstance(t.target, str)} or {t.node for t in ran}
            if len(names) > 1:
                raise InvalidUpdateError(
                    f"The last step ran {sorted(names)}. Say which one this edit stands for: "
                    f"update_state(..., as_node={min(names)!r})"
                )
            return names.pop()
        checkpoint = checkpoint.parent
    return START


async def apply_command(frame: Frame, command: Command[Any]) -> None:
    """A run's input `Command(update=..., goto=...)`: the tasks that wait go on waiting."""
    result: Result = to_result(
        frame, "the input", Command(update=command.update, goto=command.goto)
    )
    await _close_cancelled(frame, result)
    cells = with_defaults(frame, reduce(frame, [("the input", result.writes)]))
    kept: list[Task] = frame.tasks
    following = schedule(frame, [*(t.target for t in kept), *result.goto], frame.joins)
    following = following._replace(deferred=following.deferred + frame.deferred)
    content = {"writes": pack_writes(result.writes)} if frame.pool else {}
    if frame.pool:
        content["next"] = _keeping(following, [task.log for task in kept if task.log])
    frame.move("edit", "", cells, following, content, command.actor or "")
    by_id = {task.id: task for task in kept}
    frame.tasks = [by_id.get(task.id, task) for task in frame.tasks]
