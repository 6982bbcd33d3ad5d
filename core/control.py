"""What nodes and callers say to the runtime."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Final, Generic, TypeVar

from .errors import GraphDefinitionError, HandoffgraphError, is_fatal

START: Final = "__start__"
END: Final = "__end__"
INTERRUPT: Final = "__interrupt__"

N = TypeVar("N")
F = TypeVar("F")


class _Unset:
    def __repr__(self) -> str:
        return "<unset>"

    def __deepcopy__(self, memo: object) -> _Unset:
        return self


UNSET: Any = _Unset()


@dataclass(frozen=True, slots=True)
class Send:
    """Run `node` in the next step, with `arg` as its input in place of the state."""

    node: str
    arg: Any


@dataclass(frozen=True, slots=True)
class Overwrite:
    """A write that replaces a key's value, past its reducer."""

    value: Any


@dataclass(frozen=True, slots=True)
class Writes:
    """Several writes to one key, in the place of one."""

    values: tuple[Any, ...]

    @staticmethod
    def of(value: Any) -> tuple[Any, ...]:
        return value.values if type(value) is Writes else (value,)


@dataclass(frozen=True, slots=True, kw_only=True)
class Command(Generic[N]):
    """From a node: write `update` and go to `goto`, in the parent if `graph=Command.PARENT`.

    As a run's input: answer a pause with `resume`, recording `actor` as who answered. An
    operator's approval takes `role="operator"`.
    """

    PARENT: ClassVar[str] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = UNSET
    goto: Send | Sequence[Send | N] | N = ()
    actor: str | None = None
    role: str = "user"


@dataclass(frozen=True, slots=True)
class Interrupt:
    """A pause that waits for an answer."""

    value: Any
    id: str = ""


class Paused(BaseException):
    """Unwinds a task that waits for an answer. It passes through `except Exception`."""


_MISTAKES = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    HandoffgraphError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def _may_pass(error: Exception) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status >= 500
    return isinstance(error, ConnectionError | TimeoutError) or not isinstance(error, _MISTAKES)


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """When to run a failed node again. By default: not for errors that signal a mistake in code."""

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = _may_pass

    def __post_init__(self) -> None:
        if self.max_attempts < 1:
            raise GraphDefinitionError("RetryPolicy needs max_attempts of 1 or more.")

    def covers(self, error: Exception) -> bool:
        if is_fatal(error):
            return False
        if isinstance(self.retry_on, type):
            return isinstance(error, self.retry_on)
        if isinstance(self.retry_on, Sequence):
            return isinstance(error, tuple(self.retry_on))
        return self.retry_on(error)

    def delay(self, attempt: int) -> float:
        """Seconds to wait after failed attempt number `attempt`."""
        growth = self.backoff_factor ** min(attempt - 1, 64)
        seconds = min(self.max_interval, self.initial_interval * growth)
        return seconds * random.uniform(1, 1.5) if self.jitter else seconds


def native(node: F, *, commits: bool = False, close: Callable[..., Any] | None = None) -> F:
    """Mark an async node as one that the engine steps itself, under sync callers too.

    It is handed the state itself, not a copy, and must not change it. It awaits only the runtime's
    own coroutines; anything else goes through `on_loop` or `in_thread`. With `commits`, it
    calls `runtime.commit()` itself before anything happens, so one commit can serve two steps.

    `async def close(closing, runtime)`, or a method `__close__`, is asked for the node's last
    updates when an unfinished run is closed. It may be asked twice, and must record nothing.
    """
    vars(node).update(__native__=True, __commits__=commits, __close__=close)
    return node
