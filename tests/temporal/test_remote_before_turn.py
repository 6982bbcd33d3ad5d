"""`before_turn` on a worker."""

import pytest
from remote_kit import Desk

from handoffgraph import EndTurn
from handoffgraph.temporal import TurnFailedError

pytestmark = pytest.mark.service


class Screen:
    def __init__(self):
        self.seen = []

    def before_turn(self, ctx, message):
        self.seen.append(message.text)
        if "hunter2" in message.text:
            raise EndTurn("No passwords.")
        if "boom" in message.text:
            raise KeyError("guard")
        return message.text.replace("darn", "****")


def test_a_turns_retries_do_not_screen_again_and_a_guards_own_are_few(depot):
    screen = Screen()
    depot.work(Desk(guards=(screen,)))
    chat = depot.chat(Desk(guards=(screen,)))
    assert chat.send("hunter2").text == "No passwords."
    for text in ("fail darn", "boom"):
        with pytest.raises(TurnFailedError):
            chat.send(text)
    assert screen.seen == ["hunter2", "fail darn", *["boom"] * 3]
    stored = repr([depot.saver.audit(chat.thread_id, content=True), depot.inbox(chat)])
    assert not any(word in stored for word in ("hunter2", "darn", "'boom'"))
