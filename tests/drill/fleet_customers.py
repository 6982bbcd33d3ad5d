"""The drill's callers. None sends anything twice, so a lost message stays lost."""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from itertools import chain

from drill_teams import Ledger, answer_unless_open
from fleet_team import COLLECTED, MISSED, PICKUP, PICKUP_SECONDS, SCRIPT
from kill_drill import check_effects

from handoffgraph import Approve
from handoffgraph.temporal import StillWaitingError, remote

PATIENCE = 90
OPERATOR = {"actor": "the-operator", "role": "operator"}
MARKERS = ("parcel", "Shipped", "Packed", "Billed", "box-", "van-", "customer-", "the-operator")
MARKERS += ("pickup",)
"""Pieces of the messages, tasks, replies, results, arguments, signals, ids, metadata and actor."""


class Customers:
    def __init__(self, saver, address, folder):
        self._saver, self._folder = saver, folder
        self._patient = remote(SCRIPT.agent, saver, address, timeout=PATIENCE)
        self._hasty = remote(SCRIPT.agent, saver, address, timeout=0)
        self.counts, self.waits = Counter(), []
        self.lateness = []
        """The seconds from each deadline to its firing."""
        self._waited = set()
        self._signalled = {}
        """What the sender of each chat's signal was given."""

    async def converse(self, number):
        """A third of the chats wait for each reply, a third stream, and a third send in a burst."""
        name = f"customer-{number}"
        (self._folder / name).touch()
        if number % 3 == 2:
            replies = await self._burst(name)
        else:
            chat, call = self._chat(self._patient, name), (_plain, _streamed)[number % 3]
            replies = []
            for message in SCRIPT.turns:
                assert not await self._timed(call(chat, message)), "The bill needed no approval."
                replies += await self._approve(chat, call, until=1)
        assert replies == list(SCRIPT.turns.values()), f"The caller was told {replies}."

    async def wait_for_pickup(self, number):
        """Half of the chats send a signal, at once or near the deadline. The rest send nothing."""
        name = f"customer-{number}"
        chat = self._chat(self._patient, name)
        self._waited.add(name)
        await self._timed(chat.asend(PICKUP))
        if number % 4 == 3:
            await asyncio.sleep(random.Random(number).uniform(0.5, 1) * PICKUP_SECONDS)
        if number % 2:
            self._signalled[name] = await self._timed(chat.asignal("pickup", "van-9"))
        async with asyncio.timeout(PATIENCE):
            while (await chat.aview(limit=1)).unfinished:
                await asyncio.sleep(0.5)

    async def _burst(self, name):
        """Each message goes as soon as the one before is accepted, so the right order is known."""
        hasty = self._chat(self._hasty, name)
        for message in SCRIPT.turns:
            self.counts["calls"] += 1
            with suppress(StillWaitingError):
                await hasty.asend(message, if_paused="queue")
        chat = self._chat(self._patient, name)
        async with asyncio.timeout(PATIENCE):
            while not await chat.apending():
                await asyncio.sleep(0.25)
        return await self._approve(chat, _plain, until=len(SCRIPT.turns))

    async def _approve(self, chat, call, until):
        replies = []
        while len(replies) < until:
            requests = await chat.apending()
            open_calls = await chat.aopen_calls()
            answers = {each.id: answer_unless_open(each, open_calls) for each in requests}
            assert answers, "The chat has neither a reply nor a request."
            self.counts["approvals"] += sum(isinstance(a, Approve) for a in answers.values())
            replies += await self._timed(call(chat, answers, **OPERATOR))
        return replies

    async def _timed(self, call):
        self.counts["calls"] += 1
        start = time.monotonic()
        replies = await call
        self.waits.append(time.monotonic() - start)
        return replies

    def _chat(self, agent, name):
        return agent.chat(name, metadata={"ledger": str(self._folder / name)})

    def check_order(self, name):
        chat = self._chat(self._patient, name)
        audit = self._saver.audit(name, content=True)
        turns = dict(SCRIPT.turns)
        if name in self._waited:
            turns[PICKUP] = self._pickup_reply(name, audit)
        said = [message.text for message in chat.history()]
        assert said == [*chain(*turns.items())], said
        done = [e for e in audit if e.kind == "reply" and e.content["status"] == "done"]
        assert [e.content["text"] for e in done] == list(turns.values()), done
        assert not chat.pending()
        self.counts["turns_answered_once_in_order"] += len(done)

    def _pickup_reply(self, name, audit):
        """The reply that fits how the wait ended: once, by its signal in time or its deadline."""
        pause = [e for e in audit if e.kind == "pause"][-1]
        [ending] = [e for e in audit if (e.kind, e.key) == ("answer", pause.key)]
        kinds = Counter(e.kind for e in audit)
        assert kinds["signal"] == (name in self._signalled), kinds
        if kinds["signal_taken"]:
            assert self._signalled[name].text == COLLECTED, self._signalled[name]
            self.counts["waits_that_a_signal_ended"] += 1
            return COLLECTED
        late = ending.time.timestamp() - pause.content["about"]["expires"] / 1e6
        assert late >= 0, f"The deadline fired {-late} s early."
        self.counts["waits_that_a_deadline_ended"] += 1
        self.lateness.append(late)
        return MISSED

    def check_tools(self, name):
        effects = Ledger(self._folder / name).read("effect")
        self.counts["effects_repeated"] += len(effects) - len(set(effects))
        self._saver.verify(name)
        self.counts["valid_chains"] += 1
        audit = self._saver.audit(name, content=True)
        open_calls = self._chat(self._patient, name).open_calls()
        self.counts.update(check_effects(SCRIPT, effects, audit, open_calls))


async def _plain(chat, given, **options):
    """The texts of the turns that this call ended."""
    reply = await (chat.asend if isinstance(given, str) else chat.aresume)(given, **options)
    return [each.text for each in (*reply.earlier, reply) if each.status != "paused"]


async def _streamed(chat, given, **options):
    """As `_plain`. A screen that follows the events must show each reply once, too."""
    events, screen = [event async for event in chat.astream(given, **options)], {}
    for event in events:
        if event.type == "text":
            screen[event.message_id] = screen.get(event.message_id, "") + event.text
        elif event.type == "text_reset":
            screen.pop(event.message_id, None)
    assert [event for event in events if event.type == "done"] == [events[-1]], events
    replies = [] if events[-1].status == "paused" else [events[-1].text]
    assert list(screen.values()) == replies, events
    return replies
