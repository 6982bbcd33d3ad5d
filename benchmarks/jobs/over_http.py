"""The standard turn over HTTP, for a system in `systems.over_http`."""

import asyncio

import fake_openai
import tokens
from clock import timed
from script import Script, text


class Turns:
    """A batch of first turns of new chats, and the proof that each did all of its work.

    With `listen`, each answer is heard as it streams. With `at_once`, the turns run together.
    """

    def __init__(self, url, script, listen, count=1, gap=0.0, at_once=False):
        self.url = url
        self.script = script
        self.listen = listen
        self.at_once = at_once
        self.listeners = [tokens.Listener() for _ in range(count)]
        fake_openai.reset(url, gap, together=count if at_once else 1)

    def play(self, team):
        for listener in self.listeners:
            if self.listen:
                team.stream(text("question"), listener.hear)
            else:
                listener.hear(team.send(text("question")))

    async def aplay(self, team):
        if self.at_once:
            await asyncio.gather(*(self._turn(team, listener) for listener in self.listeners))
            return
        for listener in self.listeners:
            await self._turn(team, listener)

    async def _turn(self, team, listener):
        if self.listen:
            await team.astream(text("question"), listener.hear)
        else:
            listener.hear(await team.asend(text("question")))

    def check(self):
        """Fails unless all of the work was done, and returns how it was done.

        Streaming more than the job needs is still the work, so it is left for the report to judge.
        """
        tally = fake_openai.reset(self.url)
        count = len(self.listeners)
        expected = {"desk": 2 * count, "worker": 3 * count}
        assert tally["requests"] == expected, f"The server got {tally['requests']}, not {expected}."
        looks = self.script.counts.pop("look", 0)
        assert looks == 2 * count, f"The tool ran {looks} times in {count} turns."
        received = sorted(listener.text for listener in self.listeners)
        assert received == sorted(tally["answers"]), "An answer differs from the one that was sent."

        facts = {"streamed": {agent: tally["streamed"].get(agent, 0) / count for agent in expected}}
        if self.listen:
            facts |= tokens.timing(self.listeners)
            facts |= {"together": tally["together"], "pace": tally["pace"]}
        return facts


def turn(system, url, api, listen, count, gap, at_once=False, **setup):
    """The first turn of `count` chats, after an unpaced one that opens the connection."""
    script = Script()

    async def run():
        async with system.team(url, api, script, **setup) as team:
            warm_up = Turns(url, script, listen)
            await warm_up.aplay(team)
            warm_up.check()
            turns = Turns(url, script, listen, count, gap, at_once)
            with timed(count) as took:
                await turns.aplay(team)
        return took | turns.check()

    return asyncio.run(run())


def sync_turn(system, url, api, listen, count, gap):
    """The same through the system's sync interface."""
    script = Script()
    with system.sync_team(url, api, script) as team:
        warm_up = Turns(url, script, listen)
        warm_up.play(team)
        warm_up.check()
        turns = Turns(url, script, listen, count, gap)
        with timed(count) as took:
            turns.play(team)
    return took | turns.check()
