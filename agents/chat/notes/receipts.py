"""What became of the calls that may have an effect. One effect has one receipt, under one id.

A receipt is read from the call's own entries, so it stands however the turn around it ended.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from ....core import Effect, End, Record, ThreadReader, cached_property, effects
from ....tools import TOOL
from ... import records
from .remarks import Remark, Span, remark_at

WORDS = {
    "done": "An action was completed.",
    "checking": "An action is not confirmed yet. We are checking it, so please do not ask again.",
    "not_done": "We have checked, and the action did not go through.",
}
_CHECKED_DONE = "We have checked, and the action went through."
_NOT_CARRIED_OUT = "The action that was approved could not be carried out."
_SEVERAL_DONE = "Several actions were completed."
GENERIC = (WORDS["done"], _SEVERAL_DONE)
"""The words that say only that something was done."""
_SORTS = (TOOL, effects.ONCE)


class _Receipt(NamedTuple):
    effect: Effect
    status: str
    words: str
    """What its tool said of it, or nothing."""

    @property
    def within(self) -> list[str]:
        """The keys of the calls around it."""
        return list(self.effect.start.get("within", ()))

    @property
    def seq(self) -> int:
        """Where it stands: by the call's start, or else by the news that ended the checking.

        Left by the start, that news would be read before all that was said while nobody knew.
        """
        effect = self.effect
        news = () if self.status == "checking" else (effect.late, effect.settlement)
        return max(each.seq for each in (effect.start, *news) if each)

    def remark(self) -> Remark:
        effect = self.effect
        known = [each for each in (effect.ending, effect.late, effect.settlement) if each]
        time = max(each.time for each in (effect.start, *known))
        text = self.words or _default_words(effect, self.status)
        return Remark(self.seq, _id(effect), "receipt", self.status, text, time)


def _id(effect: Effect) -> str:
    return f"receipt:{effect.id}"


def _default_words(effect: Effect, status: str) -> str:
    return _CHECKED_DONE if status == "done" and _was_checked(effect) else WORDS[status]


def _was_checked(effect: Effect) -> bool:
    return bool(effect.settlement or effect.late)


def _is_told_by_transfer(effect: Effect) -> bool:
    """Return whether it is a handoff's `then` of which the customer has never been in doubt.

    The default words would pass there for the work that the next agent has yet to do.
    """
    return records.is_then(effect.start) and effect.id == effect.key and not _was_checked(effect)


def in_span(thread: ThreadReader, span: Span, running: Collection[str]) -> Iterator[Remark]:
    """Yield the receipts that stand in a span. Calls that are `running` have none."""
    reader = _Reader(thread, running)
    by_id = {}
    for effect in (*_reported(thread, span), *_begun(thread, span)):
        if status := reader.status(effect):
            words = _words(effect) if status == "done" else ""
            by_id[effect.id] = _Receipt(effect, status, words)

    by_key = {each.effect.key: each for each in by_id.values()}
    around_worded = {key for each in by_id.values() if each.words for key in each.within}
    for receipt in by_key.values():
        is_default = receipt.status == "done" and not receipt.words
        is_told = receipt.effect.key in around_worded or _is_covered(receipt, by_key)
        is_told = is_told or _is_told_by_transfer(receipt.effect)
        if span.after < receipt.seq < span.before and not (is_default and is_told):
            yield receipt.remark()
    for end in span.records(thread, TOOL.end):
        if end.get("approved"):  # or "Approved." could be the last word on it
            yield remark_at(end, "receipt", "not_done", _NOT_CARRIED_OUT)


def without_repeats(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yield these remarks, with one in place of each run of receipts that have only the default."""
    for is_default, (first, *others) in groupby(remarks, _is_default):
        if is_default and others:
            yield first._replace(text=_SEVERAL_DONE, time=others[-1].time)
        else:
            yield from (first, *others)


def _is_default(remark: Remark) -> bool:
    return remark.kind == "receipt" and remark.text == WORDS["done"]


def _begun(thread: ThreadReader, span: Span) -> Iterator[Effect]:
    """Yield the calls that began in a span, and were not read-only."""
    for kinds in _SORTS:
        starts = span.records(thread, kinds.start)
        for key in dict.fromkeys(each.key for each in starts if not each.get("read_only")):
            yield Effect(thread, kinds, key or "")


def _reported(thread: ThreadReader, span: Span) -> Iterator[Effect]:
    """Yield the calls of which a span has a settlement or a late result, and those around them."""
    for kind in (effects.SETTLED, *(each.late for each in _SORTS)):
        for news in span.records(thread, kind):
            effect = _effect_of(thread, news.key or "")
            if effect is not None and not effect.start.get("read_only"):
                around = (_effect_of(thread, key) for key in effect.start.get("within", ()))
                yield from (each for each in around if each and not each.start.get("read_only"))
                yield effect


def _effect_of(thread: ThreadReader, key: str) -> Effect | None:
    """Return the call that has this key, or None if none has begun."""
    kinds = next((each for each in _SORTS if thread.last(each.start, key)), None)
    return None if kinds is None else Effect(thread, kinds, key)


def _words(done: Effect) -> str:
    """Return what a done call's tool said of it. Its start has a text that needs no result."""
    said = (each.get("receipt") for each in (done.ending, done.late, done.start) if each)
    return next(filter(None, said), "")


def _is_covered(receipt: _Receipt, by_key: dict[str, _Receipt]) -> bool:
    """Return whether the receipt of a call around this one speaks for it too."""
    outer = [by_key[key] for key in receipt.within if key in by_key]
    if outer and receipt.effect.is_part():
        return True
    return any(each.status == "done" for each in outer)


class _Reader:
    """Decides what a customer is told of each call of one thread."""

    def __init__(self, thread: ThreadReader, running: Collection[str] = ()) -> None:
        self._thread = thread
        self._running = running

    @cached_property
    def _open_ids(self) -> set[str]:
        return {call.id for call in effects.open_calls(self._thread, running=self._running)}

    @cached_property
    def _done_late(self) -> set[str]:
        """The ids of which an attempt is done, though no entry has closed the others."""
        return {each.id for each in effects.unsettled(self._thread) if each.end is End.DONE}

    def status(self, effect: Effect) -> str | None:
        """Return the status of a call's receipt, or None if it has none of its own."""
        if effect.id != effect.key:
            return "done" if self._completes_first(effect) else None
        if self._is_repeated(effect):
            return None
        if effect.end is End.DONE:
            return "done"
        if effect.id in self._open_ids:
            return "checking"
        was_in_doubt = bool(effect.settlement or effect.late) and not effect.is_part()
        if was_in_doubt and effect.end is End.DECLINED and effect.id not in self._done_late:
            return "not_done"
        return None

    def _is_repeated(self, effect: Effect) -> bool:
        """Return whether a repeat that is done has taken this call's place."""
        return bool(self._thread.recorded(effect.kinds.repeat, effect.key, after=effect.start.seq))

    def _completes_first(self, repeat: Effect) -> bool:
        """Return whether a repeat is done, and the call that it repeats does not say so itself."""
        if repeat.end is not End.DONE:
            return False
        first = Effect(self._thread, repeat.kinds, repeat.id)
        return not first.starts or first.end is not End.DONE or self._is_repeated(first)


def news_at(thread: ThreadReader, record: Record) -> Remark | None:
    """Return what the entry of a call's end, late result or settlement says of its receipt."""
    end = effects.end_at(record)
    effect = _effect_of(thread, record.key or "")
    if effect is None or end.is_open or effect.is_part():
        return None
    status = "done" if end is End.DONE else _Reader(thread).status(effect)
    if status is None:
        return None
    words = _words(effect) if status == "done" else ""
    text = words or _default_words(effect, status)
    return Remark(record.seq, _id(effect), "receipt", status, text, record.time)
