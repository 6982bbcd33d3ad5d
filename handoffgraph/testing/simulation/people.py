"""Who answers the requests that are not the customer's: operators, and the senders of signals."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...core import Approve, Reject, Request, takes
from ...tools import is_repeat
from ..lost_replies import Calls
from .hooks import broken, call_hook
from .trials import Problem, Trial


class People:
    """Answers with the user's hook, or else from the case, or else as safely as can be."""

    def __init__(self, trial: Trial, calls: Calls, hook: Callable[..., Any] | None) -> None:
        self._trial = trial
        self._calls = calls
        self._hook = hook
        self._asked: set[str] = set()
        self._unanswered: list[str] = []

    async def answer(self, request: Request) -> Any:
        """Return the answer or the signal's value, or None if nobody has one."""
        answer = None
        self._asked.add(_name_of(request))
        if self._hook:
            args = (request, self._trial) if takes(self._hook, 2) else (request,)
            answer = await call_hook("answer", self._hook, *args)
        if answer is None:
            answer = await self._by_default(request)
        return _as_verdict(request, answer) if request.is_approval else answer

    def unused_answers(self) -> list[Problem]:
        """Return a problem if the case answers nobody under one name, and lacks another.

        A signal's name shows only when a tool waits for it, so only now can a slip be seen.
        """
        unused = [name for name in self._trial.case.answers if name not in self._asked]
        if not (unused and self._unanswered):
            return []
        lacking = self._unanswered[0]
        text = (
            f"answers has {unused[0]!r}, which nothing asked for, and lacks {lacking!r}, which the "
            f"chat waited for. Correct the name, or give {lacking!r} the answer None (null)."
        )
        return [Problem("harness", text)]

    async def _by_default(self, request: Request) -> Any:
        answers = self._trial.case.answers
        if not is_repeat(request):
            name = _name_of(request)
            if name not in answers:
                self._unanswered.append(name)
            return answers.get(name)
        if await self._may_have_run(request.tool):
            return Reject("It may have run already.")
        return Approve()

    async def _may_have_run(self, tool: str | None) -> bool:
        """Return whether an open call of this tool reached its code, as an operator would find out.

        One that a crash cut off before that has done nothing.
        """
        for call in await self._trial.chat.aopen_calls():
            for attempt in call.attempts:
                if attempt.counts_for(tool or ""):
                    outermost = attempt.around or attempt
                    if outermost.key in self._calls.began:
                        return True
        return False


def _name_of(request: Request) -> str:
    """Return the key of a case's `answers` that is for this request."""
    return request.signal or request.approver


def _as_verdict(request: Request, answer: Any) -> Approve | Reject:
    if isinstance(answer, Approve | Reject):
        return answer
    if answer is True:
        return Approve()
    if answer is None or answer is False:
        return Reject("It was not approved.")
    raise broken(
        "harness",
        f"The answer for {request.approver!r} to approve {request.tool} is {answer!r}. "
        "Give True, False, Approve() or Reject().",
    )
