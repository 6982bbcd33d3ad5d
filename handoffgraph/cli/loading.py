"""Finding the user's objects from `module:name`."""

import copy
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, cast

from .. import (
    Agent,
    CompiledGraph,
    InvalidInputError,
    ModelConfigError,
    OpenAIModel,
    StateGraph,
    ThreadInfo,
)
from ..hosting import graph_as_agent, needs_model


def find(target: str) -> Any:
    """Import and return the object that `module:name` names, looking in this folder first."""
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
    """Return the agent or graph that `target` names. `model` names an OpenAI model for it."""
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
    """Return a copy of `agent` that has this model."""
    agent = copy.copy(agent)
    agent.model = model
    return agent


def never_run(app: Agent | CompiledGraph) -> Agent | CompiledGraph:
    """Return the app with a stand-in for a missing model, for a command that calls none."""
    if isinstance(app, Agent) and needs_model(app):
        return with_model(app, _no_model)
    return app


def _no_model(ctx: Any) -> NoReturn:
    raise ModelConfigError("This team was built only to be looked at.")


def as_agent(app: Agent | CompiledGraph) -> Agent:
    """Return the app as an agent that can chat. Its mistakes show now, before any file is made."""
    agent = graph_as_agent(app) if isinstance(app, CompiledGraph) else app
    if needs_model(agent):
        raise InvalidInputError(
            f"Agent {agent.name!r} has no model. Pass --model NAME, or set one in its class."
        )
    agent.chat()
    return agent


def load_context(target: str | None, db: str | None) -> Any:
    """Return the object that `target` names, or what it makes if it is a class or a function.

    A class with a method `beside_threads` is made by that, so that it can keep its data in `db`.
    """
    if target is None:
        return None
    found = find(target)
    if db and inspect.isclass(found) and hasattr(found, "beside_threads"):
        return found.beside_threads(db)
    if inspect.iscoroutinefunction(found):
        raise InvalidInputError(f"{target} is async. Give an object, or a plain function.")
    if not (inspect.isclass(found) or _is_function(found)):
        return found
    if not _accepts(found):
        raise InvalidInputError(
            f"{target} needs arguments, and would be called with none. Only `worker` and the "
            "commands that continue a turn pass one, the thread, and only to a function."
        )
    return found()


def _is_function(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, partial)


def _accepts(function: Callable[..., Any], *arguments: Any) -> bool:
    """Return whether a function or a class can be called with these arguments."""
    try:
        _signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature, like dict
        return True
    return True


def context_factory(target: str | None, db: str | None) -> Callable[[ThreadInfo], Any]:
    """Return a function that gives a thread's context.

    A target that is a function with an argument is called for each run. Any other is made once.
    """
    found: Any = find(target) if target else None
    if _is_function(found) and _takes_argument(found):
        return cast("Callable[[ThreadInfo], Any]", found)
    made = load_context(target, db)
    return lambda thread: made


def load_notify(target: str | None) -> Callable[..., Any] | None:
    """Return the function that `--notify` names, or raise if it cannot take an inbox item."""
    if target is None:
        return None
    found = find(target)
    if not callable(found) or not _accepts(found, None):
        raise InvalidInputError(f"--notify needs a function of one inbox item. {target} is not.")
    return cast("Callable[..., Any]", found)


def _takes_argument(function: Callable[..., Any]) -> bool:
    parameters = _signature(function).parameters.values()
    return any(each.kind <= each.VAR_POSITIONAL for each in parameters)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return a signature, even if an annotation names something that only a type checker sees."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
