"""The state of one conversation."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..observations import Key, Pending, Result, View
from ..scripts import TOP, Form, Script
from .books import Books
from .effects import Effects
from .tasks import Phase, Progress, Task

Step = Callable[["Conversation"], None]


@dataclass
class Conversation:
    form: Form
    agenda: tuple[Step, ...] = ()
    """The steps that must be taken before any agent goes on."""
    is_running: bool = False
    stopped_as: str | None = None
    """Either "failed" or "cancelled", if the current operation has ended so."""
    awaits_lookups: bool = True

    tasks: dict[str, Task] = field(default_factory=dict)
    """The unfinished turn: the top agent's task, and then those of its current delegations."""
    messages: tuple[str, ...] = ()
    queued: tuple[tuple[str, Script], ...] = ()
    was_closed: bool = False
    """Whether the last turn was closed before it had a reply."""
    kept_scratch: tuple[str, ...] = ()
    kept_transcript: tuple[str, ...] = ()

    effects: Effects = field(default_factory=Effects)
    books: Books = field(default_factory=Books)
    keys: dict[str, Key | None] = field(default_factory=dict)
    """For each call that is not read-only, its key if it has begun."""
    results: dict[str, frozenset[Result]] = field(default_factory=dict)
    """What the model may be told of each call that has more to say than that it failed."""
    news_told: dict[str, int] = field(default_factory=dict)
    """For each agent, how much news there was before its last stored reply."""
    timed_out: dict[str, Progress] = field(default_factory=dict)
    """The calls that still run after their timeout."""

    situations: tuple[str, ...] = field(default=(), compare=False)
    """What has been reached, for the statistics alone."""

    def copy(self) -> "Conversation":
        return replace(
            self,
            tasks={name: task.copy() for name, task in self.tasks.items()},
            effects=replace(self.effects),
            books=replace(self.books),
            keys=dict(self.keys),
            results=dict(self.results),
            news_told=dict(self.news_told),
            timed_out=dict(self.timed_out),
        )

    def reach(self, situation: str) -> None:
        self.situations += (situation,)

    def view(self, task: Task) -> View:
        return View(self.books.shared(), task.scratch)

    def find(self, call: str) -> tuple[Task, Progress]:
        [task] = [task for task in self.tasks.values() if call in task.calls]
        return task, task.calls[call]

    def pending(self) -> list[Pending]:
        return [request for task in self.tasks.values() for request in task.pending()]

    def status(self) -> str:
        if self.stopped_as:
            return self.stopped_as
        return "paused" if self.pending() else "done"

    def active_tasks(self) -> list[Task]:
        """Return the tasks that may take a step now. Members with `Shared` take turns."""
        if self.agenda or not self.is_running:
            return []
        unfinished = [task for task in self.tasks.values() if task.phase is not Phase.FINISHED]
        members = unfinished[1:]
        if not members:
            return unfinished
        return members[:1] if self.form.has_shared else members

    def begin_turn(self) -> None:
        text, script = self.queued[0]
        self.queued = self.queued[1:]
        self.messages += (text,)
        self.was_closed = False
        self.tasks = {text: Task(text, TOP, script, self.kept_scratch, self.kept_transcript)}
        if self.form.is_chat:
            self.books.take_in_late()
            self.books.keep_late()

    def end_turn(self) -> None:
        """A turn that is closed leaves just what one that returns does."""
        top = next(iter(self.tasks.values()))
        if self.form.keeps_scratch:
            self.kept_scratch = top.scratch
            self.kept_transcript = top.transcript
        self.tasks = {}
        self.forget_calls_outside(self.kept_transcript)

    def forget_calls_outside(self, transcript: tuple[str, ...]) -> None:
        """Forget what no model will be shown again, so that states that differ only there merge."""
        self.keys = {call: key for call, key in self.keys.items() if call in transcript}
        self.results = {call: told for call, told in self.results.items() if call in transcript}
