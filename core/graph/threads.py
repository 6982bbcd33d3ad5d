"""GraphThreads: what `CompiledGraph` and the layers above do to a graph's stored threads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..control import END
from ..data_masks import MASKS_TAG, Mask
from ..engine import unfinished
from ..engine.effects.settling import settle
from ..engine.history import edits, forks
from ..engine.history.edits import StateUpdate
from ..engine.history.snapshots import config_of, plans_to
from ..engine.listener import Listener
from ..engine.masked_thread import MaskedThread
from ..engine.pauses import signals
from ..engine.runner import Runner
from ..engine.state.frames import Frame, Run
from ..engine.thread import Thread
from ..errors import InvalidInputError, InvalidUpdateError, lacking
from ..journal import effect_records
from ..journal.chain import actor_name, thread_name
from ..journal.checkpoints import Checkpoint
from ..journal.effect_records import OpenCall
from ..journal.reader import ThreadReader
from ..journal.saver import Saver, journals_of
from ..plan.plan import Plan

_COPY = "__copy__"
_LACKING_NODES = {
    END: "To drop the tasks that wait, call graph.cancel(config).",
    "__input__": "Use as_node=START, which writes as an input does.",
}


class GraphThreads:
    """The threads of one graph in one saver.

    Each method of `CompiledGraph` holds a thread for one operation. A caller of this class can
    `hold` it across several, and give it to the methods whose names end in `_on`.
    """

    __slots__ = ("plan", "saver")

    def __init__(self, plan: Plan, saver: Saver) -> None:
        self.plan = plan
        self.saver = saver

    @property
    def masks(self) -> Sequence[Mask]:
        """The graph's masks. They are in force while one of its threads is held."""
        own: Sequence[Mask] = self.plan.tags.get(MASKS_TAG, ())
        return own

    async def read(self, thread_id: str) -> ThreadReader:
        """Return a thread's records, pauses and state, without holding it."""
        name = thread_name(thread_id)
        view = await journals_of(self.saver).aread(name)
        return ThreadReader(name, view, self.plan.codec)

    def hold(
        self, thread_id: str, metadata: Mapping[str, Any] | None = None, evict: bool = False
    ) -> Thread:
        """Return a context in which nobody else writes to a thread. `evict` stops its run."""
        name = thread_name(thread_id)
        if own := self.plan.tags.get(MASKS_TAG):
            return MaskedThread(own, name, self.plan.codec, self.saver, metadata, evict)
        return Thread(name, self.plan.codec, self.saver, metadata, evict)

    async def open_calls(self, thread_id: str) -> list[OpenCall]:
        """Return a thread's calls that may or may not have taken effect.

        That includes a call under another process's lease, which may have died a moment ago.
        """
        return effect_records.open_calls(await self.read(thread_id))

    async def read_with_running(self, thread_id: str) -> tuple[ThreadReader, set[str]]:
        """Return what `read` does, and the keys of the calls that another process is running."""
        thread = await self.read(thread_id)
        if thread.view.held or not (thread.unfinished and thread.view.records.unsettled):
            return thread, set()
        indexed = await journals_of(self.saver).indexed(thread_name(thread_id))
        thread = await self.read(thread_id)
        if thread.view.held:
            return thread, set()
        # An entry that is newer than what the index said was written by a live process too.
        running_after = 0 if indexed.is_under_way else indexed.entries
        return thread, await thread.looking_back(effect_records.in_flight, thread, running_after)

    async def settle(
        self, thread_id: str, call_id: str, *, took_effect: bool, actor: str | None, note: str
    ) -> None:
        """Hold a thread, and close one of its open calls."""
        async with self.hold(thread_id) as thread:
            settle(thread, call_id, took_effect, actor, note)

    async def signal(
        self, thread_id: str, name: str, value: Any, actor: str | None, signal_id: str | None
    ) -> bool:
        """Hold a thread, store a signal, and return whether it ended a wait."""
        async with self.hold(thread_id) as thread:
            await signals.fetch_signal(thread, signal_id)
            return signals.give_signal(thread, name, value, actor, signal_id)

    async def run_on(
        self,
        thread: Thread,
        input: Any,
        context: Any = None,
        listener: Listener | None = None,
        **config: Any,
    ) -> None:
        """Run the graph on a thread that is held, as `CompiledGraph.ainvoke` does."""
        config["configurable"] = {"thread_id": thread.id}
        await Runner(thread, self.plan, config, context).execute(input, listener)

    async def cancel_on(self, thread: Thread, actor: str | None = None) -> bool:
        """Close the unfinished run of a thread that is held, and return whether it had one."""
        frame = Frame(Run(thread, self.plan, {}), self.plan)
        return await unfinished.cancel(frame, actor)

    async def edit_on(
        self,
        thread: Thread,
        values: Any,
        as_node: str | None = None,
        config: Mapping[str, Any] | None = None,
        actor: str | None = None,
        repeat_effects: bool = False,
    ) -> dict[str, Any]:
        """Write to a thread that is held, as `CompiledGraph.aupdate_state` does."""
        steps = [[StateUpdate(values, as_node)]]
        config = config or {"configurable": {}}
        return await self.edit_steps_on(thread, steps, config, actor, repeat_effects)

    async def edit_steps_on(
        self,
        thread: Thread,
        steps: Sequence[Sequence[tuple[Any, ...]]],
        config: Mapping[str, Any],
        actor: str | None,
        repeat_effects: bool,
    ) -> dict[str, Any]:
        """Write to a thread that is held, as `CompiledGraph.abulk_update_state` does."""
        checked = [updates for step in steps for updates in _checked(step)]
        if any(updates[0].as_node == _COPY for updates in checked):
            await thread.read_all()  # which commits, and so comes before the first step
        for updates in checked:
            if updates[0].as_node == _COPY:
                checkpoint = _copy(thread, config, actor, repeat_effects)
            else:
                checkpoint = await self._edit(thread, updates, config, actor, repeat_effects)
            made = config_of(thread.id, checkpoint)
            # The next step follows this one, which is now the latest of its namespace.
            latest = {"checkpoint_ns": checkpoint.path, "checkpoint_id": None}
            config = {**config, "configurable": {**config["configurable"], **latest}}
        return made

    async def _edit(
        self,
        thread: Thread,
        updates: list[StateUpdate],
        config: Mapping[str, Any],
        actor: str | None,
        repeat_effects: bool,
    ) -> Checkpoint:
        await forks.read_all_if_forking(thread, config)
        target = forks.locate(thread, config)
        settings = config["configurable"]
        namespace = settings.get("checkpoint_ns")
        plans = plans_to(self.plan, target) if target else [self.plan]
        if not plans or (namespace and not target):
            raise InvalidInputError(
                f"Cannot find the graph of namespace {namespace!r}. To be "
                "edited, a child must have run, and be a node or a name that its wrapper uses."
            )

        path = target.path if target else ""
        frame = Frame(Run(thread, self.plan, config), plans[-1], path)
        for plan in plans:
            frame.codec |= plan.codec

        # Only the path of a single call holds a task's id. The root and a memory have none.
        edits_latest = ":" not in path and not settings.get("checkpoint_id")
        in_place = not target or edits_latest or forks.is_current(thread.view, target)
        return await edits.update_state(
            frame, target, updates, actor=actor, repeat_effects=repeat_effects, in_place=in_place
        )


def _copy(
    thread: Thread, config: Mapping[str, Any], actor: str | None, repeat_effects: bool
) -> Checkpoint:
    who = actor_name(actor)
    target = forks.locate(thread, config)
    if target is None:
        raise InvalidUpdateError(f"Thread {thread.id!r} has no checkpoint to copy.")
    return forks.copy(thread, target, who, repeat_effects=repeat_effects)


def _checked(step: Sequence[tuple[Any, ...]]) -> list[list[StateUpdate]]:
    """Return the updates of each checkpoint that a step makes. A copy with edits makes two."""
    if not step or not all(isinstance(each, tuple | list) and 0 < len(each) < 4 for each in step):
        raise InvalidInputError("A step is a list of one or more StateUpdate(values, as_node).")
    updates = [StateUpdate(*each) for each in step]
    for _, as_node, task_id in updates:
        if task_id is not None:
            raise lacking("an edit's `task_id`", "Leave it out: as_node says whose write it is.")
        if as_node in _LACKING_NODES:
            raise lacking(f"as_node={as_node!r}", _LACKING_NODES[as_node])
        if len(updates) > 1 and as_node in (None, _COPY):
            raise InvalidUpdateError("Each of several updates in a step needs a node as as_node.")
    values, as_node, _ = updates[0]
    if as_node != _COPY or not values:
        return [updates]
    if not isinstance(values, list):
        raise InvalidUpdateError(
            'With as_node="__copy__", the values are None, or a list of (values, as_node).'
        )
    return [updates, *_checked(values)]
