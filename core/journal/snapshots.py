"""Making snapshots, and checking them.

A snapshot says what the entries before it come to, so that a process can go on from there without
them. It is made from a view alone, and any view that stands at that entry makes the same one.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..encoding.kept import is_ref, refs_in
from ..encoding.packing import pack
from .chain import Chain, Entry
from .checkpoints import Checkpoint, TaskLog
from .summary import Summary, is_snapshot, pack_keys
from .view import View


def is_ready(view: View, *, between_runs: bool) -> bool:
    """Return whether the snapshot that is due should be made now.

    No task may have begun. A snapshot waits for the next run, so that a run's entries stay
    together, unless the wait has made its stretch twice as long.
    """
    head = view.head()
    if head is None:
        return False
    start, _, _ = view.stretch_start
    is_overdue = view.seq - view.due >= view.due - start
    is_time = is_overdue if head.tasks else between_runs
    return is_time and _is_at_rest(head)


def _is_at_rest(head: Checkpoint) -> bool:
    """Return whether the root stands after an input or a step, with no task begun."""
    return head.source == "loop" and not any(map(_has_begun, head.tasks))


def _has_begun(task: TaskLog) -> bool:
    return bool(task.packed or task.children or task.pauses or task.error or task.acted)


def make(view: View) -> dict[str, Any]:
    """Return the content of a snapshot that follows the view's last entry."""
    summary = view.summary or Summary()
    start, start_hash, old_checkpoints = view.stretch_start
    count = len(view.checkpoints) - old_checkpoints
    new = list(islice(reversed(view.checkpoints.values()), count))[::-1]
    content: dict[str, Any] = {"before": view.hash.hex()}
    if summary.marks:
        content["previous"] = start_hash.hex()
    else:
        content["origin"] = [start, start_hash.hex(), view.erased]

    if view.metadata != summary.metadata:
        content["metadata"] = view.metadata

    paths = {each.path for each in new if ":" not in each.path}  # the root, and each memory
    if view.records.abandoned != summary.abandoned:
        content["abandoned"] = view.records.abandoned
        paths.update(summary.heads)
    heads = {path: _describe(view.head(path)) for path in sorted(paths)}
    content["heads"] = heads

    firsts = first_refs([each for each in new if not each.path], summary.firsts)
    if firsts:
        content["firsts"] = firsts
    content |= _records(view, summary, start)
    live = {ref for head in heads.values() for ref in refs_of(head)}
    live.update(refs_in(content.get("records")))
    return content | view.pool.to_keep(live.union(firsts.values()))


def first_refs(checkpoints: list[Checkpoint], known: dict[str, int]) -> dict[str, int]:
    """Return what an input first gave each key that is not `known`, or else its first value."""
    firsts: dict[str, int] = {}
    for checkpoint in checkpoints:
        keys = [key for key in checkpoint.refs if key not in known and key not in firsts]
        if not keys:
            continue
        is_input = checkpoint.seq == checkpoint.call.seq
        given = {write[0]: write[1] for write in checkpoint.call.input} if is_input else {}
        firsts |= {key: given.get(key, checkpoint.refs[key]) for key in sorted(keys)}
    return firsts


def _describe(head: Checkpoint | None) -> dict[str, Any] | None:
    """Return what is needed to go on from a checkpoint. The rest is read from its entry."""
    if head is None:
        return None
    call = head.call
    described: dict[str, Any] = {
        "id": head.id,
        "seq": head.seq,
        "step": head.step,
        "state": head.refs,
        "call": [call.seq, call.shape],
    }
    if head.source != "loop" or (head.path and head.tasks):
        described["unfinished"] = True
        return described
    content = head.content
    described |= {key: content[key] for key in ("joins", "deferred") if key in content}
    if head.tasks:
        described["tasks"] = [[task.id, task.target] for task in head.tasks]
        described["input"] = call.input
    return described


def refs_of(head: dict[str, Any] | None) -> Iterator[int]:
    """Yield the numbers of the values that going on from a snapshot's head may read."""
    if head is None:
        return
    yield from head["state"].values()
    _, shape = head["call"]
    if is_ref(shape):
        yield shape["$"]
    yield from (write[1] for write in head.get("input", ()))
    for _, target in head.get("tasks", ()):
        if type(target) is not str:
            _, argument = target
            yield from argument.values() if type(argument) is dict else [argument]


def _records(view: View, summary: Summary, start: int) -> dict[str, Any]:
    """Return the fields by which the records past entry `start` are found."""
    names: dict[str, set[str]] = {}
    keys = []
    unsettled = view.records.unsettled
    copied = []  # every later call of a tool reads the records of its open calls
    for note in view.records.folded_after(start):
        names.setdefault(note.kind, set()).add(note.name)
        if note.key is not None:
            keys.append(note.key)
            if note.key in unsettled:
                copied.append(note)
    fields: dict[str, Any] = {
        "kinds": {kind: sorted(names[kind]) for kind in sorted(names)},
        "keys": pack_keys(keys),
    }
    if closed := [key for key in summary.unsettled if key not in unsettled]:
        fields["closed"] = sorted(closed)
    if opened := [note.seq for note in unsettled.values() if note.seq > start]:
        fields["opened"] = sorted(opened)
    for key in unsettled.keys() - summary.unsettled.keys():
        for kind in summary.kinds:
            copied += view.records.on_any_branch(kind, key, before=start)
    if copied:
        fields["records"] = [[*note[:7], note.data] for note in sorted(copied)]
    return fields


def fold_all(view: View, chain: Chain, entries: list[Entry], *, check: bool = False) -> View:
    """Fold entries into a view. With `check`, compare each snapshot with what comes before it.

    Raises:
        AuditError: An entry cannot be read, or a snapshot differs.
    """
    for entry in entries:
        try:
            content = entry.parse()
            if check and is_snapshot(entry) and not _agrees(view, content):
                raise chain.broken(
                    entry.seq, "is a snapshot that the entries before it do not give"
                )
            view.fold(entry, content)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise chain.broken(entry.seq, "cannot be read") from None
    view.committed = view.seq
    return view


def _agrees(view: View, snapshot: dict[str, Any]) -> bool:
    head = view.head()
    return head is not None and _is_at_rest(head) and pack(snapshot) == pack(make(view))
