"""Holds what was observed against the reference.

The oracle does not read the journal, so it cannot know how much a crash left stored, nor in which
order parallel members took their steps. It keeps every state of the reference that fits all that
has been observed, and fails when none is left.
"""

from functools import partial

from .observations import Event, Looked, Standing
from .reference import operations, sightings, turns
from .reference.sightings import Mismatch
from .reference.state import Conversation, Step
from .scripts import Form


class Oracle:
    def __init__(self, form: Form):
        self.states = [Conversation(form)]

    def follow(self, agenda: tuple[Step, ...], events: list[Event], status: str | None) -> None:
        """Follow one operation through its events. `status` is how it ended, if it has one."""
        # Neither a commit nor a cancel waits for a read-only call, so then it shows nothing.
        is_cut_short = status in ("crashed", "cancelled")
        if is_cut_short:
            events = [event for event in events if not isinstance(event, Looked)]
        for state in self.states:
            state.agenda = agenda
            state.awaits_lookups = not is_cut_short

        for event in events:
            self._see(event)

        reachable, at_rest = self._explore()
        if status == "crashed":
            self._keep(reachable, operations.crash, "At the crash")
        else:
            self._keep(at_rest, partial(sightings.see_return, status=status), "At the return")

    def check_standing(self, standing: Standing) -> None:
        self._keep(self.states, partial(sightings.see_standing, standing=standing), "Afterwards")

    def check_refusals(self, count: int) -> None:
        self._keep(self.states, partial(sightings.see_refusals, count=count), "In the journal")

    def _see(self, event: Event) -> None:
        reachable, _ = self._explore()
        ready = [state for state in reachable if sightings.is_ready_for(state, event)]
        if not ready:
            awaited = {each for state in reachable for each in sightings.awaited(state)}
            raise Mismatch(f"{event} must not happen now. Expected: {awaited or 'nothing'}")
        self._keep(ready, partial(sightings.see, event=event), event)

    def _explore(self) -> tuple[list[Conversation], list[Conversation]]:
        """Return the states to which silent steps lead, and those of them that have no further."""
        reachable = list(self.states)
        at_rest = []
        for state in reachable:  # it grows meanwhile
            successors = list(turns.successors(state))
            if not successors:
                at_rest.append(state)
            for successor in (*successors, *turns.detours(state)):
                if successor not in reachable:
                    reachable.append(successor)
        return reachable, at_rest

    def _keep(self, states: list[Conversation], step: Step, when: object) -> None:
        """Take the step in each state, and keep those in which it fits."""
        kept = []
        reasons = set()
        for state in states:
            try:
                step(state)
            except Mismatch as mismatch:
                reasons.add(str(mismatch))
                continue
            if state not in kept:
                kept.append(state)
        if not kept:
            raise Mismatch(f"{when}:\n" + "\nor: ".join(sorted(reasons)))
        self.states = kept
