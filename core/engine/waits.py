"""`wait_for`: a pause that only a signal, or its time running out, can end."""

from __future__ import annotations

import datetime as dt
from typing import Any

from ..clock import to_span
from ..data_masks import masked
from ..errors import InvalidInputError
from ..journal.chain import check_label
from ..journal.requests import BY_SIGNAL
from .pauses.endings import Expired
from .runtime import current_runtime


def wait_for(
    name: str, timeout: dt.timedelta | float | None = None, *, prompt: str | None = None
) -> Any:
    """Pause the run until a signal of this name comes, and return its value.

    `Chat.signal` or `CompiledGraph.signal` sends one, and no answer can stand in for it. A signal
    that came first is taken at once. Each signal ends one wait.

    As after `interrupt`, the tool or node then runs again from its start, so put any effect that
    comes before the wait in `once`.

    Args:
        name: What to wait for. Put in it what tells one event from another, as in `"parcel:17"`.
        timeout: How long to wait from the first pause: a timedelta, or a number of seconds. By
            default there is no limit. With zero or less, only a signal that is kept can be taken.
        prompt: What a customer is shown meanwhile. They never see the name.

    Returns:
        The signal's value, or None if the time ran out.

    Raises:
        InvalidInputError: No graph is running here, or an argument cannot be used.
        GraphDefinitionError: The code that called it is not allowed to pause.
    """
    check_label("A signal's name", name)
    span = 0 if _is_over(timeout) else to_span(timeout)
    if timeout is not None and span is None:
        raise InvalidInputError(
            f"The timeout of wait_for is {timeout!r}. Give a timedelta or a number of seconds, "
            "of 100 years at most."
        )
    if not isinstance(prompt, str | None):
        raise InvalidInputError(f"The prompt of wait_for is text, not {type(prompt).__name__}.")

    runtime = current_runtime()
    about: dict[str, Any] = {"approver": BY_SIGNAL, "signal": name, "prompt": masked(prompt)}
    if span is not None:
        about["expires"] = runtime.thread.now() + span
    value = runtime.ask({"signal": name}, f"wait_for({name!r})", **about)
    return None if isinstance(value, Expired) else value


def _is_over(timeout: object) -> bool:
    """Return whether a timeout is zero or less, as the time until a date is once that has come."""
    if isinstance(timeout, dt.timedelta):
        return timeout <= dt.timedelta()
    return isinstance(timeout, int | float) and not isinstance(timeout, bool) and timeout <= 0
