"""What a customer is told besides messages: questions, answers, receipts, endings and staff.

Each module reads one of those from a span of the journal, and words it. None runs users' code.
"""

from __future__ import annotations

from collections.abc import Collection
from operator import attrgetter

from ....core import ThreadReader
from . import endings, questions, receipts, staff
from .receipts import GENERIC, without_repeats
from .remarks import Remark, Span

__all__ = ["GENERIC", "Remark", "Span", "remarks_in", "without_repeats"]


def remarks_in(thread: ThreadReader, span: Span, running: Collection[str]) -> list[Remark]:
    """Return all that there is to say of a span of whole turns, in order.

    `running` has the keys of the calls that another process is running.
    """
    found = [
        *questions.in_span(thread, span),
        *receipts.in_span(thread, span, running),
        *endings.in_span(thread, span),
        *staff.in_span(thread, span),
    ]
    return sorted(found, key=attrgetter("seq"))
