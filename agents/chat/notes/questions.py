"""The pauses that have ended: what was asked, and what became of it."""

from __future__ import annotations

from collections.abc import Iterator

from ....core import Ending, Record, ThreadReader, ending_of
from .. import kinds, prompts
from ..replies import turn_after
from .remarks import Remark, Span, remark_at

_CLOSED = "This was closed without an answer."
_EXPIRED = {
    "approval": "This was not approved in time.",
    "question": "This was not answered in time.",
    "wait": "We did not hear back in time.",
}


def in_span(thread: ThreadReader, span: Span) -> Iterator[Remark]:
    """Yield a question and an answer for each pause that a customer was shown, and has ended.

    The two stand together, where it ended. Other questions and receipts may have come since it was
    asked, and would read as its answer.
    """
    latest = {pause.key: pause for pause in span.records(thread, kinds.PAUSE)}
    for pause in latest.values():
        if answer := answer_to(thread, pause, span.before):
            text = prompts.prompt_of(pause.get("about", {}), pause.get("value"))
            yield remark_at(pause, "question", "", text)._replace(seq=answer.seq)
            yield answer


def answer_to(thread: ThreadReader, pause: Record, before: int) -> Remark | None:
    """Return how a pause ended ahead of entry `before`, if that is for a customer to know."""
    about = pause.get("about", {})
    if prompts.is_repeat(about, pause.get("value")):
        return None  # "Not approved" would read as "not paid", and only the receipt can say that
    ending = ending_of(thread, pause.key or "")
    if ending is None:
        return _closed_with_turn(thread, pause, before)
    if ending.seq >= before or _is_replaced(pause, ending):
        return None
    if ending.how in ("withdrawn", "signalled") and not _replies(thread, pause, ending.seq):
        return None  # its turn never stopped for it

    status, text = _outcome(pause, ending)
    own_words = _own_words(thread, pause, ending)
    id = f"answer:{pause.seq}"
    return Remark(ending.seq, id, "answer", status, own_words or text, ending.time, bool(own_words))


def _replies(thread: ThreadReader, pause: Record, before: int) -> list[Record]:
    return Span(pause.seq, before).records(thread, kinds.REPLY)


def _closed_with_turn(thread: ThreadReader, pause: Record, before: int) -> Remark | None:
    """Return that a cancel or a limit closed a pause, or None if it still waits."""
    if thread.pending([pause.key]):
        return None
    next_turn = turn_after(thread, pause.seq)
    was_shown = False
    for reply in _replies(thread, pause, next_turn.seq if next_turn else before):
        status = reply.part("status")
        if status == "paused":
            was_shown = True
        elif was_shown and status != "failed":
            return Remark(reply.seq, f"answer:{pause.seq}", "answer", "closed", _CLOSED, reply.time)
    return None


def _is_replaced(pause: Record, ending: Ending) -> bool:
    """Return whether an edit made a new request of it, which the other approvers must answer."""
    return ending.is_edit and pause.part("about").get("approvals", 1) > 1


def _outcome(pause: Record, ending: Ending) -> tuple[str, str]:
    """Return the status of an ending, and words for it that name nobody."""
    about = pause.get("about", {})
    is_for_user = prompts.approver_of(about) == "user"
    match ending.how:
        case "approved" if ending.is_edit:  # the question may have another amount
            return "approved", "Approved, with changes."
        case "approved":
            return "approved", "Confirmed." if is_for_user else "Approved."
        case "rejected":
            return "rejected", "Declined." if is_for_user else "Not approved."
        case "expired":
            return "expired", _EXPIRED[prompts.kind_of(about)]
        case "signalled":
            return "answered", "We have heard back."
        case "withdrawn":
            return "closed", _CLOSED
    return "answered", "Answered."


def _own_words(thread: ThreadReader, pause: Record, ending: Ending) -> str:
    """Return the answer, or the reason for a rejection, if it is known to be the customer's."""
    if ending.how not in ("answered", "rejected"):
        return ""
    own = thread.last(kinds.OWN_WORDS, pause.key, codec=thread.lenient_codec)
    if own is None or own.content != ending.value:
        return ""
    said = ending.value.reason if ending.how == "rejected" else ending.value
    if isinstance(said, bool):
        return "Yes" if said else "No"
    return str(said).strip() if isinstance(said, str | int | float) else ""
