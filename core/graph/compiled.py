"""CompiledGraph: the calls that users make. Each sync method drives its async twin."""

from __future__ import annotations

from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from functools import partial
from itertools import islice
from typing import Any, TypedDict, Unpack

from ..concurrency.channel import Channel, aiterate, iterate
from ..concurrency.sync_async import run_sync
from ..control import UNSET
from ..engine.effect_records import OpenCall
from ..engine.history import forks
from ..engine.history.snapshots import Snapshots, StateSnapshot
from ..engine.listener import Listener, listen
from ..engine.loop import wrapper
from ..engine.loop.child_graphs import MAX_LEVELS
from ..engine.runner import Runner
from ..engine.runtime import current
from ..engine.thread import Thread
from ..errors import InvalidInputError
from ..journal.metadata import indexable
from ..journal.saver import Saver, thread_name
from ..plan.contracts import Contract
from ..plan.plan import Child, Plan
from .boundaries import Boundary, boundaries
from .drawing import Drawing, draw
from .threads import GraphThreads

Config = Mapping[str, Any]


class RunOptions(TypedDict, total=False):
    """`context` reaches nodes as `runtime.context`. Every `durability` gets the strongest."""

    context: Any
    durability: str | None
    repeat_effects: bool


class CompiledGraph:
    """A graph that runs, alone or as a node of another."""

    def __init__(self, plan: Plan, checkpointer: Saver | None) -> None:
        self.plan, self.checkpointer = plan, checkpointer

    @property
    def name(self) -> str:
        return self.plan.name

    def as_node(
        self,
        to_child: Callable[[Any], Any] | None = None,
        from_child: Callable[[Any, Any], Any] | None = None,
        *,
        remember: Callable[[Mapping[str, Any]], bool] | None = None,
        inherit: bool = False,
    ) -> Child:
        """This graph as a node: `to_child(state)` goes in, `from_child(state, output)` comes out.

        Where either is left out, shared keys cross. A call for whose input `remember` is true keeps
        its private keys for the next such call by this parent. With `inherit`, a `Send` adds to the
        shared keys, where it would otherwise be the whole input.
        """
        return Child(self.plan, to_child, from_child, remember, inherit)

    def get_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Drawing:
        """The nodes and edges. `xray` opens children: all of them, or that many levels."""
        return draw(self.plan, MAX_LEVELS if xray is True else xray)

    async def aget_graph(
        self, config: Config | None = None, *, xray: bool | int = False
    ) -> Drawing:
        return self.get_graph(xray=xray)

    def boundaries(self) -> dict[str, Boundary]:
        """What crosses at each child, by its path of node names (`"team/worker"`)."""
        return dict(boundaries(self.plan))

    @property
    def contract(self) -> Contract | None:
        return self.plan.contract

    # Running

    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """Run to the end or to a pause. `None` or a `Command` continues the thread's last run."""
        return run_sync(self._run(input, config or {}, options))

    async def ainvoke(
        self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        return await self._run(input, config or {}, options)

    def stream(
        self,
        input: Any,
        config: Config | None = None,
        *,
        stream_mode: str | Iterable[str] = "updates",
        subgraphs: bool = False,
        **options: Unpack[RunOptions],
    ) -> Generator[Any, None, None]:
        """Run, and yield chunks. Closing the stream stops the run."""
        return iterate(partial(self._feed, input, config or {}, options, stream_mode, subgraphs))

    def astream(
        self,
        input: Any,
        config: Config | None = None,
        *,
        stream_mode: str | Iterable[str] = "updates",
        subgraphs: bool = False,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Any, None]:
        return aiterate(partial(self._feed, input, config or {}, options, stream_mode, subgraphs))

    async def _feed(
        self,
        input: Any,
        config: Config,
        options: RunOptions,
        modes: str | Iterable[str],
        subgraphs: bool,
        channel: Channel,
    ) -> None:
        await self._run(input, config, options, listen(channel, modes, subgraphs))

    async def _run(
        self, input: Any, config: Config, options: RunOptions, listener: Listener | None = None
    ) -> dict[str, Any]:
        _check(config, options)
        settings, caller = config.get("configurable") or {}, current.get()
        context = options.get("context", UNSET)
        # Inside a node, only a saver and a thread of its own make this a run of its own.
        apart = self.checkpointer and "thread_id" in settings and not settings.get("checkpoint_ns")
        if caller and not apart:
            return await wrapper.invoke(caller, self.plan, input, config, context, listener)
        if self.checkpointer:
            thread = self._threads().hold(
                _thread_id(config), indexable(config.get("metadata") or {})
            )
        else:
            thread = Thread(settings.get("thread_id"), self.plan.codec)
        async with thread:
            runner = Runner(thread, self.plan, config, context)
            repeat_effects = options.get("repeat_effects", False)
            frame = await runner.execute(input, listener, repeat_effects=repeat_effects)
            return runner.output(frame)

    def cancel(self, config: Config, *, actor: str | None = None) -> bool:
        """Stop the thread's run, in any process, and close its pauses. False if it had neither."""
        return run_sync(self.acancel(config, actor=actor))

    async def acancel(self, config: Config, *, actor: str | None = None) -> bool:
        threads = self._threads()
        async with threads.hold(_thread_id(config), evict=True) as thread:
            return await threads.cancel_on(thread, actor)

    def open_calls(self, config: Config) -> list[OpenCall]:
        """The thread's tool and `once` calls that may or may not have taken effect."""
        return run_sync(self.aopen_calls(config))

    async def aopen_calls(self, config: Config) -> list[OpenCall]:
        return await self._threads().open_calls(_thread_id(config))

    def settle(
        self,
        config: Config,
        call_id: str,
        *,
        took_effect: bool,
        actor: str | None = None,
        note: str = "",
    ) -> None:
        """Close an open call with your word on whether it took effect."""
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
        await self._threads().settle(
            _thread_id(config), call_id, took_effect=took_effect, actor=actor, note=note
        )

    # State

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """The checkpoint that `config` names, or else the latest of its namespace."""
        return run_sync(self.aget_state(config, subgraphs=subgraphs))

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        thread = await self._threads().read(_thread_id(config))
        snapshots, checkpoint = Snapshots(thread, self.plan), forks.locate(thread, config)
        latest = config["configurable"].get("checkpoint_id") is None
        return (
            snapshots.of(checkpoint, subgraphs=subgraphs, latest=latest)
            if checkpoint
            else snapshots.empty(config)
        )

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """The checkpoints of one namespace, on every branch, latest first."""
        return run_sync(self._history(config, filter, before, limit))

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        for snapshot in await self._history(config, filter, before, limit):
            yield snapshot

    async def _history(
        self,
        config: Config,
        where: Mapping[str, Any] | None,
        before: Config | None,
        limit: int | None,
    ) -> Iterator[StateSnapshot]:
        thread, settings = await self._threads().read(_thread_id(config)), config["configurable"]
        found = thread.view.paths.get(settings.get("checkpoint_ns") or "", [])[::-1]
        if settings.get("checkpoint_id") and (only := forks.locate(thread, config)):
            found = [only]
        if before and (end := forks.locate(thread, before)):
            found = [checkpoint for checkpoint in found if checkpoint.id < end.id]
        snapshots = map(Snapshots(thread, self.plan).of, found)
        wanted = (where or {}).items()
        return islice((s for s in snapshots if wanted <= (s.metadata or {}).items()), limit)

    def update_state(
        self,
        config: Config,
        values: Any,
        as_node: str | None = None,
        *,
        actor: str | None = None,
        repeat_effects: bool = False,
    ) -> dict[str, Any]:
        """Write `values` as `as_node` would. At a past checkpoint, that forks the thread."""
        return run_sync(
            self.aupdate_state(config, values, as_node, actor=actor, repeat_effects=repeat_effects)
        )

    async def aupdate_state(
        self,
        config: Config,
        values: Any,
        as_node: str | None = None,
        *,
        actor: str | None = None,
        repeat_effects: bool = False,
    ) -> dict[str, Any]:
        threads = self._threads()
        async with threads.hold(_thread_id(config)) as thread:
            return await threads.edit_on(thread, values, as_node, config, actor, repeat_effects)

    def _threads(self) -> GraphThreads:
        if self.checkpointer is None:
            raise InvalidInputError(
                f"Graph {self.name!r} keeps no threads. Compile it with one: "
                "builder.compile(checkpointer=InMemorySaver()). Read a child through its root."
            )
        return GraphThreads(self.plan, self.checkpointer)


def _thread_id(config: Config) -> str:
    settings = config.get("configurable") or {}
    thread_id = settings.get("thread_id")
    if thread_id is None:
        raise InvalidInputError('Name the thread: config={"configurable": {"thread_id": "..."}}')
    return thread_name(thread_id)


def _check(config: Config, options: RunOptions) -> None:
    if options and (unknown := options.keys() - RunOptions.__optional_keys__):
        raise TypeError(f"Unknown arguments {sorted(unknown)}.")
    for name in ("recursion_limit", "max_concurrency"):
        if (limit := config.get(name)) is not None and not (isinstance(limit, int) and limit > 0):
            raise InvalidInputError(f"{name} must be a whole number of 1 or more, not {limit!r}.")
