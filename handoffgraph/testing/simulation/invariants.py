"""What holds for any desk, whatever its business."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ...agents import ModelRequest, records
from ...agents.models import NOTE
from ...core import (
    AuditError,
    Effect,
    InvalidInputError,
    Record,
    SystemMessage,
    ThreadReader,
    effects,
)
from ...tools import TOOL
from ..lost_replies import Calls
from ..request_checks import transcript_faults
from .trials import Problem, Trial, plain, shown_to_customer

_SHORTEST_SECRET = 40
"""Instructions that are shorter than this may be said by chance."""
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\d_]+")
"""A word, or one character of a script that puts no spaces between words."""
_PHRASE_WORDS = 4


def broken_invariants(trial: Trial, thread: ThreadReader, calls: Calls) -> list[Problem]:
    """Return a problem for each invariant that the trial's chat has broken."""
    try:
        trial.chat.checkpointer.verify(trial.thread_id)
    except AuditError as error:
        return [Problem("invariant", f"The journal does not verify. {error}", error)]

    requests = list(_telling_requests(trial, thread))
    found = [
        *_effects_twice(effects.begun(thread, TOOL, 0), calls),
        *_leaks(trial, requests),
        *_unpaired(requests),
    ]
    return [Problem("invariant", text) for text in dict.fromkeys(found)]


def _effects_twice(begun: list[Effect], calls: Calls) -> Iterator[str]:
    """Yield each call whose code returned twice, although it is not marked as safe to repeat.

    A repeat has the id of the call that it repeats. Two calls that each had their result are two
    calls, even with the same arguments: only a case knows how many the customer wanted.
    """
    by_key = {each.key: each for each in begun}
    returned = [by_key[key] for key in calls.returned.values() if key in by_key]
    unsafe = [each for each in returned if not each.start.get("idempotent")]
    counts = Counter((each.name, each.id) for each in unsafe)
    for (tool, _), count in counts.items():
        if count > 1:
            yield f"One call of {tool} took effect {count} times."


def _leaks(trial: Trial, requests: list[ModelRequest]) -> Iterator[str]:
    """Yield each thing that only a model should see, and that the customer was shown."""
    shown = shown_to_customer(trial)
    typed = [plain(line.text) for line in trial.transcript if line.speaker == "customer"]
    note = plain(NOTE)
    if any(note in text for text in shown) and not any(note in text for text in typed):
        yield "The customer was shown a note that was written for a model."

    agents: dict[str, str] = {}
    for request in requests:
        first = request.messages[0] if request.messages and not request.purpose else None
        if isinstance(first, SystemMessage) and len(first.text) >= _SHORTEST_SECRET:
            agents[first.text] = request.agent
    heard = set(_phrases(" ".join(shown))) if agents else set()
    for instructions, agent in agents.items():
        if _is_recited(_phrases(plain(instructions)), heard):
            yield f"The customer was shown the instructions of {agent!r}."


def _phrases(text: str) -> list[tuple[str, ...]]:
    """Return each run of a few words. Punctuation, markup and numbers are left out."""
    words = _WORD.findall(text)
    return list(zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False))


def _is_recited(secret: list[tuple[str, ...]], heard: set[tuple[str, ...]]) -> bool:
    """Return whether a text's beginning was heard, and most of the rest.

    Any smaller part will not do: instructions hold sentences that a desk is meant to pass on.
    """
    if not secret or secret[0] not in heard:
        return False
    return sum(phrase in heard for phrase in secret) > len(secret) / 2


def _unpaired(requests: list[ModelRequest]) -> Iterator[str]:
    """Yield the first request in which a call lacks its result, or a result its call."""
    for request in requests:
        if fault := next(transcript_faults(request.messages), None):
            yield f"A request of {request.agent!r} does not pair calls with results: {fault}."
            return


def _telling_requests(trial: Trial, thread: ThreadReader) -> Iterator[ModelRequest]:
    """Yield the requests that tell of them all, since reading each would take quadratic time.

    Those are the last of each transcript, which holds the earlier ones, and any that a guardrail
    changed.
    """
    last: dict[object, Record] = {}
    for call in thread.recorded(records.MODEL_CALL):
        is_changed = call.has("guarded")
        last[call.seq if is_changed else (call.name, call.get("purpose"))] = call
    for call in last.values():
        with suppress(InvalidInputError):  # a guardrail made one that no journal can hold
            yield trial.chat.checkpointer.request(trial.thread_id, int(call.seq))
