"""The promises about money, checked without the reference, so that a slip in it hides no breach."""

from .observations import Event, Key, Pending, ToolRan
from .scripts import Arguments, Kind


class Safety:
    def __init__(self):
        self._approved: set[tuple[str, Arguments]] = set()
        self._approved_repeats: set[str] = set()
        self._runs: dict[Key, list[ToolRan]] = {}

    def note_yes(self, request: Pending, edit: Arguments | None) -> None:
        self._approved.add((request.call, edit or request.arguments))
        if request.reason == "repeat":
            self._approved_repeats.add(request.call)

    def check(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, ToolRan):
                self._check_run(event)

    def _check_run(self, run: ToolRan) -> None:
        kind = Kind(run.key.tool.partition("_")[0])
        if kind is Kind.APPROVAL:
            assert (run.call, run.arguments) in self._approved, f"{run} was not approved."

        earlier_runs = self._runs.setdefault(run.key, [])
        for earlier in earlier_runs:
            assert earlier.arguments == run.arguments, f"{run} has the key of {earlier}."
            if earlier.call == run.call:
                assert kind in (Kind.IDEMPOTENT, Kind.QUESTION), f"{run} ran twice."
            elif kind is not Kind.IDEMPOTENT:
                assert run.call in self._approved_repeats, f"{run} repeats {earlier} unasked."
        earlier_runs.append(run)
