"""Calling the user's functions, and ending a chat early."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core import call, takes
from .trials import Problem, named


class Ended(Exception):
    """The chat goes no further.

    Attributes:
        ending: Why, as in `Trial.ending`.
        problem: What keeps the trial from passing, if that does.
    """

    def __init__(self, ending: str, problem: Problem | None = None) -> None:
        self.ending = ending
        self.problem = problem


def broken(kind: str, text: str, error: BaseException | None = None) -> Ended:
    """Return the ending of a chat that says nothing about the desk."""
    return Ended("broken", Problem(kind, text, error))


async def make(factory: Callable[..., Any], case: Any) -> Any:
    """Call a factory, with the case if it is a function that needs an argument."""
    if isinstance(factory, type) or takes(factory, 0):
        return await call(factory)
    return await call(factory, case)


async def call_hook(name: str, hook: Callable[..., Any], *args: Any) -> Any:
    """Call a hook during a chat. Its error ends the chat, and is not held against the desk."""
    try:
        return await call(hook, *args)
    except Exception as error:
        raise broken("harness", f"{name} raised {named(error)}", error) from None
