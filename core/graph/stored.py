"""The methods of a compiled graph that run nothing, and read or change its stored threads."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from ..concurrency import run_sync
from ..configs import Config
from ..data_masks import masked
from ..engine.history.edits import StateUpdate
from ..engine.history.snapshots import Snapshots, StateSnapshot
from ..errors import InvalidInputError
from ..journal.effect_records import OpenCall
from .base import GraphBase


class StoredGraph(GraphBase):
    """The part of `CompiledGraph` that needs a checkpointer."""

    def cancel(self, config: Config, *, actor: str | None = None) -> bool:
        """Stop the thread's run, in whichever process it is, and close its pauses for good.

        Args:
            config: Names the thread.
            actor: Who cancels, for the audit log.

        Returns:
            Whether the thread had an unfinished run to close.
        """
        return run_sync(self.acancel(config, actor=actor))

    async def acancel(self, config: Config, *, actor: str | None = None) -> bool:
        """Stop the thread's run, and close its pauses. The async form of `cancel`."""
        threads = self._threads()
        async with threads.hold(self._thread_id(config), evict=True) as thread:
            return await threads.cancel_on(thread, actor)

    def open_calls(self, config: Config) -> list[OpenCall]:
        """Return the thread's effects that may or may not have taken place.

        Args:
            config: Names the thread.

        Returns:
            The open calls, oldest first. Find out what became of each, and `settle` it.
        """
        return run_sync(self.aopen_calls(config))

    async def aopen_calls(self, config: Config) -> list[OpenCall]:
        """Return the thread's open calls. The async form of `open_calls`."""
        return await self._threads().open_calls(self._thread_id(config))

    def settle(
        self,
        config: Config,
        call_id: str,
        *,
        took_effect: bool,
        actor: str | None = None,
        note: str = "",
    ) -> None:
        """Close an open call, on your word about whether it took effect.

        Args:
            config: Names the thread.
            call_id: The `id` of one of `open_calls`.
            took_effect: Whether the call's effect took place.
            actor: Who says so, for the audit log.
            note: What you found out. It is stored with the decision.

        Raises:
            InvalidInputError: No open call has this id, or `took_effect` is not a bool.
        """
        run_sync(self.asettle(config, call_id, took_effect=took_effect, actor=actor, note=note))

    async def asettle(
        self,
        config: Config,
        call_id: str,
        *,
        took_effect: bool,
        actor: str | None = None,
        note: str = "",
    ) -> None:
        """Close an open call. The async form of `settle`."""
        await self._threads().settle(
            self._thread_id(config), call_id, took_effect=took_effect, actor=actor, note=note
        )

    # Signals

    def signal(
        self,
        config: Config,
        name: str,
        value: Any = True,
        *,
        actor: str | None = None,
        signal_id: str | None = None,
    ) -> bool:
        """Store a signal for a `wait_for`. It runs nothing: `invoke(None, config)` goes on.

        Args:
            config: Names the thread.
            name: The name that is waited for. If nothing waits for it yet, the signal is kept.
            value: What `wait_for` returns: any value that can be stored, but None.
            actor: Who sent it, for the audit log.
            signal_id: An id that makes the call safe to repeat, such as a webhook's.

        Returns:
            Whether it ended a wait.

        Raises:
            InvalidInputError: An argument cannot be used, or the id was that of another signal.
        """
        return run_sync(self.asignal(config, name, value, actor=actor, signal_id=signal_id))

    async def asignal(
        self,
        config: Config,
        name: str,
        value: Any = True,
        *,
        actor: str | None = None,
        signal_id: str | None = None,
    ) -> bool:
        """Store a signal. The async form of `signal`."""
        return await self._threads().signal(self._thread_id(config), name, value, actor, signal_id)

    # State

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """Return the thread's state at one checkpoint, with the tasks that come next.

        Args:
            config: Names the thread. `configurable` may also hold `checkpoint_ns` to read a child,
                and `checkpoint_id` to read a past checkpoint in place of the latest.
            subgraphs: Whether a task that runs a child graph carries that child's snapshot.

        Returns:
            The snapshot. It is empty for a thread that has never run.
        """
        return run_sync(self.aget_state(config, subgraphs=subgraphs))

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """Return the thread's state at one checkpoint. The async form of `get_state`."""
        thread = await self._threads().read(self._thread_id(config))
        return await thread.looking_back(
            Snapshots(thread, self._plan).at, self._config(config), subgraphs
        )

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """Return the thread's checkpoints, on every branch, latest first.

        Args:
            config: Names the thread. With `checkpoint_ns`, the checkpoints are those of that
                child. With `checkpoint_id`, there is only that one.
            filter: Keep only the snapshots whose `metadata` has these keys and values.
            before: Keep only the checkpoints that are older than the one that this config names.
            limit: The most snapshots to return.

        Returns:
            An iterator of snapshots.

        Raises:
            UnsupportedError: `filter` has a key other than `source`, `step` and `parents`.
        """
        thread = run_sync(self._threads().read(self._thread_id(config)))
        return Snapshots(thread, self._plan).history(self._config(config), filter, before, limit)

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """Yield the thread's checkpoints, latest first. The async form of `get_state_history`."""
        thread = await self._threads().read(self._thread_id(config))
        read = Snapshots(thread, self._plan).history
        history = await thread.looking_back(read, self._config(config), filter, before, limit)
        while snapshot := await thread.looking_back(next, history, None):
            yield snapshot

    def update_state(
        self,
        config: Config,
        values: Any,
        as_node: str | None = None,
        task_id: str | None = None,
        *,
        actor: str | None = None,
        repeat_effects: bool = False,
    ) -> dict[str, Any]:
        """Write to the thread's state from outside a run, as a node would.

        Args:
            config: Names the thread. With `checkpoint_ns` the write goes to that child. With the
                `checkpoint_id` of a past checkpoint, it forks the thread there.
            values: The update. It passes through the keys' reducers.
            as_node: The node that counts as the writer, whose edges decide what runs next.
                Without it, tasks that have begun keep their progress and their pauses. If none
                has, the last node that wrote counts as the writer. `"__copy__"` forks at the
                checkpoint, with all of its tasks still to run. `values` is then None, or a list
                of `(values, as_node)` to write to the copy.
            task_id: Not supported. Leave it out.
            actor: Who edits, for the audit log.
            repeat_effects: Whether to allow a fork from before an effect, which may then run again.

        Returns:
            The config of the new checkpoint.

        Raises:
            InvalidInputError: The checkpoint or the child cannot be found.
            InvalidUpdateError: The state cannot take `values`.
            RepeatedEffectError: The fork could repeat an effect.
        """
        steps = [[StateUpdate(values, as_node, task_id)]]
        return self.bulk_update_state(config, steps, actor=actor, repeat_effects=repeat_effects)

    async def aupdate_state(
        self,
        config: Config,
        values: Any,
        as_node: str | None = None,
        task_id: str | None = None,
        *,
        actor: str | None = None,
        repeat_effects: bool = False,
    ) -> dict[str, Any]:
        """Write to the thread's state from outside a run. The async form of `update_state`."""
        steps = [[StateUpdate(values, as_node, task_id)]]
        return await self.abulk_update_state(
            config, steps, actor=actor, repeat_effects=repeat_effects
        )

    def bulk_update_state(
        self,
        config: Config,
        supersteps: Sequence[Sequence[tuple[Any, ...]]],
        *,
        actor: str | None = None,
        repeat_effects: bool = False,
    ) -> dict[str, Any]:
        """Make several edits in a row, while no run can come between them.

        Args:
            config: As for `update_state`.
            supersteps: For each new checkpoint, the `StateUpdate`s that it applies together. Where
                there are several, each needs its `as_node`. If one step is refused, none is made.
            actor: As for `update_state`.
            repeat_effects: As for `update_state`.

        Returns:
            The config of the last new checkpoint.

        Raises:
            InvalidInputError: There is no step, or one is empty. The errors of `update_state` are
                raised too.
        """
        return run_sync(
            self.abulk_update_state(config, supersteps, actor=actor, repeat_effects=repeat_effects)
        )

    async def abulk_update_state(
        self,
        config: Config,
        supersteps: Sequence[Sequence[tuple[Any, ...]]],
        *,
        actor: str | None = None,
        repeat_effects: bool = False,
    ) -> dict[str, Any]:
        """Make several edits in a row. The async form of `bulk_update_state`."""
        if not supersteps:
            raise InvalidInputError("Give at least one step: [[StateUpdate(values, as_node)]]")
        threads = self._threads()
        async with threads.hold(self._thread_id(config)) as thread:
            try:
                return await threads.edit_steps_on(
                    thread, masked(supersteps), self._config(config), actor, repeat_effects
                )
            except BaseException:
                thread.discard = True  # the steps before the one that failed are not committed yet
                raise
