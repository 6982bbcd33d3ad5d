"""The functions by which a node or a tool reaches the run that it is in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..data_masks import masked, masks
from ..errors import GraphDefinitionError, InvalidInputError
from ..long_term.base_store import BaseStore, under_masks
from .node_runtime import ContextT, Runtime
from .pauses.response_schemas import read_schema
from .runtime import TaskRuntime, current_runtime


def get_runtime(context_schema: type[ContextT] | None = None) -> Runtime[ContextT]:
    """Return the `Runtime` of the node or tool that is running.

    Args:
        context_schema: The class of the run's context. Only type checkers read it.

    Raises:
        InvalidInputError: No graph is running here.
    """
    return current_runtime().for_users


def get_config() -> dict[str, Any]:
    """Return the config of the node or tool that is running, as `Runtime.config` does.

    Raises:
        InvalidInputError: No graph is running here.
    """
    return current_runtime().config


def get_store() -> BaseStore:
    """Return the long-term memory of the node or tool that is running, as `Runtime.store` does.

    Raises:
        InvalidInputError: No graph is running here.
        GraphDefinitionError: The run has neither a store nor a saver.
    """
    return store_of(current_runtime())


def store_of(runtime: TaskRuntime) -> BaseStore:
    """Return a task's long-term memory, or raise if it has none."""
    store: BaseStore | None = runtime.store
    if store is None:
        raise GraphDefinitionError(
            "This run has no store. Compile the graph with store=InMemoryStore(), or with a "
            "checkpointer, whose database then holds the store."
        )
    own = (*runtime.thread.masks, *masks.get())
    return under_masks(store, own) if own else store


def get_stream_writer() -> Callable[[Any], None]:
    """Return a function that sends a chunk to whoever streams this run in `custom` mode.

    Raises:
        InvalidInputError: No graph is running here.
    """
    return current_runtime().stream_writer


def interrupt(value: Any = None, *, key: str | None = None, response_schema: Any = None) -> Any:
    """Pause the run to ask a question, and return the answer once there is one.

    The answer comes with `Command(resume=...)`. The node then runs again from its start, and when
    it asks the same question, this returns at once.

    Args:
        value: The question, which the caller of the graph is shown. A question is known by it.
        key: A name to know the question by instead, so that its value may change.
        response_schema: The form of the answer: a pydantic model, a dataclass, a TypedDict or
            another type, which those who answer are shown as JSON Schema. If an answer does not
            fit, the pause goes on waiting, and the graph's caller gets pydantic's
            `ValidationError`. A JSON Schema itself, as a dict, is shown and checks nothing.

    Returns:
        The answer, as an instance of `response_schema` if that is a type.

    Raises:
        InvalidInputError: No graph is running here, or `key` is not text.
        GraphDefinitionError: The code that called it is not allowed to pause, or
            `response_schema` has no JSON Schema.
    """
    if not isinstance(key, str | None):
        raise InvalidInputError(f"The key of an interrupt is text, not {type(key).__name__}.")
    schema = None if response_schema is None else read_schema(response_schema)
    if masks.get():
        value = masked(value)
        key = masked(key)
    return current_runtime().ask(value, key, schema)
