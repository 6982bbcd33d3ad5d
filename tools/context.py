"""ToolContext: what tools, checks, guardrails and instructions are handed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Generic, NoReturn, overload

from typing_extensions import TypeVar

from ..core import (
    AnyMessage,
    BaseStore,
    Coro,
    GraphDefinitionError,
    InMemoryStore,
    InvalidInputError,
    InvalidUpdateError,
    freeze,
    masked,
    run_sync,
    store_of,
)

ContextT = TypeVar("ContextT", covariant=True, default=Any)
ScratchT = TypeVar("ScratchT", covariant=True, default=Any)
T = TypeVar("T")
Prompt = str | AnyMessage | Sequence[AnyMessage]


class ReadOnly(Mapping[str, Any]):
    """Values to read as attributes or items. A change to one raises, at any depth."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.__dict__["_values"] = values

    def __getitem__(self, key: str) -> Any:
        return freeze(self.__dict__["_values"][key], _how_to_write(key))

    def __iter__(self) -> Iterator[str]:
        yield from self.__dict__["_values"]

    def __len__(self) -> int:
        return len(self.__dict__["_values"])

    def __repr__(self) -> str:
        return repr(dict(self))

    def __getattr__(self, key: str) -> Any:
        if key not in self.__dict__.get("_values", ()):
            raise AttributeError(f"The key {key!r} is not declared, or has no value yet.")
        return self[key]

    def __setattr__(self, key: str, value: Any) -> NoReturn:
        raise InvalidUpdateError(_how_to_write(key))

    def __delattr__(self, key: str) -> NoReturn:
        raise InvalidUpdateError(_how_to_write(key))

    __setitem__ = __setattr__
    __delitem__ = __delattr__


def _how_to_write(key: str) -> str:
    return f"To write {key!r}, return Command(update={{{key!r}: ...}})."


NOTHING = ReadOnly({})
_HOW_TO_UPDATE = "To change a thread's metadata, call saver.update_metadata between its turns."


def agent_name(agent: Any) -> str:
    """Return the name of an agent, given as a class, an instance or that name."""
    return agent if isinstance(agent, str) else str(agent.name)


@dataclass(slots=True, kw_only=True, repr=False)
class ToolContext(Generic[ContextT, ScratchT]):
    """What a tool, a check, a guardrail or an agent's instructions can see and do.

    A tool gets one through a parameter of this type, or through an untyped one named `ctx`. The
    model does not see that parameter. `ToolContext[Context, Scratch]` gives the types of `context`
    and `scratch`, and both are optional. For a unit test, `handoffgraph.testing.tool_context` makes
    one.

    Attributes:
        context: The run's context: dependencies and secrets. It is never stored.
        scratch: The agent's private `Scratch`, or None. Change it in place. A tool's changes are
            saved with the end of its call.
        shared: An agent's `Shared` keys or, under a `ToolNode`, the graph's state. Read them as
            attributes or items. To write one, return `Command(update=...)` from the tool.
        input: The typed task or handoff payload that the agent works on, or None.
        agent: The agent's name. None under a `ToolNode`.
        thread_id: The id of the thread, or None if the run has none.
        tool_call_id: The model's id for this call. None outside a tool call.
        idempotency_key: A key to give a payment provider or the like. It is the same for every
            attempt at one call and for a repeat of an open call, and different for any other.
        approved_by: The actor who approved this call, if one was asked and named. Of several, the
            last.
        approvers: All the actors who approved it, in order.
    """

    context: ContextT
    scratch: ScratchT = None  # type: ignore[assignment]  # an agent without one types it as Any
    shared: Any = field(default_factory=lambda: NOTHING)
    input: Any = None
    agent: str | None = None
    thread_id: str | None = None
    tool_call_id: str | None = None
    idempotency_key: str = ""
    approved_by: str | None = None
    approvers: tuple[str, ...] = ()
    _progress: Callable[[str], None]
    _outputs: Callable[[Any], list[Any]]
    _run: Any
    """What has the run's `store` and its `thread`."""
    _ask: Callable[..., Coro[Any]] | None = None
    _metadata: Mapping[str, Any] | None = None

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The thread's metadata, such as its tenant. A change to it raises, at any depth.

        In a graph, with a checkpointer or without, it has the JSON items of `config["metadata"]`.
        """
        if self._metadata is None:  # it cannot change while a run holds the thread
            self._metadata = freeze(self._run.thread.metadata, _HOW_TO_UPDATE)
        return self._metadata

    @property
    def store(self) -> BaseStore:
        """The long-term memory that all threads share: the saver's, or a graph's own `store`.

        Raises:
            GraphDefinitionError: The run has neither a store nor a saver.
        """
        return store_of(self._run)

    def progress(self, text: str) -> None:
        """Tell the user what is happening, while the work goes on.

        A chat streams it as a `ProgressEvent`. Under a `ToolNode` it goes to the `custom` stream,
        as `{"type": "progress", "text": text}`.

        Args:
            text: What to show.
        """
        self._progress(masked(str(text)))

    def outputs(self, agent: Any) -> list[Any]:
        """Return the results that an agent has given so far in this thread, oldest first.

        Args:
            agent: The agent's class, its instance or its name.

        Returns:
            The typed output of each result, or else its text. Failures are left out.

        Raises:
            GraphDefinitionError: `agent` is a name that neither the graph nor the thread knows.
        """
        return self._outputs(agent)

    @overload
    def ask(
        self, prompt: Prompt, *, instructions: str = "", output: None = None, model: Any = None
    ) -> str: ...
    @overload
    def ask(
        self, prompt: Prompt, *, instructions: str = "", output: type[T], model: Any = None
    ) -> T: ...
    def ask(
        self, prompt: Prompt, *, instructions: str = "", output: Any = None, model: Any = None
    ) -> Any:
        """Ask a model one question, from a guardrail or a tool, and return its answer.

        The call is journaled, traced, and counted in the turn's usage and limits. It has no tools,
        passes no guardrail and is never streamed. A resumed turn gets the recorded answer.

        Args:
            prompt: Text, a message, or a list of messages.
            instructions: The system prompt. The agent's own is not sent.
            output: A pydantic model class that the answer must fit.
            model: The model to ask. By default it is the agent's.

        Returns:
            The answer's text, or an instance of `output`.

        Raises:
            LimitError: One of the `Limits` forbids the call.
            OutputError: No answer was usable, within the agent's `retries`.
            ModelError: The call failed.
            GraphDefinitionError: No agent runs this code, as under a `ToolNode`.
        """
        return run_sync(self.aask(prompt, instructions=instructions, output=output, model=model))

    @overload
    async def aask(
        self, prompt: Prompt, *, instructions: str = "", output: None = None, model: Any = None
    ) -> str: ...
    @overload
    async def aask(
        self, prompt: Prompt, *, instructions: str = "", output: type[T], model: Any = None
    ) -> T: ...
    async def aask(
        self, prompt: Prompt, *, instructions: str = "", output: Any = None, model: Any = None
    ) -> Any:
        """The async form of `ask`."""
        if self._ask is None:
            raise GraphDefinitionError(
                "ctx.ask works in an agent's tools and guardrails. Under a ToolNode, call a model "
                "yourself."
            )
        return await self._ask(self, prompt, instructions, output, model)


def tool_context(
    *,
    context: Any = None,
    scratch: Any = None,
    shared: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    outputs: Mapping[Any, Sequence[Any]] | None = None,
    answers: Sequence[Any] = (),
    progress: Callable[[str], None] = lambda text: None,
    store: BaseStore | None = None,
    thread_id: str = "test",
    idempotency_key: str = "0" * 32,
    **fields: Any,
) -> ToolContext[Any]:
    """Make a `ToolContext` for calling one tool in a unit test.

    Args:
        context: The run's context.
        scratch: An instance of the agent's `Scratch`.
        shared: The values of the `Shared` keys. The tool gets them read-only.
        metadata: The thread's metadata.
        outputs: What `ctx.outputs` returns for each agent, as in `{Checker: [verdict]}`.
        answers: What `ctx.ask` returns, in order.
        progress: Called with the text of each `ctx.progress`.
        store: The long-term memory. By default, an empty `InMemoryStore`.
        thread_id: The id of the thread.
        idempotency_key: The call's idempotency key.
        **fields: Any other attribute of `ToolContext`, such as `input` or `approved_by`.

    Returns:
        The context, to pass to the tool as an ordinary argument.

    Raises:
        InvalidInputError: `outputs` is not a mapping.
    """
    if not isinstance(outputs, Mapping | None):
        raise InvalidInputError("outputs maps agents to their results: {Checker: [verdict]}")
    results = {agent_name(agent): list(each) for agent, each in (outputs or {}).items()}
    thread = SimpleNamespace(metadata=dict(metadata or {}), masks=())
    unused = list(answers)

    async def next_answer(*question: Any) -> Any:
        if not unused:
            raise InvalidInputError(
                "ctx.ask has no answer left. Add one to tool_context(answers=)."
            )
        return unused.pop(0)

    return ToolContext(
        context=context,
        scratch=scratch,
        shared=ReadOnly(shared or {}),
        thread_id=thread_id,
        idempotency_key=idempotency_key,
        _ask=next_answer,
        _progress=progress,
        _outputs=lambda agent: results.get(agent_name(agent), []),
        _run=SimpleNamespace(store=InMemoryStore() if store is None else store, thread=thread),
        **fields,
    )
