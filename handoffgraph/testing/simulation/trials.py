"""One chat with a simulated customer, and what came of it."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...agents import Agent, Chat, Reply, TurnCall
from ...core import Codec, ThreadReader, Usage, journals_of, sum_usage
from .cases import Case

_NOT_THE_DESKS = {"customer", "harness"}
_NOTHING = sum_usage([])


class Line(NamedTuple):
    """Something that the customer said, or was shown.

    Attributes:
        speaker: `"customer"` or `"desk"`.
        text: A message, a question, an answer, or a note such as a receipt.
    """

    speaker: str
    text: str


@dataclass(frozen=True)
class Problem:
    """One reason why a trial did not pass.

    Attributes:
        kind: The desk's are `"ending"`, `"invariant"`, `"expect"` and `"check"`. With `"provider"`,
            its model was down or set up wrongly. With `"customer"`, the customer's model failed.
            With `"harness"`, your check, one of your hooks or the case did.
        text: What happened, as any `Redact` of the team leaves it.
        error: The exception, with its traceback, if there was one.
    """

    kind: str
    text: str
    error: BaseException | None = field(default=None, repr=False, compare=False)


@dataclass(eq=False)
class Trial:
    """One chat of one case. `check` and the hooks are given it, and a `Report` keeps it.

    Attributes:
        case: Its case.
        number: Which of the case's trials it is, from 1.
        thread_id: Its thread in the report's `checkpointer`.
        agent: Its own agent.
        context: Its own context, as the chat left it. Assert on this.
        chat: The chat, in a store of its own in memory.
        replies: The reply to each message, once its pauses were answered.
        calls: The tool calls of the whole chat, as in `Reply.calls`.
        transcript: What the customer said and was shown.
        turns: How many times the customer wrote or answered.
        faults: The faults that were injected, in words.
        ending: Why the chat ended. It is judged after `"done"`, `"staff"` and `"waiting"`. It has
            failed after `"max_turns"`, `"limit"`, `"error"` and `"unanswered"`. With `"broken"`,
            the customer's model or a hook failed.
        problems: Why it did not pass.
        usage: What the desk's models used.
        user_usage: What the customer's model used.
    """

    case: Case = field(repr=False)
    number: int
    thread_id: str
    agent: Agent = field(repr=False)
    context: Any = field(repr=False)
    chat: Chat = field(repr=False)
    replies: list[Reply] = field(default_factory=list, repr=False)
    calls: tuple[TurnCall, ...] = field(default=(), repr=False)
    transcript: list[Line] = field(default_factory=list, repr=False)
    turns: int = 0
    faults: list[str] = field(default_factory=list)
    ending: str = ""
    problems: list[Problem] = field(default_factory=list)
    usage: Usage = field(default=_NOTHING, repr=False)
    user_usage: Usage = field(default=_NOTHING, repr=False)

    @property
    def outcome(self) -> Literal["passed", "failed", "unjudged"]:
        """`"failed"` if any problem is the desk's, and `"unjudged"` if there are only others.

        An outage of the desk's model may be the cause of anything but a broken invariant.
        """
        kinds = {problem.kind for problem in self.problems}
        if "provider" in kinds:
            return "failed" if "invariant" in kinds else "unjudged"
        if kinds - _NOT_THE_DESKS:
            return "failed"
        return "unjudged" if self.problems else "passed"

    @property
    def passed(self) -> bool:
        """Whether it has no problem."""
        return not self.problems

    @property
    def reason(self) -> str:
        """The texts of its problems, or an empty string."""
        return " ".join(problem.text for problem in self.problems)


def thread_of(trial: Trial) -> ThreadReader:
    """Return the trial's thread as it stands. It is in memory, so reading it blocks nothing."""
    view = journals_of(trial.chat.checkpointer).read(trial.thread_id)
    return ThreadReader(trial.thread_id, view, Codec(lenient=True))


def shown_to_customer(trial: Trial) -> list[str]:
    """Return each text that the customer was shown, as `plain` makes it."""
    return [plain(line.text) for line in trial.transcript if line.speaker == "desk"]


def plain(text: str) -> str:
    """Return text in a form in which case, spacing and a letter's encoding make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def named(error: BaseException) -> str:
    """Return an error's type and text."""
    return f"{type(error).__name__}: {error}"
