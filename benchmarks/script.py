"""The standard turn. Every fake model and tool calls this, so that the work can be counted."""

import asyncio
import os
from collections import Counter
from dataclasses import dataclass

DESK = "You run a help desk. Ask the worker, then answer the customer."
WORKER = "Read two pages, then say what you found."


@dataclass
class Move:
    """A model's reply: a text, or one call to `tool`."""

    text: str = ""
    tool: str = ""
    arguments: dict | None = None
    id: str = ""


def text(tag):
    """150 characters that never repeat, so that no cache or deduplication can help."""
    return f"{tag} {os.urandom(75).hex()}"[:150]


class Script:
    """Picks each reply from the last message, so a result that gets lost fails the run."""

    def __init__(self, delay=0.0):
        self.delay = delay
        self.counts = Counter()
        self.history = 0

    def move(self, agent, last, length):
        self.counts[agent] += 1
        if agent == "desk":
            self.history = length
            if last.startswith("question"):
                return _call("ask_worker", task=text("task"))
            assert "finding" in last, last
            return Move(text("answer"))
        if last.startswith("page2"):
            return Move(text("finding"))
        return _call("look", page=2 if last.startswith("page1") else 1)

    async def amove(self, agent, last, length):
        if self.delay:
            await asyncio.sleep(self.delay)
        return self.move(agent, last, length)

    def look(self, page):
        self.counts["look"] += 1
        return text(f"page{page}")

    def check(self, replies, earlier=0):
        """Each turn made five model calls and two tool calls, and the last saw `earlier` turns."""
        turns = len(replies)
        assert self.counts == {"desk": 2 * turns, "worker": 3 * turns, "look": 2 * turns}
        assert all(reply.startswith("answer") for reply in replies)
        assert self.history > 2 * earlier, "The model was not shown the whole chat."
        self.counts.clear()


def _call(tool, **arguments):
    return Move(tool=tool, arguments=arguments, id=f"call_{os.urandom(12).hex()}")
