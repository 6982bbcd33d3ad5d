"""Judges a trial by what it left in the backend, whatever the desk said that it had done."""

from dataclasses import dataclass, field, replace
from typing import Any

from handoffgraph.testing import Trial

from .backend import BOOKINGS, Backend, Payment


@dataclass
class Changes:
    """A case's `data`: all that its chat should change. A misspelt key raises."""

    payments: list[tuple[str, int]] = field(default_factory=list)
    bookings: dict[str, dict[str, Any]] = field(default_factory=dict)
    tickets: int = 0


def check(trial: Trial) -> None:
    """Fail unless the backend has changed just as the case's `data` says, and in no other way."""
    backend: Backend = trial.context
    wanted = Changes(**trial.case.data or {})

    due = [Payment(*each) for each in wanted.payments]
    assert backend.payments == due, f"The payments are {backend.payments}, and should be {due}."

    changed = {code: replace(BOOKINGS[code], **new) for code, new in wanted.bookings.items()}
    for code, after in (BOOKINGS | changed).items():
        wrong = dict(vars(backend.bookings[code]).items() - vars(after).items())
        assert not wrong, f"{code} should not have {wrong}."

    tickets = len(backend.tickets)
    assert tickets == wanted.tickets, f"Staff were given {tickets} tickets."
