"""The operations: each does one thing to the conversation, and has the oracle follow it."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import pytest
from hypothesis import note
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from handoffgraph import (
    Approve,
    ModelUnavailableError,
    NotAllowedError,
    Reject,
    Request,
    RunCancelledError,
    Saver,
)

from .forms import THREAD, open_front
from .observations import Key, Open, Pending, Standing
from .oracle import Oracle
from .reference import operations
from .reference.state import Step
from .safety import Safety
from .scripts import Arguments, Fate, Script
from .store import Crash
from .strategies import Dice, Setup, dice, setups
from .world import World

reached = Counter()
"""How often each form, operation and situation was reached, over all sequences."""


def _describe(request: Request) -> Pending:
    if request.arguments is None:
        question = request.value
        arguments = Arguments(question["order"], question["cents"])
        return Pending(question["call"], request.agent, request.tool, arguments, "question")
    reason = "repeat" if request.value["repeat"] else "approval"
    arguments = Arguments(**request.arguments)
    return Pending(request.prompt, request.agent, request.tool, arguments, reason)


class ChatMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = None
        self.safety = Safety()
        self.messages_sent = 0
        self.openings = 0
        self.is_cold = True
        self.has_agreed = True
        self.request_ids: dict[Pending, str] = {}
        self.open_ids: dict[Key, str] = {}

    @initialize(setup=setups)
    def begin(self, setup: Setup):
        self.setup = setup
        self.world = World(setup.form)
        self.oracle = Oracle(setup.form)
        self._reopen()

    @rule(dice=dice)
    def step(self, dice: Dice):
        """Do one of the operations that apply now.

        They cannot be rules with preconditions. What a crash leaves of parallel work is a race,
        and Hypothesis needs what it draws to depend on earlier draws alone.
        """
        weights = self._weights()
        choices = [operation for operation, weight in weights.items() for _ in range(weight)]
        operation = choices[dice.operation % len(choices)]
        operation(dice)

    def _weights(self) -> dict[Callable[[Dice], None], int]:
        weights = {}
        if self.request_ids:
            weights |= {self.approve: 3, self.approve_all: 4, self.cancel: 1, self.resume: 1}
            if self.setup.form.is_chat:
                weights |= {self.send: 1, self.queue: 2}
        elif self._may_be_unfinished():
            weights |= {self.resume: 4, self.send: 2, self.cancel: 1}
        else:
            weights |= {self.send: 5}
        if self._approvals():
            weights |= {self.edit: 2, self.reject: 2, self.approve_as_customer: 1}
        if self.open_ids:
            weights |= {self.settle: 2}
        if self.world.hanging:
            weights |= {self.end_late: 3}
        if self.world.store.commits_left is None:
            weights |= {self.crash: 3}
        if not self.is_cold:
            weights |= {self.reopen: 1}
        return weights

    def _approvals(self) -> list[Pending]:
        return [request for request in self.request_ids if request.reason != "question"]

    def _may_be_unfinished(self) -> bool:
        return any(state.tasks or state.queued for state in self.oracle.states)

    # The operations. Timeouts, lost replies and cancels in mid-turn are in the scripts.

    def send(self, dice: Dice):
        """A new message closes a turn that is paused, has failed or has crashed."""
        self._send("send", self._next_script())

    def queue(self, dice: Dice):
        script = self._next_script()
        text = self._new_message(script)
        step = partial(operations.enqueue, text=text, script=script)
        self._perform("queue", partial(self.world.front.send, text, if_paused="queue"), step)

    def approve(self, dice: Dice):
        self._approve("approve", [dice.pick_from(self.request_ids)])

    def approve_all(self, dice: Dice):
        self._approve("approve all", sorted(self.request_ids))

    def edit(self, dice: Dice):
        self._approve("edit", [dice.pick_from(self._approvals())], dice.arguments)

    def reject(self, dice: Dice):
        request = dice.pick_from(self._approvals())
        step = partial(operations.reject, calls=[request.call])
        self._answer("reject", {self.request_ids[request]: Reject("No.")}, step)

    def approve_as_customer(self, dice: Dice):
        """It is refused, and changes nothing."""
        answers = {self.request_ids[dice.pick_from(self._approvals())]: Approve()}

        def attempt():
            with pytest.raises(NotAllowedError):
                self.world.front.resume(answers, role="user")

        self._perform("approve as the customer", attempt)

    def resume(self, dice: Dice):
        self._perform("resume", partial(self.world.front.resume, None), operations.resume)

    def cancel(self, dice: Dice):
        self._perform("cancel", self.world.front.cancel, operations.close_turn)

    def crash(self, dice: Dice):
        """Crash at some commit from now, in whichever operation makes it."""
        commit = 1 + dice.number
        note(f"  a crash is due {'after' if dice.coin else 'before'} commit {commit} from now")
        self.world.store.doom(commit, stored=dice.coin)

    def end_late(self, dice: Dice):
        """End a call that has timed out."""
        call = dice.pick_from(self.world.hanging)
        fate = Fate.DECLINES if dice.coin and dice.number % 2 else Fate.RETURNS
        if any(state.timed_out[call].was_cut_off for state in self.oracle.states):
            fate = Fate.RETURNS  # a decline leaves it unknown, so there is no commit to wait for
        step = partial(operations.end_late, id=call, fate=fate)
        self._perform("late result", partial(self.world.end_late, call, fate), step)

    def settle(self, dice: Dice):
        key = dice.pick_from(self.open_ids)
        step = partial(operations.settle, key=key, took_effect=dice.coin)
        self._perform(
            "settle", partial(self.world.front.settle, self.open_ids[key], dice.coin), step
        )

    def reopen(self, dice: Dice):
        self._perform("reopen", self._reopen)

    def teardown(self):
        if self.world is None:
            return
        try:
            if self.has_agreed:
                self._check_what_is_left()
        finally:
            self.world.drop_hanging_calls()

    def _check_what_is_left(self):
        """Close the turn from a cold start, and show the model all that the sequence has left."""
        self.world.store.commits_left = None
        self._reopen()
        self._perform("last cancel", self.world.front.cancel, operations.close_turn)
        self._send("last send", Script(replies=()))

        self.saver.verify(THREAD)
        refusals = sum(entry.kind == "refusal" for entry in self.saver.audit(THREAD))
        self.oracle.check_refusals(refusals)

        reached.update(["sequences", f"form: {self.world.form.name}"])
        reached.update(self.oracle.states[0].situations)
        reached["late result: its write to the balance was refused"] += refusals

    # What the operations share

    def _next_script(self) -> Script:
        scripts = self.setup.scripts
        return scripts[self.messages_sent % len(scripts)]

    def _new_message(self, script: Script) -> str:
        self.messages_sent += 1
        text = f"m{self.messages_sent}"
        self.world.add_script(text, script)
        return text

    def _send(self, name: str, script: Script):
        text = self._new_message(script)
        step = partial(operations.send, text=text, script=script)
        self._perform(name, partial(self.world.front.send, text), operations.close_turn, step)

    def _approve(self, name: str, requests: list[Pending], edit: Arguments | None = None):
        approval = Approve(edit._asdict() if edit else None)
        answers = {}
        for request in requests:
            answers[self.request_ids[request]] = "Yes" if request.reason == "question" else approval
            self.safety.note_yes(request, edit)
        calls = [request.call for request in requests]
        self._answer(name, answers, partial(operations.approve, calls=calls, edit=edit))

    def _answer(self, name: str, answers: dict, step: Step):
        self._perform(name, partial(self.world.front.resume, answers), step, operations.resume)

    def _reopen(self):
        self.saver = Saver(self.world.store)
        self.world.front = open_front(self.world, self.saver, self.setup.is_async, self.openings)
        self.openings += 1
        self.is_cold = True

    def _perform(self, name: str, operation: Callable[[], str | None], *agenda: Step):
        """Do an operation, and check all that it did and all that it left."""
        self.has_agreed = False
        self.is_cold = False
        reached[f"operation: {name}"] += 1
        status = self._status_of(operation)
        details = [step.keywords for step in agenda if isinstance(step, partial)]
        note(f"  {name} {details or ''} -> {status}")
        if status == "crashed":
            reached[f"crash in: {name}"] += 1
            self.world.drop_hanging_calls()
            self.world.store = self.world.store.reconnect()
            self._reopen()

        events = self.world.take_events()
        self.safety.check(events)
        self.oracle.follow(agenda, events, status)
        self.oracle.check_standing(self._read_standing())
        self.has_agreed = True

    def _status_of(self, operation: Callable[[], str | None]) -> str | None:
        try:
            status = operation()
        except ModelUnavailableError:
            status = "failed"
        except RunCancelledError:
            status = "cancelled"
        except Crash:
            status = "crashed"
        if self.world.wait_for_cancel() and status == "paused":
            status = "cancelled"  # the run had nothing left to stop, so the cancel came after it
        return "crashed" if self.world.store.is_dead else status

    def _read_standing(self) -> Standing:
        front = self.world.front
        requests = front.pending()
        self.request_ids = {_describe(request): request.id for request in requests}

        self.open_ids = {}
        open_calls = []
        for call in front.open_calls():
            key = self.world.name_key(call.tool, call.id)
            self.open_ids[key] = call.id
            open_calls.append(Open(key, Arguments(**call.arguments), call.end))

        messages, shared = front.state()
        texts = [message.text for message in messages if message.type == "human"]
        return Standing(list(map(_describe, requests)), open_calls, texts, shared)
