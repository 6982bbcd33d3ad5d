"""What the model does next, from the tools that it is offered and the results that it is shown.

The wording of user messages differs between frameworks, so it decides nothing.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

import tokens
from script import text

ARGUMENT_PIECE = 8
"""Characters of a tool call's arguments in each event."""


class WrongRequestError(Exception):
    """A request that the standard turn does not make."""


@dataclass
class Move:
    """A text, or the arguments of one call to `tool`. `drawn` is as much as has been sent."""

    agent: str
    pieces: Iterable[str]
    tool: str = ""
    drawn: list[str] = field(default_factory=list)

    def draw(self):
        for piece in self.pieces:
            self.drawn.append(piece)
            yield piece

    def whole(self):
        """Returns all of the text, drawing what is left of it."""
        self.drawn.extend(self.pieces)
        return "".join(self.drawn)

    @property
    def ends_turn(self):
        return self.agent == "desk" and not self.tool


def choose(tools, results):
    if "ask_worker" in tools:
        return _desk(results)
    if "look" in tools:
        return _worker(results)
    raise WrongRequestError(f"Neither agent has the tools {tools}.")


def new_id(prefix):
    return prefix + os.urandom(12).hex()


def _desk(results):
    if not results:
        return _call("desk", "ask_worker", task=text("task"))
    if len(tokens.TOKEN.findall(results[-1])) != tokens.PER_ANSWER:
        raise WrongRequestError(f"The worker's answer did not arrive whole: {results[-1][:200]}")
    return Move("desk", tokens.answer())


def _worker(results):
    for page, result in enumerate(results, start=1):
        if f"page{page}" not in result:
            raise WrongRequestError(f"This is not page {page}: {result[:200]}")
    if len(results) < 2:
        return _call("worker", "look", page=len(results) + 1)
    return Move("worker", tokens.answer())


def _call(agent, tool, **arguments):
    encoded = json.dumps(arguments)
    starts = range(0, len(encoded), ARGUMENT_PIECE)
    return Move(agent, (encoded[start : start + ARGUMENT_PIECE] for start in starts), tool)
