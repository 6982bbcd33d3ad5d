"""Judges a trial by what it left in the backend, whatever the desk said that it had done."""

from dataclasses import replace

from handoffgraph.testing import Trial

from .backend import BOOKINGS, Backend, Payment


def check(trial: Trial) -> None:
    """Fail unless the backend has changed just as the case's `data` says, and in no other way."""
    backend: Backend = trial.context
    wanted = trial.case.data or {}

    due = [Payment(*each) for each in wanted.get("payments", [])]
    assert backend.payments == due, f"The payments are {backend.payments}, and should be {due}."

    for code, before in BOOKINGS.items():
        after = replace(before, **wanted.get("bookings", {}).get(code, {}))
        wrong = dict(vars(backend.bookings[code]).items() - vars(after).items())
        assert not wrong, f"{code} should not have {wrong}."

    tickets = len(backend.tickets)
    assert tickets == wanted.get("tickets", 0), f"Staff were given {tickets} tickets."
