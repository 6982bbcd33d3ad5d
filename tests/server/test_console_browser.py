"""The console in a real Chromium. CONSOLE_SHOTS names a folder to keep screenshots in."""

import asyncio
import os
import re
import shutil
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import uvicorn
from late_kit import Bank
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from handoffgraph import (
    Agent,
    Approve,
    InMemorySaver,
    SqliteSaver,
    ToolContext,
    UnknownOutcomeError,
    interrupt,
    tool,
)
from handoffgraph.demo import Shop, desk
from handoffgraph.server import Identity, api, console, create_app
from handoffgraph.testing import FunctionModel, ScriptedModel, call

pytestmark = pytest.mark.service

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
MARKUP = '<img src=x onerror="window.ran=1"><b>bold</b>&amp;/#?'


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "Install chromium, and put it on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


class Site:
    """Serves an agent under a prefix, and opens pages on it."""

    def __init__(self, browser, stack):
        self.browser, self.stack = browser, stack
        self.saver, self.shop, self.faults = InMemorySaver(), Shop(), []

    def serve(self, agent, port=0):
        people = {
            "Bearer lead": Identity("maya@example.com", "operator", self.shop),
            "Bearer ann": Identity("ann", "user", self.shop),
        }
        app = create_app(
            agent,
            self.saver,
            authenticate=lambda r: people.get(r.headers.get("authorization")),
            thread_context=lambda thread: self.shop,
        )
        listener = self.stack.enter_context(socket.create_server(("127.0.0.1", port)))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/help/"
        config = uvicorn.Config(Starlette(routes=[Mount("/help", app)]), log_level="error")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()

        def stop():
            server.should_exit = True
            thread.join(10)

        return self.stack.callback(stop)

    def open(self, token, view=None):
        context = self.browser.new_context(viewport={"width": 1280, "height": 940})
        page = self.stack.enter_context(context).new_page()
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("request", lambda r: r.url.startswith(self.url) or self.faults.append(r.url))
        page.goto(f"{self.url}#token={token}")
        if view:
            page.get_by_role("link", name=view).click()
        return page

    def ask(self, thread, text="Refund order 17"):
        chat = desk.chat(thread, self.saver, context=self.shop)
        chat.send(text)
        return chat


@pytest.fixture
def site(browser):
    with ExitStack() as stack:
        yield (site := Site(browser, stack))
    assert site.faults == []


def write(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def shoot(page, name):
    if folder := os.environ.get("CONSOLE_SHOTS"):
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder, f"{name}-{scheme}.png"))


def test_a_refund_goes_from_chat_to_inbox_to_reply_to_timeline(site):
    site.serve(desk)
    site.ask("customer-204", "Can I get my money back for order 18?")
    site.ask("customer-311", "Please refund order 19")
    customer = site.open("ann")
    write(customer, "Please refund order 17.")
    expect(customer.get_by_text("An operator is reviewing your refund.")).to_be_visible()
    assert "token" not in customer.url
    expect(customer.get_by_role("link")).to_have_count(0)
    expect(customer.get_by_role("button", name="Confirm")).to_have_count(0)
    shoot(customer, "chat-waiting")

    lead = site.open("lead", "Inbox")
    expect(lead.locator(".request")).to_contain_text("Please refund order 17.")
    expect(lead.locator(".request pre")).to_contain_text('"order_id": "17"')
    shoot(lead, "inbox")
    assert site.shop.refunds == {}
    press(lead, "Approve")
    expect(lead.locator(".request")).to_contain_text("The call returned: Paid $99.00.")
    expect(customer.get_by_text("Your refund of $99.00 is on its way.")).to_be_visible()
    assert site.shop.refunds == {"17": 9900}
    customer.reload()
    expect(customer.locator(".message")).to_have_count(2)
    shoot(customer, "chat")

    lead.locator(".request").get_by_role("link").click()
    expect(lead.get_by_text("Chain verifies")).to_be_visible()
    expect(lead.get_by_text("approved by maya@example.com")).to_be_visible()
    expect(lead.locator(".row .row[data-kind=agent]")).to_contain_text("check_order")
    path = "desk asks eligibility, desk transfers to refunds"
    expect(lead.get_by_role("img", name=path)).to_be_visible()
    shoot(lead, "thread")
    lead.locator("[data-kind=model] > summary").first.click()
    lead.get_by_role("button", name="Show the request").first.click()
    expect(lead.locator(".sent").first).to_contain_text("Please refund order 17.")
    shoot(lead, "model-request")


def test_markup_in_messages_tool_results_and_thread_ids_stays_text(site):
    @tool(approval=True, prompt=MARKUP)
    def echo(text: str) -> str:
        return text

    steps = [call("echo", text=MARKUP), MARKUP, MARKUP]
    site.serve(agent := Agent(tools=[echo], model=ScriptedModel(*steps)))
    agent.chat(MARKUP, site.saver).send(MARKUP)
    page = site.open("lead", "Inbox")
    expect(page.locator(".request dd").get_by_text(MARKUP, exact=True)).to_have_count(3)
    press(page, "Approve")
    expect(page.get_by_text(f"The call returned: {MARKUP}")).to_be_visible()
    page.locator(".request").get_by_role("link").click()
    expect(page.locator(".thread h2")).to_have_text(MARKUP)
    page.locator("[data-kind=tool] > summary").click()
    expect(page.locator("[data-kind=tool] pre").last).to_have_text(MARKUP)
    expect(page.locator(".said dd").last).to_have_text(MARKUP)
    page.get_by_role("link", name="Chat").click()
    write(page, MARKUP)
    expect(page.locator(".message p")).to_have_text([MARKUP, MARKUP])
    expect(page.locator("main img, main b")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_an_edit_survives_polling_and_a_refused_one_says_why(site):
    site.serve(desk)
    site.ask("b")
    page = site.open("lead", "Inbox")
    press(page, "Edit")
    edit = page.get_by_label("Edited arguments")
    edit.fill('{"order_id": ')
    site.ask("a")
    expect(page.locator("button.item")).to_have_count(2)
    expect(edit).to_be_focused()
    expect(edit).to_have_value('{"order_id": ')
    for text, why in [
        ('{"order_id": ', "not valid JSON"),
        ('{"order_id": []}', "valid string"),
        ('{"order_id": "18"}', "refused: .*not been found eligible"),
    ]:
        edit.fill(text)
        press(page, "Approve with edits")
        expect(page.locator(".request")).to_contain_text(re.compile(why))
    shoot(page, "inbox-refused")
    press(page, "Next request")
    press(page, "Reject")
    page.keyboard.type("Paid by hand")
    press(page, "Reject request")
    expect(page.locator("button.item")).to_have_count(0)
    answers = [e.content for e in site.saver.audit("a", content=True) if e.kind == "answer"]
    assert ([each.reason for each in answers], site.shop.refunds) == (["Paid by hand"], {})


def test_a_keypress_never_approves_the_request_that_comes_next(site):
    site.serve(desk)
    first, second = site.ask("a"), site.ask("b")
    page = site.open("lead", "Inbox")
    page.get_by_role("button", name="Approve").focus()
    first.cancel()
    expect(page.get_by_text("answered or cancelled elsewhere")).to_be_focused()
    page.keyboard.press("Enter")
    press(page, "Next request")
    page.keyboard.press("Enter")
    expect(page.locator(".request").get_by_role("link")).to_have_text("b")
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    assert (len(second.pending()), site.shop.refunds) == (1, {})


def test_a_repeat_of_a_call_with_an_unknown_outcome_is_flagged(site):
    @tool
    def pay() -> str:
        raise UnknownOutcomeError("The bank did not answer.")

    site.serve(agent := Agent(tools=[pay], model=ScriptedModel(call("pay"), call("pay"))))
    agent.chat("a", site.saver).send("Pay")
    page = site.open("lead", "Inbox")
    expect(page.locator(".request")).to_contain_text("its outcome is unknown")
    expect(page.locator("button.item")).to_contain_text("Repeat")
    shoot(page, "inbox-repeat")


def test_a_late_result_appears_on_the_request_that_is_open(site):
    site.serve(bank := Bank(site.saver))
    bank.chat("t", site.saver).send("Pay")
    page = site.open("lead", "Inbox")
    expect(card := page.locator(".request")).to_contain_text("its outcome is unknown")
    bank.finish()
    expect(card).to_contain_text("The same call returned after its timeout: receipt 5")
    expect(card).not_to_contain_text("its outcome is unknown")
    shoot(page, "inbox-late")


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


def test_a_long_thread_is_paged_and_an_erased_one_still_shows(site):
    site.serve(desk)
    chat = site.ask("long")
    chat.resume({chat.pending()[0].id: Approve()}, actor="maya", role="operator")
    for number in range(199):
        chat.send(f"What about order {18 + number}?")
    page = site.open("lead", "Threads")
    page.get_by_role("link", name="long").click()
    expect(page.locator(".thread > p")).to_contain_text("The latest 20 turns")
    expect(page.get_by_text("Not verified")).to_be_visible()
    expect(page.locator(".turn")).to_have_count(20)
    expect(page.locator(".turn:has(.row)")).to_have_count(1)
    page.locator(".turn > summary").first.press("Enter")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".turn > summary").nth(1)).to_be_focused()
    shoot(page, "long")
    press(page, "Show earlier turns")
    expect(page.locator(".turn")).to_have_count(60)
    press(page, "Verify and count the whole thread")
    expect(page.get_by_text("Chain verifies")).to_be_visible()
    expect(page.locator(".thread > p")).to_contain_text("200 turns")
    chat.send("And order 5?")
    expect(page.locator(".turn")).to_have_count(61)
    expect(page.locator(".turn > summary .kind").first).to_have_text("201")
    expect(page.get_by_text("Later entries are not verified")).to_be_visible()
    shoot(page, "long-grown")
    site.saver.erase("long")
    expect(page.locator(".thread > p")).to_contain_text("content erased")
    assert "What about" not in page.content()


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


def test_the_inbox_and_the_threads_are_paged(site, monkeypatch):
    monkeypatch.setattr(console, "PAGE", 2)
    site.serve(desk)
    chats = [site.ask(name) for name in "abc"]
    site.ask("gone", "Hello")
    site.saver.erase("gone")
    page = site.open("lead", "Inbox")
    expect(page.get_by_role("link", name="Inbox")).to_contain_text("3")
    expect(page.locator("button.item .sub")).to_have_text(["a", "b"])
    shoot(page, "inbox-paged")
    press(page, "Next page")
    expect(page.locator("button.item .sub")).to_have_text(["c"])
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()  # still that of "a"
    chats[2].cancel()
    expect(page.locator("button.item .sub")).to_have_text(["a", "b"])

    page.get_by_role("link", name="Threads").click()
    expect(page.locator("a.item strong")).to_have_text(["c", "gone"])
    shoot(page, "threads-paged")
    press(page, "Next page")
    expect(page.locator("a.item strong")).to_have_text(["b", "a"])
    page.get_by_label("Status").select_option("erased")
    expect(page.locator("a.item")).to_contain_text(["Erased"])
    expect(page.locator("a.item strong")).to_have_text(["gone"])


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


def test_a_changed_entry_turns_the_chains_badge(site, tmp_path):
    site.saver = site.stack.enter_context(SqliteSaver(tmp_path / "desk.db"))
    site.serve(desk)
    site.ask("order")
    page = site.open("lead", "Threads")
    page.get_by_role("link", name="order").click()
    expect(page.get_by_text("Chain verifies")).to_be_visible()
    with closing(sqlite3.connect(tmp_path / "desk.db")) as db, db:
        db.execute("UPDATE hg_entries SET actor = 'other' WHERE seq = 5")
    press(page, "Verify again")
    expect(page.get_by_text("Chain does not verify")).to_be_visible()
    shoot(page, "broken")
