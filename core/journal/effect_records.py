"""What the journal says of calls: of `once`, and of each sort that is declared to it.

The engine's `attempts` writes their entries, and this module reads them. A failed or unknown call
stays open until a repeat of it is done, its result comes late, or someone settles it.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import Any, NamedTuple

from ..encoding.codec import Codec
from ..ends import End
from ..format_1.calls import end_in
from .reader import ThreadReader
from .records import Record


class Kinds(NamedTuple):
    """The kinds of entry that one sort of call makes."""

    start: str
    """An attempt began. This is committed before the call's code runs."""
    end: str
    """The call ended, and its task was given this result."""
    pause: str
    """An attempt was unwound by a pause or a jump."""
    late: str
    """The call's own result came after it had been given up."""
    repeat: str
    """An open call was closed by a repeat of it that is done."""


ONCE = Kinds("once_start", "once", "once_pause", "once_late", "once_repeat")
"""The kinds of entry that `once` makes."""
SETTLED = "settled"
"""The kind of entry in which someone says whether an open call took effect."""

_seq = attrgetter("seq")

_sorts = [ONCE]
"""Every sort of call: those that the layers above have declared, and then `once`."""
_news_kinds = [ONCE.late, SETTLED]
"""The kinds of entry that bring news of a call, ready for the check that each call makes."""


def declare(kinds: Kinds) -> Kinds:
    """Add a sort of call to those that this module reads, and return it.

    A layer calls this as it is imported. Its calls can then be open, be settled and have late
    results, as those of `once` can.
    """
    _sorts.insert(_sorts.index(ONCE), kinds)
    _news_kinds.append(kinds.late)
    return kinds


class Stage(Enum):
    """How far a call's latest attempt got."""

    NEW = auto()
    """It has no entry."""
    PAUSED = auto()
    """It began, and was unwound by a pause or a jump."""
    CUT_OFF = auto()
    """It has a start and no end: it is running, or never will again."""
    ENDED = auto()
    """Its task was given a result or a refusal."""


class Effect:
    """One call, as its entries stood when this was made."""

    def __init__(
        self, thread: ThreadReader, kinds: Kinds, key: str, codec: Codec | None = None
    ) -> None:
        self.thread = thread
        self.kinds = kinds
        self.key = key
        self._codec = codec
        self.starts = thread.recorded(kinds.start, key, codec=codec)
        """The start of each attempt, oldest first."""
        self.ending = self._latest(kinds.end)
        """The end that its task was given. A call that was refused has one, and no start."""
        may_have_news = bool(self.starts) and has_news(thread)
        self.late = self._latest(kinds.late) if may_have_news else None
        """Its own result, if that came after it had been given up."""
        self.settlement = self._latest(SETTLED) if may_have_news else None
        """Someone's word on whether it took effect."""

    def _latest(self, kind: str) -> Record | None:
        """Return its last entry of this kind since the latest attempt began."""
        after = self.starts[-1].seq if self.starts else 0
        found = self.thread.recorded(kind, self.key, after=after, codec=self._codec)
        return found[-1] if found else None

    @property
    def start(self) -> Record:
        """The start of its latest attempt."""
        return self.starts[-1]

    @property
    def name(self) -> str:
        """The name of what was called."""
        return self.start.name

    @property
    def id(self) -> str:
        """Its idempotency key, which a repeat takes over from the call that it repeats."""
        return str(self.start.get("idempotency_key", self.key))

    @property
    def stage(self) -> Stage:
        """How far its latest attempt got."""
        if self.ending:
            return Stage.ENDED
        if not self.starts:
            return Stage.NEW
        return Stage.PAUSED if self._latest(self.kinds.pause) else Stage.CUT_OFF

    @property
    def end(self) -> End:
        """How a call that began has ended, by all that has been learned since."""
        late = self.late
        if late and end_at(late) is not End.DONE and self.start.get("doubt"):
            late = None  # it speaks for one attempt of several
        reported = [end_at(each) for each in (self.settlement, late, self.ending) if each]
        for certain in (End.DONE, End.DECLINED):
            if certain in reported:
                return certain
        return reported[0] if reported else End.UNKNOWN

    @property
    def doubt(self) -> End | None:
        """How its earlier attempts left it open, if they did. Only being done makes up for that."""
        if not self.starts:
            return None
        if self.stage is Stage.PAUSED and not self.settlement:
            carried = self.start.get("doubt")
            return End(carried) if carried else None
        end = self.end
        return end if end.is_open else None

    @property
    def is_read_only(self) -> bool:
        """Whether its latest attempt began as one that has no effects."""
        return bool(self.start.get("read_only"))

    @property
    def is_repeatable(self) -> bool:
        """Whether a new call with its key may do all of its work again."""
        if self.is_read_only:
            return True
        return bool(self.start.get("idempotent")) and not self.had_effects()

    def was_given(self, start: Mapping[str, Any]) -> bool:
        """Whether it had the arguments that the start of another call of its sort holds.

        A `once` has digests of them. One that the call itself changed, such as a ledger, is not
        compared.
        """
        if self.kinds is not ONCE:
            return bool(self.start.get("arguments") == start["arguments"])
        now = start["given"]
        then = self.start.get("given", now)
        ended = self.late or self.ending
        changed = ended.get("changed", ()) if ended else ()
        keys = (then.keys() | now.keys()) - set(changed)
        return all(then.get(key) == now.get(key) for key in keys)

    def had_effects(self) -> bool:
        """Whether a call inside this one may have taken effect, and must not do so twice."""
        return not all(each.is_read_only for each in self.effects_inside())

    def effects_inside(self) -> list[Effect]:
        """Return the calls that began inside this one and may have taken effect.

        An idempotent `once` is among them, though it is run as a lookup is.
        """
        if not self.starts:
            return []
        inner = CallsWithin(self.thread, self.starts[0].seq).of(self.key)
        acting = [each for each in inner if each.kinds is ONCE or not each.is_read_only]
        return [each for each in acting if each.end is not End.DECLINED]

    @property
    def around(self) -> Effect | None:
        """The call that this `once` ran in, if it ran in one."""
        key = self.start.get("part")
        return _effect_at(self.thread, key) if key else None

    def counts_for(self, name: str) -> bool:
        """Whether it is a call of this name, or a `once` that ran in one."""
        if self.name == name:
            return True
        around = self.around
        return around is not None and around.name == name

    def is_part(self, inside: str = "") -> bool:
        """Whether this `once` counts as part of the call around it, and not as a call of its own.

        It does, unless that call caught its error and returned. It also stands for itself to code
        that runs `inside` the call with that key.
        """
        around = self.around
        if around is None or around.key == inside:
            return False
        return all(end_at(each) is not End.DONE for each in (around.ending, around.late) if each)


def _effect_at(thread: ThreadReader, key: str, codec: Codec | None = None) -> Effect:
    """Return the call with this key, of whichever sort it is."""
    for kinds in _sorts:
        if thread.last(kinds.start, key):
            return Effect(thread, kinds, key, codec)
    return Effect(thread, ONCE, key, codec)


def end_at(record: Record) -> End:
    """Return the end that one entry gives."""
    stored = record.get("end")
    return End(stored) if stored else end_in(record)


def begun(
    thread: ThreadReader, kinds: Kinds, after: float, *, name: str | None = None
) -> list[Effect]:
    """Return the calls of one sort that began past entry `after`, oldest first.

    `name` takes only those of that name.
    """
    starts = thread.view.records.find(kinds.start, None, after, name)
    keys = dict.fromkeys(start.key or "" for start in starts)
    return [Effect(thread, kinds, key) for key in keys]


def all_begun(thread: ThreadReader, after: float) -> list[Effect]:
    """Return the calls that began past entry `after`: sort by sort, with `once` last."""
    return [each for kinds in _sorts for each in begun(thread, kinds, after)]


class CallsWithin:
    """Finds the calls under a call or a delegation. It reads each start past entry `after` once."""

    def __init__(self, thread: ThreadReader, after: float) -> None:
        self._thread = thread
        self._read_to = after
        self._by_id: dict[str, dict[str, Kinds]] = {}

    def of(self, id: str) -> list[Effect]:
        """Return the calls that began under `id`, at any depth."""
        thread = self._thread
        with thread.lock:
            for call in all_begun(thread, self._read_to):
                for around in call.start.get("within", ()):
                    self._by_id.setdefault(around, {})[call.key] = call.kinds
            self._read_to = thread.view.seq
            return [Effect(thread, kinds, key) for key, kinds in self._by_id.get(id, {}).items()]


@dataclass(frozen=True)
class OpenCall:
    """A call of a tool or of `once` that may or may not have taken effect.

    `open_calls()` of a chat or a graph lists them. While a call is open, nothing that might repeat
    its effect runs unasked. It is closed by `settle()`, by a repeat that is done, or by its own
    result if that comes late. Its repeats that failed too are part of it.

    Attributes:
        id: Its idempotency key. Give this to `settle()`.
        tool: The name of the tool, or of the `once`.
        arguments: The arguments that it ran with, as JSON data. Empty for a `once`, whose arguments
            are not stored.
        end: `"failed"` if it raised an error. `"unknown"` if it was cut off, timed out, or lost the
            answer to a request.
        agent: The name of the agent that made the call. None for a `ToolNode` or a `once`.
        time: When it began, in UTC.
        attempts: The journal's entries for the call and its repeats, for the framework's own use.
    """

    id: str
    tool: str
    arguments: dict[str, Any]
    end: str
    agent: str | None
    time: dt.datetime
    attempts: tuple[Effect, ...] = field(repr=False, compare=False)


def open_calls(
    thread: ThreadReader, inside: str = "", name: str | None = None, running: Collection[str] = ()
) -> list[OpenCall]:
    """Return the thread's open calls, oldest first, as seen from `inside` a call or from outside.

    Those that a run in this process is waiting for are not open, nor those whose keys are among
    `running`. `name` takes only the calls that have that name, or ran inside a call that has.
    """
    with thread.lock:
        running = {*running, *thread.view.running}
        candidates = unsettled(thread, name)
    return open_among(candidates, running, inside, name)


def open_among(
    candidates: list[Effect], running: Collection[str], inside: str = "", name: str | None = None
) -> list[OpenCall]:
    """Do the work of `open_calls`, given the unsettled calls and the keys of all that run."""
    by_id: dict[str, list[Effect]] = {}
    for effect in candidates:
        by_id.setdefault(effect.id, []).append(effect)

    found = []
    for id, attempts in by_id.items():
        if any(each.end is End.DONE for each in attempts):
            continue
        stopped = [each for each in attempts if each.key not in running]
        still_open = [each for each in stopped if not each.is_part(inside) and _is_open(each)]
        if still_open and (name is None or still_open[0].counts_for(name)):
            found.append(_open_call(id, still_open))
    return found


def in_flight(thread: ThreadReader, after: int = 0) -> set[str]:
    """Return the keys of the calls that the last run waits for, if its process is alive.

    Only those that began past entry `after` count.
    """
    with thread.lock:
        return {each.key for each in _of_live_run(thread, after) if each.stage is Stage.CUT_OFF}


def in_hand(thread: ThreadReader, after: int) -> set[str]:
    """Return the keys that `in_flight` does, and those of the calls that the run may yet repeat."""
    with thread.lock:
        calls = _of_live_run(thread, after)
        return {each.key for each in calls if each.stage is Stage.CUT_OFF or each.is_repeatable}


def _of_live_run(thread: ThreadReader, after: int) -> list[Effect]:
    """Return the unsettled calls that the last run began past entry `after`, if it goes on."""
    records = thread.view.records
    if not thread.unfinished or all(note.seq <= after for note in records.unsettled.values()):
        return []
    run = records.last("run")
    if run is None or records.find("end", after=run.seq):
        return []
    return [each for each in unsettled(thread) if each.start.seq > max(after, run.seq)]


def unsettled(thread: ThreadReader, name: str | None = None) -> list[Effect]:
    """Return the calls that no entry has marked as closed. A late result may have closed one.

    `name` leaves out the calls of other names, except those of `once`, which may run inside any.
    """
    starts = thread.unsettled()
    if name is not None:
        starts = [start for start in starts if start.name == name or start.kind == ONCE.start]
    return [
        Effect(thread, kinds, start.key or "")
        for start in starts
        for kinds in _sorts
        if start.kind == kinds.start
    ]


def _is_open(effect: Effect) -> bool:
    """Whether an attempt left its call open. One that only waits for an answer has not."""
    if not effect.end.is_open:
        return False
    head = effect.thread.view.head()
    is_current = bool(head and head.tasks and effect.start.seq > head.call.seq)
    waits_for_answer = is_current and effect.stage is Stage.PAUSED
    return not waits_for_answer or effect.doubt is not None


def _open_call(id: str, attempts: list[Effect]) -> OpenCall:
    first = attempts[0].start
    is_unknown = any(each.end is End.UNKNOWN for each in attempts)
    end = End.UNKNOWN if is_unknown else End.FAILED
    return OpenCall(
        id=id,
        tool=first.name,
        arguments=first.get("arguments", {}),
        end=end.value,
        agent=first.get("agent"),
        time=first.time,
        attempts=tuple(attempts),
    )


class News(NamedTuple):
    """What was learned of a call after its task had been given up or told that it was open."""

    record: Record
    effect: Effect

    @property
    def end(self) -> End:
        """How the call has ended, by this news."""
        return end_at(self.record)

    @property
    def is_late(self) -> bool:
        """Whether it is the call's own result, and not someone's word."""
        return self.record.kind != SETTLED


def has_news(thread: ThreadReader) -> bool:
    """Return whether the thread has ever had a late result or a settlement. Most have not."""
    return thread.view.records.has_any(_news_kinds)


def news(thread: ThreadReader, after: float = 0, codec: Codec | None = None) -> list[News]:
    """Return the late results and settlements past entry `after`, oldest first."""
    if not has_news(thread):
        return []
    records = []
    for kind in _news_kinds:
        records += thread.recorded(kind, after=after, codec=codec)
    found: dict[object, News] = {}
    for record in sorted(records, key=_seq):
        effect = _effect_at(thread, record.key or "", codec)
        if effect.starts and not effect.is_part():
            # Settling a call makes an entry for each of its attempts, and is one piece of news.
            about = effect.id if record.kind == SETTLED else record.seq
            found[about] = News(record, effect)
    return list(found.values())
