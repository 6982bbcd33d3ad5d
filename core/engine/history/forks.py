"""Finding a checkpoint, and starting a new branch of the thread from it."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from ...errors import InvalidInputError, RepeatedEffectError
from ...journal.view import CallLog, Checkpoint, TaskLog, View

if TYPE_CHECKING:
    from ..thread import Thread, ThreadReader


def locate(thread: ThreadReader, config: Mapping[str, Any]) -> Checkpoint | None:
    """The checkpoint that a config names, or else the latest of its namespace."""
    settings, view = config.get("configurable") or {}, thread.view
    id, path = settings.get("checkpoint_id"), settings.get("checkpoint_ns") or ""
    if id is None:
        return view.head(path) or next(reversed(view.paths.get(path, ())), None)
    try:
        return view.checkpoints[int(id, 16)]
    except (KeyError, TypeError, ValueError):
        raise InvalidInputError(
            f"Thread {thread.id!r} has no checkpoint {id!r}. Take one from get_state_history()."
        ) from None


def is_current(view: View, checkpoint: Checkpoint) -> bool:
    """Whether the thread stands at `checkpoint`, so that going on from it is no fork."""
    task = checkpoint.call.task
    if task is None:
        return checkpoint is view.head()
    return checkpoint is checkpoint.call.head and task in view.unfinished(view.head())


def fork(thread: Thread, target: Checkpoint, repeat_effects: bool) -> Checkpoint:
    """Start a new branch at `target`, and return the root's new checkpoint."""
    content = branch(thread, target, repeat_effects)
    _copy(thread, target, content, [task.target for task in target.tasks])
    return thread.view.paths[""][-1]


def branch(thread: Thread, target: Checkpoint, repeat_effects: bool) -> dict[str, Any]:
    """Fork the graphs around `target`. Return what the entry that follows `target` must say."""
    chain = _chain(thread.view, target)
    if not repeat_effects:
        _check_effects(thread.view, chain)
    content: dict[str, Any] = {"rewind": _start(target).id}
    for outer, inner in pairwise(chain):
        following = [_carry(task, inner.call) for task in outer.tasks]
        made = _copy(thread, outer, content, following)
        task = made.tasks[outer.tasks.index(inner.call.task)]
        content = {"call": [task.id, inner.call.slot, inner.call.shape]}
    return content


def _chain(view: View, target: Checkpoint) -> list[Checkpoint]:
    """Where each graph from the root down stood at `target`, with any edits made by then."""
    chain = [target]
    while task := chain[0].call.task:
        around = reversed(view.paths[task.checkpoint.path])
        chain.insert(0, next(each for each in around if each.id < target.id and task in each.tasks))
    return chain


def _start(checkpoint: Checkpoint) -> Checkpoint:
    """Where the step after `checkpoint` began: edits and forks take over tasks that have begun."""
    while checkpoint.parent and any(
        task.origin or task.checkpoint is not checkpoint for task in checkpoint.tasks
    ):
        checkpoint = checkpoint.parent
    return checkpoint


def _carry(task: TaskLog, call: CallLog) -> Any:
    """Around a fork, siblings keep their results, and a wrapper the calls that it made before."""
    if task is not call.task:
        return task.target if task.packed is None else {"from": task.id}
    before = task.calls[: task.calls.index(call)]
    return {"from": task.id, "calls": [i for i, each in enumerate(before) if not each.head.tasks]}


def _copy(
    thread: Thread, source: Checkpoint, content: dict[str, Any], tasks: list[Any]
) -> Checkpoint:
    assert thread.writer
    waiting = {key: source.content[key] for key in ("joins", "deferred") if key in source.content}
    content = content | waiting | {"parent": source.id, "next": tasks}
    return thread.writer.append("fork", fork_path(thread.view, source, content), "", content)  # type: ignore[no-any-return]


def fork_path(view: View, source: Checkpoint, content: Mapping[str, Any]) -> str:
    """The namespace of `source` on a new branch, where the task above it has a new id."""
    if "call" not in content or ":" not in "".join(source.path.split("|")[-2:]):
        return source.path
    task = view.tasks[content["call"][0]]
    above = task.checkpoint.path
    if source.call.task and source.call.task.id not in source.path:  # a child with memory
        return f"{above}|{task.node}" if above else source.path
    parts = [above, f"{task.node}:{task.id}", str(len(task.calls) or "")]
    return "|".join(filter(None, parts))


def _check_effects(view: View, chain: list[Checkpoint]) -> None:
    start = _start(chain[-1])
    on_path = {checkpoint.call.task for checkpoint in chain}
    # For the work that went on beside the target: whether the new branch does it again.
    beside: dict[TaskLog | CallLog, bool] = {}
    for outer, inner in pairwise(chain):
        beside |= {task: task.packed is None for task in outer.tasks if task not in on_path}
        calls = inner.call.task.calls if inner.call.task else ()
        place = calls.index(inner.call)
        beside |= {c: i > place or bool(c.head.tasks) for i, c in enumerate(calls) if i != place}
    ahead = {_chain(view, start)[0]}
    for checkpoint in view.paths[""]:
        if checkpoint.parent in ahead:
            ahead.add(checkpoint)
    for effect in view.effects:
        places = (each for task in effect.task.lineage() for each in (task, task.checkpoint.call))
        redone = next((beside[each] for each in places if each in beside), None)
        if redone or (redone is None and effect.seq > start.seq and effect.root in ahead):
            raise RepeatedEffectError(
                f"{effect.name!r} ran after this checkpoint (entry {effect.seq}) and is not "
                "idempotent, so a fork could run it again. Fork later, or pass repeat_effects=True."
            )
