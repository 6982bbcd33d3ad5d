"""The customer's chat in a real Chromium."""

import asyncio
import threading

import pytest
from browser_kit import press, shoot, write
from playwright.sync_api import expect

from handoffgraph import (
    Agent,
    Approve,
    ToolContext,
    interrupt,
    tool,
)
from handoffgraph.demo import desk
from handoffgraph.server import api
from handoffgraph.testing import FunctionModel, ScriptedModel, call

pytestmark = pytest.mark.service


def test_a_customer_confirms_a_call(site):
    @tool(approval=True, approver="user", prompt="Close your account?")
    def close() -> str:
        return "Closed."

    site.serve(Agent(tools=[close], model=ScriptedModel(call("close"), "It is closed.")))
    page = site.open("ann")
    write(page, "Close it")
    expect(page.get_by_text("Close your account?")).to_be_visible()
    press(page, "Confirm")
    expect(page.locator(".message p")).to_have_text(["Close it", "It is closed."])
    expect(page.locator(".pause")).to_have_count(0)
    expect(page.get_by_role("button", name="Send")).to_be_enabled()


def test_progress_and_text_show_while_the_turn_runs_and_a_failure_stays_private(site):
    looked, spoke = threading.Event(), threading.Event()

    @tool
    def look(ctx: ToolContext) -> str:
        ctx.progress("Looking it up")
        looked.wait(10)
        return "Found."

    class Halting(ScriptedModel):
        async def complete(self, request, listener):
            reply = await super().complete(request, listener)
            if reply.text:
                await asyncio.to_thread(spoke.wait, 10)
            return reply

    site.serve(Agent(tools=[look], model=Halting(call("look"), "Here it is.", OSError("secret"))))
    page = site.open("ann")
    write(page, "Find it")
    expect(page.get_by_role("status")).to_have_text("Looking it up")
    looked.set()
    expect(page.locator(".message p")).to_have_text(["Find it", "Here it is."])
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    spoke.set()
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    write(page, "Again")
    expect(page.get_by_text("Something went wrong")).to_be_visible()
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    expect(page.locator(".message p")).to_have_text(["Find it", "Here it is.", "Again"])
    assert "secret" not in page.content()


def test_a_long_chat_loads_earlier_messages_and_keeps_them(site):
    site.serve(agent := Agent(model=FunctionModel(lambda request: "Noted.")))
    chat = agent.chat("a", site.saver, metadata={"owner": "ann"})
    for number in range(60):
        chat.send(f"Message {number}")
    page = site.open("ann")
    expect(page.get_by_label("Message")).to_be_visible()
    page.evaluate("localStorage.setItem('handoffgraph chat /help/ ann', 'a')")
    page.reload()
    expect(page.locator(".message")).to_have_count(50)
    press(page, "Load earlier messages")
    expect(page.locator(".message")).to_have_count(100)
    expect(page.get_by_text("Message 35")).to_be_in_viewport()
    shoot(page, "chat-earlier")
    write(page, "More")
    expect(page.locator(".message")).to_have_count(102)
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    press(page, "Load earlier messages")
    expect(page.locator(".mine p")).to_have_text([*(f"Message {n}" for n in range(60)), "More"])
    expect(page.get_by_role("button", name="Load earlier messages")).to_be_hidden()


def test_a_wrong_token_is_told_how_to_sign_in(site):
    site.serve(desk)
    expect(site.open("wrong").get_by_text("You are not signed in")).to_be_visible()


def test_a_customer_answers_a_tools_question(site):
    cards = []

    @tool
    def ask() -> str:
        cards.append(interrupt("Which card?"))
        return "Noted."

    site.serve(Agent(tools=[ask], model=ScriptedModel(call("ask"), "Thanks.")))
    page = site.open("ann")
    write(page, "Pay")
    page.get_by_label("Your answer").fill("Visa")
    shoot(page, "question")
    page.keyboard.press("Enter")
    expect(page.locator(".message p")).to_have_text(["Pay", "Thanks."])
    expect(page.get_by_label("Message")).to_be_focused()
    assert cards == ["Visa"]


@pytest.mark.parametrize("reloaded", [False, True])
def test_stop_ends_a_turn_and_keeps_the_chat(site, reloaded):
    class Stalling(ScriptedModel):
        async def complete(self, request, listener):
            if request.messages[-1].text == "Find it":
                asked.set()
                await asyncio.sleep(20)
            return await super().complete(request, listener)

    asked = threading.Event()
    site.serve(Agent(model=Stalling("Hello.")))
    page = site.open("ann")
    write(page, "Find it")
    assert asked.wait(10)
    if reloaded:
        page.reload()
    press(page, "Stop")
    expect(page.get_by_text("Stopped.")).to_be_visible()
    expect(page.get_by_role("button", name="Continue")).to_be_hidden()
    write(page, "Hi")
    expect(page.locator(".message p")).to_have_text(["Find it", "Hi", "Hello."])


def test_a_turn_that_was_cut_off_can_be_continued(site):
    class Crash(BaseException):
        pass

    class Dying(ScriptedModel):
        async def complete(self, request, listener):
            raise Crash

    with pytest.raises(Crash):
        Agent(model=Dying()).chat("a", site.saver, metadata={"owner": "ann"}).send("Hi")
    site.serve(Agent(model=ScriptedModel(OSError("down"), "Hello.")))
    page = site.open("ann")
    expect(page.get_by_label("Message")).to_be_visible()
    page.evaluate("localStorage.setItem('handoffgraph chat /help/ ann', 'a')")
    page.reload()
    press(page, "Continue")
    expect(page.get_by_text("Something went wrong")).to_be_visible()
    shoot(page, "continue")
    press(page, "Continue")
    expect(page.locator(".message p")).to_have_text(["Hi", "Hello."])
    expect(page.get_by_role("button", name="Continue")).to_be_hidden()


def test_the_chat_outlasts_its_stream_and_says_when_the_server_is_away(site, monkeypatch):
    monkeypatch.setattr(api, "FOLLOW_SECONDS", 0.3)
    stop = site.serve(desk)
    page = site.open("ann")
    with page.expect_response(lambda response: "api/events" in response.url):
        write(page, "Refund order 17")
    page.wait_for_event("response", lambda response: "api/events" in response.url)  # a second one
    stop()
    expect(page.locator("#trouble")).to_contain_text("The server cannot be reached.")
    write(page, "Hello?")
    expect(page.get_by_role("alert").last).to_contain_text("cannot be reached")
    expect(page.get_by_label("Message")).to_have_value("Hello?")
    shoot(page, "away")
    site.serve(desk, site.port)
    with page.expect_response(lambda response: "api/events" in response.url):
        expect(page.locator("#trouble")).to_be_empty()
    expect(page.get_by_text("cannot be reached")).to_have_count(0)
    chat = desk.chat(site.saver.threads()[0].thread_id, site.saver, context=site.shop)
    chat.resume(Approve(), role="operator")
    expect(page.get_by_text("Your refund of $99.00 is on its way.")).to_have_count(1)
