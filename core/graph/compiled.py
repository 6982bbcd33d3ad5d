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
from typing import Any, TypedDict, Unpack

from ..concurrency import Channel, aiterate, iterate, run_sync
from ..control import UNSET
from ..engine.history import forks
from ..engine.history.snapshots import Snapshots, StateSnapshot
from ..engine.listener import Listener, listen
from ..engine.loop import wrapper
from ..engine.loop.child_graphs import MAX_LEVELS
from ..engine.runner import Runner
from ..engine.runtime import current
from ..engine.thread import Thread
from ..errors import InvalidInputError
from ..journal.chain import thread_name
from ..journal.effect_records import OpenCall
from ..journal.metadata import RunMetadata, indexable
from ..journal.saver import Saver
from ..plan.contracts import Contract
from ..plan.plan import Child, Plan
from .boundaries import Boundary, boundaries
from .drawing import Drawing, draw
from .threads import GraphThreads

Config = Mapping[str, Any]


class RunOptions(TypedDict, total=False):
    """The keyword arguments of a run. `CompiledGraph.invoke` describes them."""

    context: Any
    durability: str | None
    repeat_effects: bool


class CompiledGraph:
    """A graph that can be run, alone or as a node of another.

    `StateGraph.compile` makes one. It keeps no state between runs itself, so concurrent runs may
    share it.

    The methods that read or change a thread need a checkpointer, and a `config` that names the
    thread: `{"configurable": {"thread_id": "17"}}`. They raise `InvalidInputError` without either.

    Attributes:
        checkpointer: The saver that keeps this graph's threads, or None.
    """

    def __init__(self, plan: Plan, checkpointer: Saver | None) -> None:
        self._plan = plan
        self.checkpointer = checkpointer

    @property
    def name(self) -> str:
        """The name that was given to `compile`, or "graph"."""
        return self._plan.name

    def as_node(
        self,
        to_child: Callable[[Any], Any] | None = None,
        from_child: Callable[[Any, Any], Any] | None = None,
        *,
        remember: Callable[[Mapping[str, Any]], bool] | None = None,
        inherit: bool = False,
    ) -> Child:
        """Return this graph as a node for `add_node`, with adapters for what goes in and out.

        Args:
            to_child: Takes the parent's state, and returns the child's input. Without it, the keys
                that both graphs declare go in.
            from_child: Takes the parent's state and the child's `Output`, and returns the update
                to the parent. Without it, the child's writes to shared keys come out.
            remember: Takes a call's input. If it returns true, the child keeps its private keys
                for the next such call by this parent.
            inherit: Whether the argument of a `Send` is added to the shared keys. Otherwise it is
                the child's whole input.

        Returns:
            The node's action, for `StateGraph.add_node`.
        """
        return Child(self._plan, to_child, from_child, remember, inherit)

    def get_graph(self, config: Config | None = None, *, xray: bool | int = False) -> Drawing:
        """Return the graph's nodes and edges, for drawing.

        Args:
            config: Not used. It is accepted for code written for LangGraph.
            xray: Whether to show the insides of child graphs: True for all of them, or a number
                of levels.

        Returns:
            An object with `nodes`, `edges` and `draw_mermaid()`.
        """
        levels = MAX_LEVELS if xray is True else xray
        return draw(self._plan, levels)

    async def aget_graph(
        self, config: Config | None = None, *, xray: bool | int = False
    ) -> Drawing:
        """Return the graph's nodes and edges. The async form of `get_graph`."""
        return self.get_graph(xray=xray)

    def boundaries(self) -> dict[str, Boundary]:
        """Return which keys cross between each child graph and its parent, at every depth.

        Returns:
            Each child's `Boundary`, by its path of node names, such as `"team/worker"`. Further
            children of one wrapper have `#2`, `#3` and so on after the node's name.
        """
        return dict(boundaries(self._plan))

    @property
    def contract(self) -> Contract | None:
        """The contract that was given to `compile`, or None."""
        return self._plan.contract

    # Running

    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """Run the graph to its end or to a pause, and return its state.

        Called inside a node, the graph runs as that node's child, unless it has a checkpointer and
        `config` names a thread for it. An error that a node raises reaches the caller as it is.

        Args:
            input: The first writes to the state. None continues the thread's last run, and
                `Command(resume=...)` answers its pause.
            config: The run's settings. `configurable` holds `thread_id`, and `checkpoint_id` to
                fork from a past checkpoint. `recursion_limit` bounds the steps, and
                `max_concurrency` the nodes that run at once. `metadata` labels the thread.
            **options: `context` reaches nodes as `runtime.context`, and is never stored.
                `repeat_effects=True` lets a fork or an open `once` repeat an effect. `durability`
                changes nothing, since every step is committed before the next one starts.

        Returns:
            The keys of the output schema that have a value. After a pause, `"__interrupt__"` lists
            each `Interrupt` that waits. Inside a node, the result is an `Output`.

        Raises:
            InvalidInputError: The input or the config is wrong.
            InvalidUpdateError: A node made a write that the state cannot take.
            PendingInterruptError: The thread is paused, and `input` is new input.
            UnknownInterruptError: `input` answers a pause that is not pending.
            GraphRecursionError: The run reached `recursion_limit`.
            RepeatedEffectError: A fork could repeat an effect.
            RunCancelledError: `cancel` stopped the run.
            ThreadBusyError: Another run held the thread for the saver's whole `busy_timeout`.
        """
        return run_sync(self._run(input, config or {}, options))

    async def ainvoke(
        self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]:
        """Run the graph to its end or to a pause. The async form of `invoke`."""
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
        """Run the graph as `invoke` does, and yield chunks as it goes.

        The run starts when the first chunk is asked for, and closing the stream stops it. The
        errors of `invoke` are raised by the iteration.

        Args:
            input: As for `invoke`.
            config: As for `invoke`.
            stream_mode: What to yield, or a list of several: `"updates"` for each node's writes,
                `"values"` for the state after each step, `"messages"` for messages, `"custom"` for
                what nodes give to their stream writer, and `"tasks"` for each task's start and end.
            subgraphs: Whether to yield the chunks of child graphs too.
            **options: As for `invoke`.

        Returns:
            A generator of chunks. With a list of modes, each item is `(mode, chunk)`. With
            `subgraphs`, it is `(namespace, chunk)` or `(namespace, mode, chunk)`.
        """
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
        """Run the graph, and yield chunks as it goes. The async form of `stream`."""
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
        _check_arguments(config, options)
        settings = config.get("configurable") or {}
        caller = current.get()
        context = options.get("context", UNSET)
        # Inside a node, only a saver and a thread of its own make this a run of its own.
        names_thread = "thread_id" in settings and not settings.get("checkpoint_ns")
        is_separate_run = self.checkpointer and names_thread
        if caller and not is_separate_run:
            return await wrapper.invoke(caller, self._plan, input, config, context, listener)
        if self.checkpointer:
            thread_id = _thread_id(config)
            metadata = RunMetadata(indexable(config.get("metadata") or {}))
            thread = self._threads().hold(thread_id, metadata)
        else:
            thread = Thread(settings.get("thread_id"), self._plan.codec)
        async with thread:
            if "checkpoint_id" in settings:
                await forks.read_all_if_forking(thread, config)
            runner = Runner(thread, self._plan, config, context)
            repeat_effects = options.get("repeat_effects", False)
            frame = await runner.execute(input, listener, repeat_effects=repeat_effects)
            return runner.output(frame)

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
        async with threads.hold(_thread_id(config), evict=True) as thread:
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
            _thread_id(config), call_id, took_effect=took_effect, actor=actor, note=note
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
        return await self._threads().signal(_thread_id(config), name, value, actor, signal_id)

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
        thread = await self._threads().read(_thread_id(config))
        return await thread.looking_back(Snapshots(thread, self._plan).at, config, subgraphs)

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
        """
        thread = run_sync(self._threads().read(_thread_id(config)))
        return Snapshots(thread, self._plan).history(config, filter, before, limit)

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        """Yield the thread's checkpoints, latest first. The async form of `get_state_history`."""
        thread = await self._threads().read(_thread_id(config))
        read = Snapshots(thread, self._plan).history
        history = await thread.looking_back(read, config, filter, before, limit)
        while snapshot := await thread.looking_back(next, history, None):
            yield snapshot

    def update_state(
        self,
        config: Config,
        values: Any,
        as_node: str | None = None,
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
                has, the last node that wrote counts as the writer.
            actor: Who edits, for the audit log.
            repeat_effects: Whether to allow a fork from before an effect, which may then run again.

        Returns:
            The config of the new checkpoint.

        Raises:
            InvalidInputError: The checkpoint or the child cannot be found.
            InvalidUpdateError: The state cannot take `values`.
            RepeatedEffectError: The fork could repeat an effect.
        """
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
        """Write to the thread's state from outside a run. The async form of `update_state`."""
        threads = self._threads()
        async with threads.hold(_thread_id(config)) as thread:
            return await threads.edit_on(thread, values, as_node, config, actor, repeat_effects)

    def _threads(self) -> GraphThreads:
        if self.checkpointer is None:
            raise InvalidInputError(
                f"Graph {self.name!r} keeps no threads. Compile it with one: "
                "builder.compile(checkpointer=InMemorySaver()). Read a child through its root."
            )
        return GraphThreads(self._plan, self.checkpointer)


def plan_of(graph: CompiledGraph) -> Plan:
    """Return a graph's plan, for a layer above that reads its keys or gives it another saver."""
    return graph._plan


def _thread_id(config: Config) -> str:
    settings = config.get("configurable") or {}
    thread_id = settings.get("thread_id")
    if thread_id is None:
        raise InvalidInputError('Name the thread: config={"configurable": {"thread_id": "..."}}')
    return thread_name(thread_id)


def _check_arguments(config: Config, options: RunOptions) -> None:
    if options:
        unknown = options.keys() - RunOptions.__optional_keys__
        if unknown:
            raise TypeError(f"Unknown arguments {sorted(unknown)}.")
    for name in ("recursion_limit", "max_concurrency"):
        limit = config.get(name)
        if limit is None:
            continue
        if not isinstance(limit, int) or limit < 1:
            raise InvalidInputError(f"{name} must be a whole number of 1 or more, not {limit!r}.")
