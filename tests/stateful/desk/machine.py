"""The operations. After a crash, each is repeated with its id, and must have happened once."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import count
from random import Random

import pytest
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from handoffgraph import (
    Approve,
    HandoffgraphError,
    InvalidInputError,
    Reject,
    Saver,
    UnknownInterruptError,
)
from handoffgraph.hosting import ChatHost, ChatInput
from handoffgraph.testing import Clock

from ..machine import reached
from ..store import Crash, MortalStore
from . import reference
from .agent import AGENTS, World
from .reference import RULES, STAFF, Message, Order, Refused

THREAD = "t"
PEOPLE = ["SECRET ann", "SECRET bob", "SECRET cy"]


class DeskMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.expected = reference.Desk()
        self.world = World()
        self.clock = Clock()
        self.start = self.clock()
        self.store = MortalStore()
        self.ids = (f"n{number}" for number in count())
        self.crashes = 0
        self.signal_ids = []

    @initialize(form=st.sampled_from([*AGENTS]), is_async=st.booleans())
    def begin(self, form, is_async):
        self.agent = AGENTS[form]
        self.is_async = is_async
        self.dice = Random(0)
        self.reopen()

    @rule(seed=st.integers(0, 2**32))
    def step(self, seed):
        """Do one of the operations that apply now. As rules, too few would meet a deadline."""
        self.dice = Random(seed + self.dice.getrandbits(32))
        weights = self._weights()
        [operation] = self.dice.choices([*weights], [*weights.values()])
        operation()

    def _weights(self) -> dict:
        expected = self.expected
        weights = {self.send: 2, self.signal: 1, self.tick: 1, self.say: 1, self.reopen: 1}
        if expected.pauses:
            weights |= {self.answer: 10, self.let_time_pass: 5, self.cancel: 1}
            weights |= {self.signal_too_late_to_run: 1}
        elif expected.desk:
            weights |= {self.hand_back: 4}
        else:
            weights |= {self.send: 15}
        if expected.due():
            weights |= {self.tick: 4, self.let_time_pass: 0}
        elif self.signal_ids:
            weights |= {self.signal_again: 1}
        if expected.holder is None:
            weights |= {self.take_over: 1}
        if self._raceable():
            weights |= {self.race_a_deadline: 6}
        return weights

    # The operations

    def reopen(self):
        self.saver = Saver(self.store, clock=self.clock)
        self.chat = self.agent.chat(THREAD, self.saver, context=self.world)

    def let_time_pass(self):
        seconds = self.dice.choice([1, 30, 40, 70, 100])
        self.clock.advance(seconds)
        self.expected.now += seconds

    def send(self):
        tools = self.dice.sample([*RULES], self.dice.choice([0, 1, 1, 1, 2, 3]))
        if_paused = self.dice.choice(["queue", "queue", "cancel"])
        text = next(self.ids)
        orders = tuple(Order(tool, f"{text} {tool}") for tool in tools)
        message = Message(text, STAFF if self.dice.random() < 0.1 else orders)
        self.world.messages[text] = message
        self._perform(
            "send",
            lambda: self._call("send", text, message_id=text, if_paused=if_paused),
            lambda: self.expected.send(message, if_paused),
        )

    def answer(self):
        label = self.dice.choice(sorted(self.expected.pauses))
        actor = self.dice.choice(PEOPLE)
        role = self.dice.choice([self._approver(label)] * 9 + ["user", "operator", "finance"])
        verdict = self.dice.choice(["yes"] * 5 + ["no", 50, 100])
        answer = {"yes": Approve(), "no": Reject()}.get(verdict)
        answers = {
            self._requests()[label].id: answer or Approve({"label": label, "cents": verdict})
        }
        given = ChatInput.from_answers(answers, actor, role, id=next(self.ids))
        self._perform(
            "answer",
            lambda: self._deliver(given),
            lambda: self.expected.answer(label, actor, role, verdict),
        )

    def signal(self):
        id = next(self.ids)
        self.signal_ids.append(id)
        self._perform(
            "signal",
            lambda: self._call("signal", "SECRET parcel", id, actor="SECRET depot", signal_id=id),
            lambda: self.expected.signal(id),
        )

    def signal_again(self):
        """A webhook is delivered again, some time later."""
        id = self.dice.choice(self.signal_ids)
        self._perform(
            "signal again",
            lambda: self._call("signal", "SECRET parcel", id, signal_id=id),
            lambda: None,
        )

    def signal_too_late_to_run(self):
        """A process with no context ends a wait, and the turn is closed before it has gone on."""
        id = next(self.ids)

        def act():
            with suppress(InvalidInputError):
                self.agent.chat(THREAD, self.saver).signal("SECRET parcel", id, signal_id=id)
            self._call("cancel")

        self._perform("signal and cancel", act, lambda: self.expected.signal_and_cancel(id))

    def tick(self):
        given = ChatInput.for_tick(next(self.ids))
        self._perform("tick", lambda: self._deliver(given), self.expected.tick)

    def cancel(self):
        self._perform("cancel", lambda: self._call("cancel"), self.expected.cancel)

    def take_over(self):
        actor = self.dice.choice(PEOPLE)
        self._perform(
            "take over",
            lambda: self._call("take_over", actor=actor),
            lambda: self.expected.take_over(actor),
        )

    def say(self):
        actor = self.dice.choice(PEOPLE)
        text = next(self.ids)
        self._perform(
            "say",
            lambda: self._call("say", text, actor=actor, message_id=text),
            lambda: self.expected.say(text, actor),
        )

    def hand_back(self):
        actor = self.dice.choice(PEOPLE)

        def act():
            if self.chat.staff():
                self._call("hand_back", actor=actor, note="SECRET note")

        self._perform("hand back", act, self.expected.hand_back)

    def race_a_deadline(self):
        """A yes, the deadline and two timers come at once. Either the yes or the deadline wins."""
        pause = self._raceable()
        label = pause.order.label
        answers = {self._requests()[label].id: Approve()}
        role = self._approver(label)
        seconds = pause.deadline - self.expected.now

        def answer():
            with suppress(UnknownInterruptError):
                return self._other_chat().resume(answers, actor="SECRET dee", role=role)

        def pass_and_tick():
            self.clock.advance(seconds)
            self._other_chat().tick()

        racers = [answer, pass_and_tick, lambda: self._other_chat().tick()]
        with ThreadPoolExecutor(3) as pool:
            futures = {index: pool.submit(racers[index]) for index in self.dice.sample(range(3), 3)}
        reply, _, _ = (futures[index].result() for index in range(3))
        was_in_time = reply is not None

        reached[f"race: won by {'the yes' if was_in_time else 'the deadline'}"] += 1
        assert (label in self.world.paid) == was_in_time
        if was_in_time:
            self.expected.answer(label, "SECRET dee", role, "yes")
        self.expected.now += seconds
        self.expected.tick()

    def _raceable(self) -> reference.Pause | None:
        """Return the only pause, if it lacks one yes and nothing is queued behind it."""
        expected = self.expected
        if len(expected.pauses) != 1 or expected.queue or expected.due():
            return None
        [pause] = expected.pauses.values()
        rule = RULES[pause.order.tool]
        lacks_one = len(pause.approved_by) + 1 == rule.approvals
        return pause if pause.deadline and lacks_one and rule.approver != "signal" else None

    def teardown(self):
        self.reopen()
        if not self.saver.exists(THREAD):
            return
        self.saver.verify(THREAD)
        answers = [e for e in self.saver.audit(THREAD, content=True) if e.kind == "answer"]
        assert max(Counter(answer.key for answer in answers).values(), default=1) == 1
        expiries = [answer for answer in answers if type(answer.content).__name__ == "Expired"]
        assert len(expiries) == len(self.expected.expired)
        reached.update(["sequences", *self.expected.situations])

    # What is compared

    @invariant()
    def money_moves_as_approved(self):
        assert self.world.paid == self.expected.paid
        assert not self.world.paid.keys() & self.expected.expired
        assert self.crashes or self.world.runs == len(self.world.paid)

    @invariant()
    def requests_wait_as_expected(self):
        expected = self.expected.pauses
        requests = self._requests()
        assert requests.keys() == expected.keys()
        for label, (order, deadline, approved_by) in expected.items():
            request = requests[label]
            assert request.expires == (deadline and self.start + timedelta(seconds=deadline))
            assert request.approved_by == approved_by
            assert request.signal or request.arguments["cents"] == order.cents

    @invariant()
    def staff_hold_the_chat_alone(self):
        hold = self.chat.staff()
        held = (hold.desk, hold.holder) if hold else (None, None)
        assert held == (self.expected.desk, self.expected.holder)
        assert self.world.to_model == self.expected.to_model

    @invariant()
    def the_indexes_agree(self):
        expected = self.expected
        roles = [self._approver(label) for label in expected.pauses]
        items = [("approval", role) for role in roles if role not in ("user", "signal")]
        items += [("staff", expected.desk)] if expected.desk else []
        items += [("unfinished", "operator")] if expected.owes_a_turn() else []
        inbox = self.saver.inbox()
        assert sorted((item.kind, item.role) for item in inbox) == sorted(items)
        assert inbox.total == len(items)
        assert len(self.saver.due()) == bool(expected.due())

    @invariant()
    def the_customer_sees_all_that_was_said_and_no_more(self):
        expected = self.expected
        view = self.chat.view()
        own = [message.text for message in view.messages if message.role == "user"]
        assert own == [*expected.said, *(message.text for message in expected.queue)]
        assert [each.text for each in view.messages if each.staff] == expected.said_by_staff
        for shown in (repr(view), repr(self.chat.events())):
            assert "SECRET" not in shown
            assert "finance" not in shown

    # What the operations share

    def _approver(self, label: str) -> str:
        return RULES[self.expected.pauses[label].order.tool].approver

    def _requests(self) -> dict:
        return {self._label(request): request for request in self.chat.pending()}

    def _label(self, request) -> str:
        return f"{self.expected.said[-1]} parcel" if request.signal else request.arguments["label"]

    def _other_chat(self):
        return self.agent.chat(THREAD, self.saver, context=self.world)

    def _call(self, method, *args, **options):
        if self.is_async:
            return asyncio.run(getattr(self.chat, f"a{method}")(*args, **options))
        return getattr(self.chat, method)(*args, **options)

    def _deliver(self, given: ChatInput):
        return asyncio.run(ChatHost(self.chat).deliver(given))

    def _perform(self, name, act, expect):
        note(f"  {name}, at second {self.expected.now}")
        reached[f"operation: {name}"] += 1
        try:
            expect()
        except Refused as refusal:
            reached[f"refused: {name}, with {refusal}"] += 1
            before = self.chat.view().seq
            with pytest.raises(HandoffgraphError) as raised:
                act()
            assert type(raised.value).__name__ == str(refusal)
            assert self.chat.view().seq == before
            return

        if self.dice.random() < 0.3:
            self.store.doom(self.dice.randint(1, 4), stored=self.dice.random() < 0.5)
        with suppress(Crash):
            act()
        self.store.commits_left = None
        if self.store.is_dead:
            note("  it crashed, and is repeated")
            reached[f"crash in: {name}"] += 1
            self.crashes += 1
            self.store = self.store.reconnect()
            self.reopen()
            act()
