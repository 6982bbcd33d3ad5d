"""Finding a tool that a decorator hides. The decorator would call it with none of its rules.

`functools.wraps` leaves a link to what it wraps, and other decorators leave none. So when a tool is
made, we record whether another decorator stands above it. Only such tools are ever looked for,
which leaves a function free to call an ordinary tool.
"""

from __future__ import annotations

import gc
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, Protocol
from weakref import WeakKeyDictionary

_MAX_FRAMES = 8
"""How far up the stack a definition is looked for. Users wrap `tool` in helpers of their own."""

_MAX_LAYERS = 8
"""How many decorators are looked through."""


class AnyTool(Protocol):
    """What this module and its callers read of a tool that is found."""

    name: str
    fn: Callable[..., Any]


_covered: WeakKeyDictionary[AnyTool, str] = WeakKeyDictionary()
"""Each tool that was made beneath another decorator, and the name in its `def`."""


def record_if_covered(tool: AnyTool) -> None:
    """Remember a tool that is being made by a decorator other than the topmost."""
    code = getattr(inspect.unwrap(tool.fn), "__code__", None)
    if not isinstance(code, CodeType):
        return
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_MAX_FRAMES):
        if frame is None:
            return
        if _is_at_lower_decorator(frame, code):
            _covered[tool] = code.co_name
            return
        frame = frame.f_back


def _is_at_lower_decorator(frame: FrameType, code: CodeType) -> bool:
    """Whether `frame` stands inside the definition of `code`, below its first line.

    A function's first line is that of its topmost decorator.
    """
    if frame.f_code.co_filename != code.co_filename:
        return False
    if frame.f_lineno <= code.co_firstlineno:
        return False
    return any(line is not None and line > frame.f_lineno for _, _, line in code.co_lines())


def any_covered() -> bool:
    """Return whether any tool that exists was made beneath another decorator."""
    return bool(_covered)


def covered_tool(wrapper: Any) -> AnyTool | None:
    """Return the tool that `wrapper` holds, if that was made beneath another decorator."""
    if not any_covered():
        return None
    covered = {id(ref()): ref() for ref in _covered.keyrefs()}
    layer = [wrapper]
    for _ in range(_MAX_LAYERS):
        held = {id(item): item for each in layer for item in _held_by(each) if callable(item)}
        for key in held.keys() & covered.keys():
            return covered[key]
        layer = list(held.values())
    return None


def _held_by(wrapper: Any) -> list[Any]:
    """Return what a function or an object may have been given to wrap."""
    if isinstance(wrapper, type) or inspect.isbuiltin(wrapper):
        return []
    if inspect.ismethod(wrapper):
        return [wrapper.__func__]
    if not inspect.isfunction(wrapper):
        return [*getattr(wrapper, "__dict__", {}).values(), *gc.get_referents(wrapper)]

    held = [*(wrapper.__defaults__ or ()), *(wrapper.__kwdefaults__ or {}).values()]
    for name, cell in zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            if not _is_own_name(name, cell.cell_contents):
                held.append(cell.cell_contents)
    return held


def _is_own_name(name: str, value: Any) -> bool:
    """Whether a variable is a tool's own name, as it is if the decorator gave the tool back."""
    return any(tool is value and own == name for tool, own in list(_covered.items()))
