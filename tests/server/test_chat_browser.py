"""The customer's chat in a real Chromium."""

import asyncio
import re
import threading
from datetime import timedelta

import pytest
from browser_kit import MARKUP, PATIENCE, centre, press, shoot, stop_clock, write
from playwright.sync_api import expect

from handoffgraph import (
    Agent,
    Approve,
    InMemorySaver,
    Limits,
    ModelListener,
    Staff,
    ToolContext,
    interrupt,
    tool,
    wait_for,
)
from handoffgraph.server import Identity
from handoffgraph.testing import Clock, FunctionModel, ScriptedModel, call

pytestmark = pytest.mark.service

PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
THREAD = "view=chat&thread=t"
ANSWER = """## Order 17

Your order was **delivered** on Monday. You can:

1. Return it within 30 days, as the [returns policy](https://example.com/returns) says.
2. Exchange it, with the code `SWAP-17`.

| Item | Quantity | Warehouse reference | Price |
|---|--:|---|--:|
| Headphones | 1 | WH-2027-000017-A | $99.00 |
"""


class Crash(BaseException):
    pass


class Gate:
    """Holds a tool or a model until the test opens it, or ends."""

    def __init__(self):
        self.reached = threading.Event()
        self.opened = threading.Event()

    def hold(self):
        self.reached.set()
        assert self.opened.wait(2 * PATIENCE)

    async def ahold(self):
        self.reached.set()
        while not self.opened.is_set():
            await asyncio.sleep(0.02)


@pytest.fixture
def gate(site):
    yield (gate := Gate())
    gate.opened.set()


class Halting(ScriptedModel):
    """Streams a reply as far as its "…", and the rest once the gate is open."""

    def __init__(self, gate, *steps):
        super().__init__(*steps)
        self.gate = gate

    async def complete(self, request, listener):
        reply = await super().complete(request, ModelListener())
        start, mark, rest = reply.text.partition("…")
        if start:
            listener.text(start + mark)
        if mark:
            await self.gate.ahold()
            listener.text(rest)
        return reply


def refund_tool(paid, during=lambda: None, **options):
    @tool(receipt=lambda ctx, args, result: f"Order {args['order']} was refunded.", **options)
    def refund(order: str = "17") -> str:
        paid.append(order)
        during()
        return "Paid."

    return refund


REFUND = call("refund", order="17")
CONFIRMED = {"approval": True, "approver": "user", "prompt": "Refund this order to your card?"}


def serve(site, *steps, model=None, **settings):
    agent = Agent(name="help_desk", model=model or ScriptedModel(*steps), **settings)
    site.serve(agent)
    return agent


def echo(request):
    return f"Noted: {request.messages[-1].text}"


def anns(agent, site, thread="t"):
    return agent.chat(thread, site.saver, metadata={"owner": "ann"})


def texts(page):
    return page.locator(".message .text")


def note(page, kind, status):
    return page.locator(f"[data-note={kind}][data-status={status}]")


def box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_idle(page, *shown):
    expect(texts(page)).to_have_text(list(shown))
    expect(button(page, "Send")).to_be_visible()


def posts(page, route):
    """Return a list that gains the body of each request to a route."""
    bodies = []
    page.on("request", lambda r: r.url.endswith(route) and bodies.append(r.post_data_json))
    return bodies


# Money


def test_a_payment_that_stop_could_not_prevent_has_its_receipt(site, gate):
    paid = []
    serve(site, model=Halting(Gate(), REFUND, "…"), tools=[refund_tool(paid, gate.hold)])
    page = site.open("ann")
    write(page, "Refund order 17")
    assert gate.reached.wait(PATIENCE)
    with page.expect_request("**/api/cancel"):
        press(page, "Stop")
    gate.opened.set()
    expect(note(page, "ending", "cancelled")).to_be_visible()
    expect(note(page, "receipt", "done")).to_have_text("Order 17 was refunded.")
    expect(button(page, "Send")).to_be_visible()
    shoot(page, "stopped-after-payment")
    page.reload()
    expect(note(page, "receipt", "done")).to_have_text("Order 17 was refunded.")
    assert paid == ["17"]


def test_continue_takes_up_a_failed_turn_and_pays_once(site):
    paid = []
    serve(site, REFUND, OSError("secret"), "It is on its way.", tools=[refund_tool(paid)])
    page = site.open("ann")
    sent = posts(page, "api/send")
    write(page, "Refund order 17")
    expect(note(page, "ending", "failed")).to_be_visible()
    expect(note(page, "receipt", "done")).to_be_visible()
    expect(button(page, "Continue")).to_be_visible()
    assert "secret" not in page.content()
    shoot(page, "failed-after-payment")
    press(page, "Continue")
    expect_idle(page, "Refund order 17", "It is on its way.")
    expect(note(page, "ending", "failed")).to_have_count(0)
    expect(button(page, "Continue")).to_be_hidden()
    assert (paid, len(sent)) == (["17"], 1)


def test_a_crash_in_a_confirmed_payment_says_so_and_leaves_a_way_on(site):
    def crash():
        raise Crash

    paid = []
    agent = serve(site, REFUND, "We are on it.", tools=[refund_tool(paid, crash, **CONFIRMED)])
    chat = anns(agent, site)
    chat.send("Refund order 17")
    with pytest.raises(Crash):
        chat.resume(Approve())
    page = site.open("ann")
    expect(note(page, "receipt", "checking")).to_be_visible()
    expect(note(page, "answer", "approved")).to_be_visible()
    expect(button(page, "Confirm")).to_have_count(0)
    shoot(page, "crashed-in-payment")
    press(page, "Continue")
    expect(texts(page).last).to_have_text("We are on it.")
    [open_call] = chat.open_calls()
    expect(button(page, "Send")).to_be_visible()
    chat.settle(open_call.id, took_effect=True, actor="maya")
    expect(note(page, "receipt", "done")).to_be_visible()
    expect(page.locator("[data-note=receipt]")).to_have_count(1)
    assert paid == ["17"]


@pytest.mark.parametrize("how", ["button", "retyped"])
def test_a_message_that_may_be_lost_keeps_its_id_across_a_reload(site, how):
    serve(site, model=FunctionModel(echo))
    page = site.open("ann")
    sent = posts(page, "api/send")
    page.route("**/api/send", lambda route: route.abort(), times=1)
    write(page, "Refund order 17")
    expect(button(page, "Send again")).to_be_visible()
    expect(box(page)).to_have_value("")
    shoot(page, "unsent")
    page.reload()
    expect(button(page, "Send again")).to_be_visible()
    if how == "button":
        press(page, "Send again")
    else:
        write(page, "Refund order 17")
    expect_idle(page, "Refund order 17", "Noted: Refund order 17")
    assert sent == [sent[0]] * 2


def test_a_message_whose_response_was_lost_is_answered_once(site):
    agent = serve(site, model=FunctionModel(echo))
    page = site.open("ann")

    def lose_response(route):
        route.fetch()
        route.abort()

    page.route("**/api/events?*", lambda route: route.abort())
    page.route("**/api/send", lose_response, times=1)
    expect(box(page)).to_be_editable()
    page.route("**/api/chat?*", lambda route: route.abort())
    write(page, "Refund order 17")
    press(page, "Send again")
    expect(button(page, "Send again")).to_be_hidden()
    page.unroute_all(behavior="wait")
    expect_idle(page, "Refund order 17", "Noted: Refund order 17")
    page.reload()
    expect_idle(page, "Refund order 17", "Noted: Refund order 17")
    assert len(agent.model.requests) == 1


def test_a_confirmation_that_did_not_get_through_says_so_and_can_be_given_again(site):
    paid = []
    serve(site, REFUND, "Done.", tools=[refund_tool(paid, **CONFIRMED)])
    page = site.open("ann")
    page.route("**/api/answer", lambda route: route.fulfill(status=502, body="nginx"), times=1)
    write(page, "Refund order 17")
    press(page, "Confirm")
    expect(page.locator(".chat [role=alert]")).to_contain_text("We could not be reached.")
    press(page, "Confirm")
    expect(note(page, "receipt", "done")).to_be_visible()
    expect(page.locator(".chat [role=alert]")).to_be_empty()
    assert paid == ["17"]


def test_a_message_that_is_refused_goes_back_in_the_box(site):
    site.serve(Agent(name="help_desk", model=FunctionModel(echo)), max_body_bytes=500)
    page = site.open("ann")
    write(page, "long " * 200 + "end")
    expect(box(page)).to_have_value(re.compile("end$"))
    expect(page.locator(".chat [role=alert]")).to_contain_text("Please make it shorter.")
    expect(texts(page)).to_have_count(0)
    shoot(page, "refused")


# Second taps


def is_under(page, spot, name):
    label = "([x, y]) => document.elementFromPoint(x, y).closest('button')"
    return page.evaluate_handle(label, spot).evaluate(
        "(node, name) => (node?.ariaLabel ?? node?.textContent) === name", name
    )


def phone_with_no_time(site):
    page = site.page(**PHONE)
    stop_clock(page)
    page.goto(f"{site.url}#token=ann&{THREAD}")
    return page


def test_a_second_tap_does_not_confirm_the_next_request(site):
    paid = []
    steps = [REFUND, call("refund", order="18"), "Done."]
    agent = serve(site, *steps, tools=[refund_tool(paid, **CONFIRMED)])
    anns(agent, site).send("Refund both.\n" * 30)
    page = phone_with_no_time(site)
    answers = posts(page, "api/answer")
    expect(button(page, "Confirm")).to_be_in_viewport(ratio=1)
    spot = centre(button(page, "Confirm"))
    page.touchscreen.tap(*spot)
    expect(note(page, "receipt", "done")).to_be_visible()
    expect(button(page, "Send")).to_be_visible()
    expect(button(page, "Confirm")).to_be_in_viewport(ratio=1)
    page.clock.run_for(300)
    assert is_under(page, spot, "Confirm")
    page.touchscreen.tap(*spot)
    page.clock.run_for(600)
    button(page, "Decline").tap()
    expect(texts(page).last).to_have_text("Done.")
    assert ([each["decision"] for each in answers], paid) == (["approve", "reject"], ["17"])


def test_a_second_tap_on_send_does_not_stop_the_reply(site, gate):
    serve(site, model=Halting(gate, "One… two."))
    page = phone_with_no_time(site)
    cancels = posts(page, "api/cancel")
    box(page).fill("Count")
    spot = centre(button(page, "Send"))
    page.touchscreen.tap(*spot)
    expect(texts(page)).to_have_text(["Count", "One…"])
    page.clock.run_for(120)
    assert is_under(page, spot, "Stop")
    page.touchscreen.tap(*spot)
    gate.opened.set()
    expect_idle(page, "Count", "One… two.")
    assert cancels == []


# Conversations and users


def test_earlier_conversations_are_listed_and_their_addresses_work_on_another_device(site):
    serve(site, model=FunctionModel(echo))
    page = site.open("ann")
    expect(page.get_by_text("How can we help?")).to_be_visible()
    expect(page).to_have_title("Help desk")
    shoot(page, "welcome")
    write(page, "Where is order 17?")
    expect_idle(page, "Where is order 17?", "Noted: Where is order 17?")
    address = page.url
    assert "token" not in address
    box(page).fill("A draft")
    press(page, "New chat")
    write(page, "Change my address")
    listed = page.get_by_role("navigation", name="Conversations").locator(".title")
    expect(listed).to_have_text(["Change my address", "Where is order 17?"])
    page.go_back()
    expect_idle(page, "Where is order 17?", "Noted: Where is order 17?")
    expect(box(page)).to_have_value("A draft")

    phone = site.open("ann", **PHONE)
    expect(texts(phone).first).to_have_text("Change my address")
    button(phone, "Conversations").tap()
    shoot(phone, "conversations")
    phone.get_by_role("link", name="Where is order 17?").tap()
    expect(texts(phone).first).to_have_text("Where is order 17?")
    assert phone.url == address
    write(page, "Hello again")
    expect(texts(phone).last).to_have_text("Noted: Hello again")

    other = site.open("bob", at=address.partition("#")[2])
    expect(other.get_by_text("This conversation is not available")).to_be_visible()
    assert "order 17" not in other.content()
    shoot(other, "not-yours")
    press(other, "Begin a new chat")
    expect(other.get_by_text("How can we help?")).to_be_visible()


def test_the_list_of_conversations_is_paged(site):
    agent = serve(site, model=FunctionModel(echo))
    for number in range(23):
        anns(agent, site, f"t{number:02}").send(f"Question {number}")
    page = site.open("ann")
    expect(page.locator(".chat-list a")).to_have_count(20)
    press(page, "Show more")
    expect(page.locator(".chat-list a")).to_have_count(23)
    expect(button(page, "Show more")).to_be_hidden()


@pytest.mark.parametrize("noticed_by", ["sending", "focus", "time", "link"])
def test_a_tab_whose_user_changes_shows_and_sends_nothing_of_the_last(site, noticed_by):
    agent = serve(site, model=FunctionModel(echo))
    anns(agent, site).send("Secret of Ann")
    page = site.page()
    stop_clock(page)
    page.context.add_cookies([{"name": "who", "value": "ann", "url": site.url}])
    page.goto(site.url)
    page.route("**/api/send", lambda route: route.abort(), times=1)
    write(page, "Secret unsent")
    expect(button(page, "Send again")).to_be_visible()
    box(page).fill("Secret draft")

    if noticed_by == "link":
        page.evaluate("location.hash = 'token=bob'")
    else:
        page.context.add_cookies([{"name": "who", "value": "bob", "url": site.url}])
    if noticed_by == "sending":
        page.keyboard.press("Enter")
    elif noticed_by == "focus":
        page.evaluate("dispatchEvent(new Event('focus'))")
    elif noticed_by == "time":
        page.clock.fast_forward(16_000)
    expect(page.get_by_text("How can we help?")).to_be_visible()
    expect(box(page)).to_have_value("")
    assert "Secret" not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")
    assert [each.thread_id for each in site.saver.threads()] == ["t"]
    assert len(agent.model.requests) == 1


def test_signing_out_clears_the_page_and_signing_in_brings_it_back(site):
    anns(serve(site, "Hello."), site).send("Secret")
    page = site.open("ann")
    expect_idle(page, "Secret", "Hello.")
    ann = site.people.pop("ann")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_text("You are not signed in")).to_be_visible()
    assert "Secret" not in page.content()
    shoot(page, "signed-out")
    site.people["ann"] = ann
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect_idle(page, "Secret", "Hello.")


def test_only_the_teams_roles_get_the_views_of_staff(site):
    site.people["pia"] = Identity("pia", roles={"premium"})
    site.people["fay"] = Identity("fay", roles={"finance"})
    serve(site, tools=[refund_tool([], approval=True, approver="finance")])
    for token, names in [("pia", []), ("fay", ["Chat", "Inbox"])]:
        page = site.open(token, at="view=chat")
        expect(page.get_by_text("How can we help?")).to_be_visible()
        expect(page.get_by_role("navigation", name="Views").get_by_role("link")).to_have_text(names)
    shoot(page, "as-staff")


def test_an_operator_only_looks_at_a_customers_chat(site):
    agent = serve(site, REFUND, tools=[refund_tool([], **CONFIRMED)])
    anns(agent, site).send("Refund order 17")
    page = site.open("lead", at=THREAD)
    expect(page.locator(".mine .author")).to_contain_text("Customer")
    expect(page.get_by_text("This is what the customer sees.")).to_be_visible()
    expect(page.get_by_role("group", name="A question for you")).to_be_visible()
    expect(button(page, "Confirm")).to_have_count(0)
    expect(box(page)).to_be_hidden()
    shoot(page, "visited")
    press(page, "New chat")
    expect(box(page)).to_be_editable()


# What is shown


def test_an_answer_is_markdown_and_a_customers_text_is_not(site):
    serve(site, ANSWER)
    page = site.open("ann", **PHONE)
    write(page, asked := f"**Where** is it? {MARKUP}")
    link = page.get_by_role("link", name="returns policy")
    expect(link).to_have_attribute("href", "https://example.com/returns")
    expect(page.locator(".mine .text")).to_have_text(asked)
    expect(page.locator(".mine strong, main img, main b")).to_have_count(0)
    expect(button(page, "Send")).to_be_visible()
    shoot(page, "markdown")
    fits = "(node) => node.scrollWidth <= node.clientWidth"
    assert [page.locator(part).evaluate(fits) for part in ("html", ".scroller")] == [True, True]
    assert box(page).bounding_box()["width"] > 220


def test_text_in_the_box_answers_a_question(site):
    cards = []

    @tool(read_only=True)
    def ask() -> str:
        cards.append(interrupt("Which card should we use?"))
        return "Noted."

    agent = serve(site, call("ask"), "Thanks.", tools=[ask])
    page = site.open("ann")
    write(page, "Pay")
    expect(box(page)).to_have_accessible_description("What you send answers the question above.")
    shoot(page, "question")
    write(page, "Visa")
    expect_idle(page, "Pay", "Which card should we use?", "Visa", "Thanks.")
    expect(box(page)).to_be_focused()
    page.reload()
    expect_idle(page, "Pay", "Which card should we use?", "Visa", "Thanks.")
    shoot(page, "question-answered")
    assert (cards, len(agent.model.requests)) == (["Visa"], 2)


def test_text_is_never_taken_for_a_confirmation_nor_queued_behind_one(site):
    paid = []
    serve(site, REFUND, "As you wish.", tools=[refund_tool(paid, **CONFIRMED)])
    page = site.open("ann")
    sent = posts(page, "api/send")
    write(page, "Refund order 17")
    expect(box(page)).to_have_accessible_description("Choose Confirm or Decline first.")
    shoot(page, "confirm")
    write(page, "yes")
    expect(page.get_by_text("Not sent. Choose Confirm or Decline first.")).to_be_visible()
    shoot(page, "confirm-typed")
    press(page, "Decline")
    expect_idle(page, "Refund order 17", CONFIRMED["prompt"], "As you wish.")
    expect(note(page, "answer", "rejected")).to_be_visible()
    expect(box(page)).to_have_value("yes")
    shoot(page, "declined")
    assert (paid, len(sent)) == ([], 1)


def test_a_message_that_waits_behind_an_approval_says_so_and_a_cancel_leaves_a_trace(site):
    prompt = "Our team is reviewing your refund."
    refund = refund_tool([], approval=True, approver="finance", prompt=prompt)
    serve(site, REFUND, "Anything else?", tools=[refund])
    page = site.open("ann")
    write(page, "Refund order 17")
    expect(box(page)).to_have_accessible_description(re.compile("answered after this wait"))
    expect(button(page, "Confirm")).to_have_count(0)
    write(page, "How long will it take?")
    expect(page.locator(".mine").last).to_contain_text("Waiting to be read")
    assert "finance" not in page.content()
    shoot(page, "waiting-for-approval")
    press(page, "Cancel request")
    expect(note(page, "answer", "closed")).to_be_visible()
    expect(page.locator(".asked")).to_contain_text(prompt)
    expect(button(page, "Get a reply")).to_be_visible()
    expect(page.locator("[data-note]")).to_have_count(1)
    shoot(page, "cancelled")
    press(page, "Get a reply")
    expect(texts(page).last).to_have_text("Anything else?")


def test_a_request_that_a_changed_team_cannot_take_can_be_cancelled(site):
    old = Agent(name="old", tools=[refund_tool([], **CONFIRMED)], model=ScriptedModel(REFUND))
    anns(old, site).send("Refund order 17")
    serve(site, "Hello.")
    page = site.open("ann")
    press(page, "Confirm")
    expect(page.locator(".chat [role=alert]")).not_to_be_empty()
    shoot(page, "incompatible")
    press(page, "Cancel request")
    expect(note(page, "answer", "closed")).to_be_visible()
    expect(page.locator(".chat [role=alert]")).to_be_empty()


def test_an_expiry_and_a_wait_show(site):
    @tool(read_only=True)
    def track() -> str:
        return str(wait_for("parcel:17", prompt="We are waiting for your parcel."))

    site.saver = InMemorySaver(clock=(clock := Clock()))
    refund = refund_tool([], **CONFIRMED, expires=timedelta(hours=1))
    agent = serve(site, REFUND, call("track"), "It has arrived.", tools=[refund, track])
    (chat := anns(agent, site)).send("Refund order 17")
    page = site.open("ann")
    expect(page.get_by_role("group", name="A question for you")).to_contain_text("answer by")
    shoot(page, "deadline")
    clock.advance(timedelta(hours=2))
    chat.tick()
    expect(note(page, "answer", "expired")).to_be_visible()
    expect(page.get_by_role("group", name="Waiting")).to_contain_text("waiting for your parcel")
    expect(button(page, "Confirm")).to_have_count(0)
    expect(button(page, "Send")).to_be_visible()
    assert "parcel:17" not in page.content()
    shoot(page, "expired-and-waiting")
    chat.signal("parcel:17")
    expect(texts(page).last).to_have_text("It has arrived.")


def test_a_limit_is_told(site):
    serve(site, REFUND, tools=[refund_tool([])], limits=Limits(model_calls=1))
    page = site.open("ann")
    write(page, "Refund order 17")
    expect(note(page, "ending", "limit")).to_be_visible()
    expect(button(page, "Send")).to_be_visible()
    shoot(page, "limit")


def test_staff_join_speak_and_leave(site):
    agent = serve(site, call("transfer_to_billing"), "Hello again.", handoffs=[Staff("billing")])
    page = site.open("ann", at=THREAD)
    write(page, "A person, please")
    expect(note(page, "staff", "waiting")).to_be_visible()
    expect(box(page)).to_have_accessible_description("You are writing to our team.")
    write(page, "It is about my bill")
    expect(page.locator(".mine .author").last).to_contain_text("·")  # stored, so it has a time
    shoot(page, "staff-waiting")
    chat = anns(agent, site)
    chat.take_over(actor="maya@example.com")
    chat.say("I have corrected your bill.", actor="maya@example.com")
    expect(note(page, "staff", "joined")).to_be_visible()
    expect(page.locator(".from-staff")).to_contain_text(re.compile("Our team.*corrected your bill"))
    chat.hand_back(actor="maya@example.com", note="Private")
    expect(note(page, "staff", "left")).to_be_visible()
    expect(button(page, "Send")).to_be_visible()
    write(page, "Thanks")
    expect(texts(page).last).to_have_text("Hello again.")
    assert not re.search("maya|Private|billing", page.content())
    shoot(page, "staff")


# Streaming


def test_progress_shows_and_text_written_meanwhile_is_not_sent(site, gate):
    @tool(read_only=True)
    def look(ctx: ToolContext) -> str:
        ctx.progress("Looking it up")
        gate.hold()
        return "Found."

    serve(site, call("look"), "Here it is.", tools=[look])
    page = site.open("ann")
    write(page, "Find it")
    expect(page.get_by_role("status")).to_have_text("Looking it up")
    write(page, "Quickly")
    expect(box(page)).to_have_accessible_description(re.compile("^Not sent"))
    shoot(page, "working")
    gate.opened.set()
    expect_idle(page, "Find it", "Here it is.")
    expect(box(page)).to_have_value("Quickly")
    expect(page.get_by_role("status")).to_be_empty()


def test_tokens_stream_after_a_confirmation_and_after_a_reload(site, gate):
    model = Halting(gate, REFUND, "It is **paid**… and on its way.")
    serve(site, model=model, tools=[refund_tool([], **CONFIRMED)])
    page = site.open("ann")
    write(page, "Refund order 17")
    press(page, "Confirm")
    being_written = page.get_by_role("log").locator("[aria-busy=true] .text")
    expect(being_written).to_have_text("It is paid…")
    shoot(page, "streaming")
    page.reload()
    expect(being_written).to_have_text("It is paid…")
    gate.opened.set()
    expect_idle(page, "Refund order 17", CONFIRMED["prompt"], "It is paid… and on its way.")
    expect(being_written).to_have_count(0)
    shoot(page, "paid")


@pytest.mark.parametrize("reloaded", [False, True])
def test_stop_keeps_what_was_read(site, gate, reloaded):
    serve(site, model=Halting(gate, "First, unplug it… then wait.", "Hello."))
    page = site.open("ann")
    write(page, "Help")
    expect(texts(page)).to_have_text(["Help", "First, unplug it…"])
    if reloaded:
        page.reload()
    read = page.get_by_text("First, unplug it…").element_handle()
    press(page, "Stop")
    expect(note(page, "ending", "cancelled")).to_be_visible()
    expect_idle(page, "Help", "First, unplug it…")
    assert read.evaluate("(node) => node.isConnected")
    expect(button(page, "Continue")).to_be_hidden()
    shoot(page, "stopped")
    write(page, "Hi")
    expect_idle(page, "Help", "First, unplug it…", "Hi", "Hello.")
    page.reload()
    expect_idle(page, "Help", "First, unplug it…", "Hi", "Hello.")


def test_a_long_chat_loads_earlier_messages_and_keeps_them_until_it_is_erased(site):
    chat = anns(serve(site, model=FunctionModel(lambda request: "Noted.")), site)
    for number in range(60):
        chat.send(f"Message {number}")
    page = site.open("ann")
    expect(page.locator(".message")).to_have_count(50)
    expect(page.get_by_text("Message 59")).to_be_in_viewport()
    press(page, "Load earlier messages")
    expect(page.locator(".message")).to_have_count(100)
    expect(page.get_by_text("Message 35")).to_be_in_viewport()
    shoot(page, "earlier")
    write(page, "More")
    expect(page.locator(".message")).to_have_count(102)
    expect(button(page, "Send")).to_be_visible()
    press(page, "Load earlier messages")
    expect(page.locator(".mine .text")).to_have_text([*(f"Message {n}" for n in range(60)), "More"])
    expect(button(page, "Load earlier messages")).to_be_hidden()
    site.saver.erase("t")
    expect(page.locator(".message")).to_have_count(0)
    expect(page.locator(".chat")).not_to_contain_text("Message 0")


def test_the_chat_says_when_the_server_is_away_and_catches_up(site):
    agent = Agent(model=FunctionModel(echo))
    stop = site.serve(agent)
    page = site.open("ann", at=THREAD)
    write(page, "One")
    expect_idle(page, "One", "Noted: One")
    stop()
    expect(page.locator("#trouble")).to_contain_text("The connection was lost.")
    write(page, "Three")
    expect(button(page, "Send again")).to_be_visible()
    expect(button(page, "Remove")).to_be_hidden()
    shoot(page, "away")
    anns(agent, site).send("Two")
    site.serve(agent, site.port)
    expect(page.locator("#trouble")).to_be_empty()
    expect_idle(page, "One", "Noted: One", "Two", "Noted: Two", "Three")
    press(page, "Remove")
    expect_idle(page, "One", "Noted: One", "Two", "Noted: Two")


def test_the_chat_keeps_up_when_it_is_refused_a_stream(site):
    site.serve(Agent(model=FunctionModel(echo)), max_followers=0)
    page = site.open("ann")
    write(page, "One")
    expect_idle(page, "One", "Noted: One")
    expect(page.locator("#trouble")).to_be_empty()
