"""A message that `before_turn` changes, refuses or fails on, sent to the server."""

import pytest
from server_kit import eventually, served, texts

from handoffgraph import Agent, AIMessage, EndTurn, Usage
from handoffgraph.testing import FunctionModel

WITHHELD = "[This message was withheld.]"
CASES = [("darn it", ["**** it", "ok"]), ("hunter2", [WITHHELD, "No passwords."])]


class Screen:
    def __init__(self):
        self.seen = []

    def before_turn(self, ctx, message):
        self.seen.append((message.text, ctx.context))
        ctx.ask(message)
        if "hunter2" in message.text:
            raise EndTurn("No passwords.")
        if "boom" in message.text:
            raise KeyError(message.text)
        return message.text.replace("darn", "****")


@pytest.fixture
def site():
    screen = Screen()
    model = FunctionModel(lambda request: AIMessage("ok", usage=Usage(3, 1, cost=0.5)))
    with served(Agent(model=model, guards=(screen,))) as desk:
        yield desk, screen


def shown(desk):
    return [each["text"] for each in desk.call("ann", "api/chat", thread="t").json()["messages"]]


@pytest.mark.parametrize(("text", "said"), CASES)
def test_send_takes_it_once_and_the_console_shows_what_the_guard_did(site, text, said):
    desk, screen = site
    body = {"thread": "t", "id": "m", "text": text}
    assert desk.call("ann", "api/send", body).status_code == 200
    eventually(lambda: shown(desk) == said)
    assert desk.call("ann", "api/send", body).status_code == 200
    assert desk.call("ann", "api/send", body | {"text": "other words"}).status_code == 409
    assert screen.seen == [(text, "context of ann")]

    page = desk.call("ops", "api/thread", thread="t").text
    assert text not in page
    assert f"{'refused' if WITHHELD in said else 'changed'} the message" in page
    assert "answers a guard or a tool" in page
    assert "$0.50" in page


@pytest.mark.parametrize(("text", "said"), CASES)
def test_an_agui_client_gets_the_stored_text_and_may_post_its_own_again(site, text, said):
    desk, screen = site
    assert texts(desk.run("ann", text)) == said
    assert texts(desk.run("ann", text)) == said
    assert len(screen.seen) == 1


def test_a_guards_error_is_a_failed_send_that_stores_no_message(site):
    desk, _ = site
    response = desk.call("ann", "api/send", {"thread": "t", "id": "m", "text": "boom"})
    assert response.json()["code"] == "not_stored"
    assert desk.run("ann", "boom")[-1]["type"] == "RUN_ERROR"
    assert shown(desk) == []
    page = desk.call("ops", "api/thread", thread="t")
    assert page.status_code == 200
    assert "boom" not in page.text
