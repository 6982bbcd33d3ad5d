"""Finding the user's objects from `module:name`."""

import copy
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from .. import (
    Agent,
    CompiledGraph,
    InvalidInputError,
    ModelConfigError,
    OpenAIModel,
    StateGraph,
    ThreadInfo,
)


def find(target: str) -> Any:
    module_name, _, name = target.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise InvalidInputError(
            f"{target!r} is not module:name. For Desk in app.py, give app:Desk."
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports
        raise InvalidInputError(
            f"There is no module {module_name!r} in {os.getcwd()}. "
            "Run this from its folder, and leave out the .py."
        ) from None
    if not hasattr(module, name):
        raise InvalidInputError(f"Module {module_name!r} has no {name!r}. Check the spelling.")
    return getattr(module, name)


def load_app(target: str, model: str | None = None) -> Agent | CompiledGraph:
    found = find(target)
    if isinstance(found, type) and issubclass(found, Agent):
        found = found()
    elif isinstance(found, StateGraph):
        found = found.compile()
    if not isinstance(found, Agent | CompiledGraph):
        raise InvalidInputError(f"{target} is not an agent class, an agent or a graph.")
    if model is None:
        return found
    if isinstance(found, CompiledGraph):
        raise InvalidInputError(f"{target} is a graph, which takes no --model.")
    return with_model(found, OpenAIModel(model))


def with_model(agent: Agent, model: Any) -> Agent:
    agent = copy.copy(agent)
    agent.model = model
    return agent


def never_run(app: Agent | CompiledGraph) -> Agent | CompiledGraph:
    """For a command that calls no model, and so must not ask for one."""
    return with_model(app, _no_model) if isinstance(app, Agent) and without_model(app) else app


def _no_model(ctx: Any) -> NoReturn:
    raise ModelConfigError("This team was built only to be looked at.")


def as_agent(app: Agent | CompiledGraph) -> Agent:
    """What can hold a conversation. Its mistakes show now, before any file is made."""
    if isinstance(app, CompiledGraph):
        if "messages" not in app.plan.keys:
            raise InvalidInputError(
                "This graph's state has no `messages`, so it cannot chat. Base it on MessagesState."
            )
        app = Agent.from_graph(CompiledGraph(app.plan, None), name="graph", description=app.name)
    if lacking := without_model(app):
        raise InvalidInputError(
            f"Agent {lacking!r} has no model. Pass --model NAME, or set one in its class."
        )
    app.chat()
    return app


def without_model(agent: Agent) -> str | None:
    """Members take the top agent's model, so only that one can be missing."""
    return agent.name if agent.model is None and not hasattr(agent, "graph") else None


def load_context(target: str | None) -> Any:
    found = None if target is None else find(target)
    if inspect.iscoroutinefunction(found):
        raise InvalidInputError(f"{target} is async. Give an object, or a plain function.")
    is_factory = inspect.isclass(found) or inspect.isroutine(found) or isinstance(found, partial)
    if is_factory and _needs_arguments(found):
        raise InvalidInputError(
            f"{target} needs arguments, and would be called with none. Only `worker`, `approve` "
            "and `reject` pass one, the thread, and only to a function."
        )
    return found() if is_factory else found  # type: ignore[misc]


def _needs_arguments(factory: Any) -> bool:
    try:
        inspect.signature(factory).bind()
    except (TypeError, ValueError) as error:
        return isinstance(error, TypeError)  # else it is a built-in with no signature, like dict
    return False


def context_factory(target: str | None) -> Callable[[ThreadInfo], Any]:
    """A function that takes an argument is called for each run. Anything else is made once."""
    found = target and find(target)
    if (inspect.isroutine(found) or isinstance(found, partial)) and _takes_argument(found):
        return found
    made = load_context(target)
    return lambda thread: made


def _takes_argument(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.kind <= each.VAR_POSITIONAL for each in parameters)
