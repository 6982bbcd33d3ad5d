"""The methods of a compiled graph that run it. Each sync method drives its async twin."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, overload

from ..concurrency import Channel, Coro, aiterate, iterate, run_sync
from ..configs import Config, merge_configs
from ..control import UNSET, Command
from ..data_masks import MASKS_TAG, masked, masking, masks
from ..engine.history import forks
from ..engine.listener import Listener
from ..engine.loop import wrapper
from ..engine.loop.tasks import MAX_THREADS
from ..engine.runner import Runner
from ..engine.runtime import current
from ..engine.thread import Thread
from ..errors import InvalidInputError
from ..journal.metadata import RunMetadata, indexable
from ..plan.plan import Plan
from ..plan.schema import DictSchema
from .base import GraphBase, Names, breakpoints, check_limits, copy_plan, listed, thread_id_in
from .batches import Outcome, raise_for, run_batch
from .chunks import Chunks, GraphOutput, output_keys, shape_result
from .options import CallOptions, RunOptions, check_options

Configs = Config | Sequence[Config | None] | None
"""The config of all the inputs of a batch, or one for each."""

_PLAIN = frozenset({"context", "repeat_effects"})
"""The options that need no check, and leave a run's plan and its result's form as they are."""


class RunningGraph(GraphBase):
    """The part of `CompiledGraph` that starts runs."""

    @overload
    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]: ...

    @overload
    def invoke(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        **options: Unpack[RunOptions],
    ) -> GraphOutput: ...

    @overload
    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]
    ) -> Any: ...

    def invoke(
        self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]
    ) -> Any:
        """Run the graph to its end or to a pause, and return its state.

        Called inside a node, the graph runs as that node's child, unless it has a checkpointer and
        `config` names a thread for it. An error that a node raises reaches the caller as it is.

        Args:
            input: The first writes to the state. None continues the thread's last run, and
                `Command(resume=...)` answers its pause.
            config: The run's settings. `configurable` holds `thread_id`, and `checkpoint_id` to
                fork from a past checkpoint. `recursion_limit` bounds the steps, and
                `max_concurrency` the nodes that run at once. `metadata` labels the thread.
                A key that is none of a config's own counts as one of `configurable`.
            **options: Any of these:

                - `context` reaches nodes as `runtime.context`, and is never stored.
                - `repeat_effects=True` lets a fork or an open `once` repeat an effect.
                - `interrupt_before` and `interrupt_after` name nodes, or are `"*"` for all. For
                  this call, each takes the place of what was given to `compile`.
                - `output_keys` is a list of the keys to return, or one key to return its value.
                - `version="v2"` returns a `GraphOutput`.
                - `stream_mode`, unless it is `"values"`, returns a list of what `stream` would
                  yield. `subgraphs` is then as for `stream`.
                - `print_mode` names stream modes whose chunks are printed. `debug=True` prints
                  `values` and `updates`.
                - `durability` changes nothing: each step is committed before the next one starts.

        Returns:
            The keys of the output schema that have a value. After a pause, they include what the
            step's finished tasks wrote, and `"__interrupt__"` lists each `Interrupt` that waits.
            Inside a node, the result is an `Output`.

        Raises:
            InvalidInputError: The input, the config or an option is wrong.
            InvalidUpdateError: A node made a write that the state cannot take.
            PendingInterruptError: The thread is paused, and `input` is new input.
            UnknownInterruptError: `input` answers a pause that is not pending.
            GraphRecursionError: The run reached `recursion_limit`.
            NodeTimeoutError: A node or a step ran past its time.
            RepeatedEffectError: A fork could repeat an effect.
            RunCancelledError: `cancel` stopped the run.
            ThreadBusyError: Another run held the thread for the saver's whole `busy_timeout`.
        """
        return run_sync(self._invoke(input, config, options))

    @overload
    async def ainvoke(
        self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Any]: ...

    @overload
    async def ainvoke(
        self,
        input: Any,
        config: Config | None = None,
        *,
        version: Literal["v2"],
        **options: Unpack[RunOptions],
    ) -> GraphOutput: ...

    @overload
    async def ainvoke(
        self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]
    ) -> Any: ...

    async def ainvoke(
        self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]
    ) -> Any:
        """Run the graph to its end or to a pause. The async form of `invoke`."""
        return await self._invoke(input, config, options)

    def stream(
        self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]
    ) -> Generator[Any, None, None]:
        """Run the graph as `invoke` does, and yield chunks as it goes.

        The run starts when the first chunk is asked for, and closing the stream stops it. The
        errors of `invoke` are raised by the iteration.

        Args:
            input: As for `invoke`.
            config: As for `invoke`.
            **options: Those of `invoke`. `subgraphs=True` yields the chunks of child graphs too,
                and `output_keys` narrows `values` and `updates`. `stream_mode` is one of these, or
                a list of several:

                - `"updates"`, the default: each node's writes.
                - `"values"`: the state after each step.
                - `"messages"`: messages and tokens.
                - `"custom"`: what nodes give to their stream writer.
                - `"tasks"`: each task's start and end.
                - `"checkpoints"`: each checkpoint, if the run has a saver.
                - `"debug"`: both of the last two, each with its step and time.

        Returns:
            A generator of chunks. With a list of modes, each item is `(mode, chunk)`. With
            `subgraphs`, it is `(namespace, chunk)` or `(namespace, mode, chunk)`. With
            `version="v2"`, it is always a `StreamPart`.
        """
        return iterate(partial(self._feed, input, config, options))

    def astream(
        self, input: Any, config: Config | None = None, **options: Unpack[CallOptions]
    ) -> AsyncGenerator[Any, None]:
        """Run the graph, and yield chunks as it goes. The async form of `stream`."""
        return aiterate(partial(self._feed, input, config, options))

    # Batches

    def batch(
        self,
        inputs: Iterable[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[CallOptions],
    ) -> list[Any]:
        """Run `invoke` on each input, side by side, and return the results in the inputs' order.

        Every input is run, also after one has failed, and no run is cut short for another's error.

        Args:
            inputs: The input of each run.
            config: The config of all the runs, or a list with one for each, as runs on different
                threads need. The first's `max_concurrency`, or else 64, bounds the runs at once.
            return_exceptions: Whether a run's error stands in the list in place of its result.
                If not, the first input's that failed is raised, once all the runs have ended.
            **options: As for `invoke`.

        Returns:
            What `invoke` returned for each input.

        Raises:
            InvalidInputError: There are more or fewer configs than inputs.
        """
        return run_sync(self.abatch(inputs, config, return_exceptions=return_exceptions, **options))

    async def abatch(
        self,
        inputs: Iterable[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[CallOptions],
    ) -> list[Any]:
        """Run the graph on each input, side by side. The async form of `batch`."""
        outcomes: list[Outcome] = []
        await self._batch(inputs, config, options, outcomes.append)
        raise_for([each for each in outcomes if not each.is_returned(return_exceptions)])
        return [each.result for each in sorted(outcomes)]

    def batch_as_completed(
        self,
        inputs: Iterable[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[CallOptions],
    ) -> Generator[tuple[int, Any], None, None]:
        """Run the inputs as `batch` does, and yield each result as soon as it is there.

        Closing the generator stops the runs that have not ended.

        Args:
            inputs: As for `batch`.
            config: As for `batch`.
            return_exceptions: As for `batch`. An error that is raised comes after all the results.
            **options: As for `invoke`.

        Returns:
            A generator of pairs: an input's index, and its result.
        """
        return iterate(partial(self._feed_batch, inputs, config, options, return_exceptions))

    def abatch_as_completed(
        self,
        inputs: Iterable[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **options: Unpack[CallOptions],
    ) -> AsyncGenerator[tuple[int, Any], None]:
        """Yield each input's result as it comes. The async form of `batch_as_completed`."""
        return aiterate(partial(self._feed_batch, inputs, config, options, return_exceptions))

    async def _feed_batch(
        self,
        inputs: Iterable[Any],
        config: Configs,
        options: CallOptions,
        return_exceptions: bool,
        channel: Channel,
    ) -> None:
        held: list[Outcome] = []

        def report(outcome: Outcome) -> None:
            if outcome.is_returned(return_exceptions):
                channel.put((outcome.place, outcome.result))
            else:
                held.append(outcome)

        await self._batch(inputs, config, options, report)
        raise_for(held)

    async def _batch(
        self,
        inputs: Iterable[Any],
        config: Configs,
        options: CallOptions,
        report: Callable[[Outcome], None],
    ) -> None:
        self._plan_for(options)  # a mistake in the call is not one input's error
        if isinstance(inputs, Mapping | str):
            raise InvalidInputError("A batch takes a list of inputs. For one input, call invoke.")
        inputs = list(inputs)
        is_list = isinstance(config, list | tuple)
        configs: Any = config if is_list else [config] * len(inputs)
        if len(configs) != len(inputs):
            raise InvalidInputError(
                f"There are {len(configs)} configs for {len(inputs)} inputs. Give one config for "
                "all, or a list with one for each."
            )
        if not inputs:
            return
        first = self._config(configs[0])
        check_limits(first)
        jobs = [partial(self._invoke, *pair, options) for pair in zip(inputs, configs, strict=True)]
        await run_batch(jobs, first.get("max_concurrency") or MAX_THREADS, report)

    # One run

    def _invoke(self, input: Any, config: Config | None, options: CallOptions) -> Coro[Any]:
        if _PLAIN.issuperset(options) and not self.debug:
            return self._run(self._plan, input, config, options, None)
        return self._run_and_shape(input, config, options)

    async def _run_and_shape(self, input: Any, config: Config | None, options: CallOptions) -> Any:
        plan = self._plan_for(options)
        items: list[Any] = []
        modes = options.get("stream_mode", "values")
        if modes != "values":
            listener = self._chunks(options, modes, items.append).listener()
            await self._run(plan, input, config, options, listener, has_output=False)
            return items
        keys = output_keys(plan, options)
        if keys is not None:
            plan = copy_plan(plan)
            plan.output = DictSchema("output", {key: plan.keys[key] for key in listed(keys)}, {})
        printer = None
        if self._printed(options):
            printer = self._chunks(options, (), items.append).listener()
        result = await self._run(plan, input, config, options, printer)
        return shape_result(plan, result, keys, options)

    async def _feed(
        self, input: Any, config: Config | None, options: CallOptions, channel: Channel
    ) -> None:
        plan = self._plan_for(options)
        listener = self._chunks(options, options.get("stream_mode"), channel.put).listener(channel)
        await self._run(plan, input, config, options, listener, has_output=False)

    def _plan_for(self, options: CallOptions) -> Plan:
        """Check a call's options, and return the plan with that call's breakpoints."""
        check_options(options)
        plan = self._plan
        if before := options.get("interrupt_before"):
            plan = copy_plan(plan)
            plan.before = breakpoints(plan, before)
        if after := options.get("interrupt_after"):
            plan = copy_plan(plan)
            plan.after = breakpoints(plan, after)
        return plan

    def _chunks(
        self, options: CallOptions, modes: Names | None, deliver: Callable[[Any], None]
    ) -> Chunks:
        modes = self.stream_mode if modes is None else modes
        return Chunks(self._plan, options, modes, self._printed(options), deliver)

    def _printed(self, options: CallOptions) -> Names:
        """Return the modes whose chunks a call prints."""
        debug = options.get("debug")
        is_debugged = self.debug if debug is None else debug
        modes = options.get("print_mode") or ()
        return [*listed(modes), "values", "updates"] if is_debugged else modes

    async def _run(
        self,
        plan: Plan,
        input: Any,
        given: Config | None,
        options: CallOptions,
        listener: Listener | None,
        *,
        has_output: bool = True,
    ) -> Any:
        """Run `plan` as a root or as a child. A stream has no use for a copy of its output."""
        own = plan.tags.get(MASKS_TAG)
        if own and not set(own).issubset(masks.get()):
            with masking(own):
                return await self._run(plan, input, given, options, listener, has_output=has_output)
        if masks.get():
            input = _masked_input(input)
        config = self._config(given)
        if config:
            check_limits(config)
        settings = config.get("configurable") or {}
        caller = current.get()
        context = options.get("context", UNSET)
        # Inside a node, only a saver and a thread of its own make this a run of its own.
        names_thread = "thread_id" in settings and not settings.get("checkpoint_ns")
        is_separate_run = self.checkpointer and names_thread
        if caller and not is_separate_run:
            if plan.config:  # its tags and callbacks add to those of the graphs around it
                config = merge_configs(caller.frame.config, config)
            return await wrapper.invoke(caller, plan, input, config, context, listener)
        labels = config.get("metadata")
        metadata = RunMetadata(indexable(labels) if labels else {})
        if self.checkpointer:
            thread = self._threads().hold(thread_id_in(settings), metadata)
        else:
            thread = Thread(settings.get("thread_id"), plan.codec, metadata=metadata)
        async with thread:
            if "checkpoint_id" in settings:
                await forks.read_all_if_forking(thread, config)
            runner = Runner(thread, plan, config, context)
            repeat_effects = options.get("repeat_effects", False)
            frame = await runner.execute(input, listener, repeat_effects=repeat_effects)
            if frame.tasks:
                runner.raise_refusal()
            return runner.output(frame) if has_output else {}


def _masked_input(input: Any) -> Any:
    """Return an input under the masks in force. Answers are masked once they are told from ids."""
    if isinstance(input, Command):
        return replace(input, update=masked(input.update), goto=masked(input.goto))
    return masked(input)
