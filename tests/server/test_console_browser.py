"""The console in a real Chromium."""

import re
import sqlite3
from contextlib import closing

import pytest
from browser_kit import MARKUP, press, shoot, write
from late_kit import Bank
from playwright.sync_api import expect

from handoffgraph import (
    Agent,
    Approve,
    SqliteSaver,
    UnknownOutcomeError,
    tool,
)
from handoffgraph.demo import desk
from handoffgraph.server import console
from handoffgraph.testing import ScriptedModel, call

pytestmark = pytest.mark.service


def test_a_refund_goes_from_chat_to_inbox_to_reply_to_timeline(site):
    site.serve(desk)
    site.ask("customer-204", "Can I get my money back for order 18?")
    site.ask("customer-311", "Please refund order 19")
    customer = site.open("ann")
    write(customer, "Please refund order 17.")
    expect(customer.get_by_text("An operator is reviewing your refund.")).to_be_visible()
    assert "token" not in customer.url
    expect(customer.get_by_role("navigation", name="Views")).to_be_hidden()
    expect(customer.get_by_role("button", name="Confirm")).to_have_count(0)

    lead = site.open("lead", "Inbox")
    expect(lead.locator(".request")).to_contain_text("Please refund order 17.")
    expect(lead.locator(".subject pre")).to_contain_text('"order_id": "17"')
    expect(lead.locator(".request")).to_contain_text("It meets the policy.")
    shoot(lead, "inbox")
    assert site.shop.refunds == {}
    press(lead, "Approve")
    expect(lead.locator(".request")).to_contain_text("The call returned: Paid $99.00.")
    expect(customer.get_by_text("Your refund of $99.00 is on its way.")).to_be_visible()
    assert site.shop.refunds == {"17": 9900}
    customer.reload()
    expect(customer.get_by_text("Your refund of $99.00 is on its way.")).to_be_visible()

    lead.locator(".request").get_by_role("link").click()
    expect(lead.get_by_text("Verified just now")).to_be_visible()
    expect(lead.get_by_text("approved by you", exact=True)).to_be_visible()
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
    expect(page.locator(".request dd").get_by_text(MARKUP, exact=True)).to_have_count(2)
    expect(page.locator(".line .words")).to_have_text([MARKUP])
    press(page, "Approve")
    expect(page.get_by_text(f"The call returned: {MARKUP}")).to_be_visible()
    page.locator(".request").get_by_role("link").click()
    expect(page.locator(".thread h2")).to_have_text(MARKUP)
    page.locator("[data-kind=tool] > summary").click()
    expect(page.locator("[data-kind=tool] pre").last).to_have_text(MARKUP)
    expect(page.locator(".said dd").last).to_have_text(MARKUP)
    page.get_by_role("link", name="Chat").click()
    write(page, MARKUP)
    as_markdown = MARKUP.replace("&amp;", "&")
    expect(page.locator(".message .text")).to_have_text([MARKUP, as_markdown])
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
    expect(page.locator(".inbox a.item")).to_have_count(2)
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
    expect(page.locator(".subject h3")).to_have_text("Arguments, before the edit")
    shoot(page, "inbox-refused")
    press(page, "Next")
    press(page, "Reject")
    page.keyboard.type("Paid by hand")
    press(page, "Reject request")
    expect(page.locator(".inbox a.item")).to_have_count(0)
    answers = [e.content for e in site.saver.audit("a", content=True) if e.kind == "answer"]
    assert ([each.reason for each in answers], site.shop.refunds) == (["Paid by hand"], {})


def test_a_keypress_never_approves_the_request_that_comes_next(site):
    site.serve(desk)
    first, second = site.ask("a"), site.ask("b")
    page = site.open("lead", "Inbox")
    page.get_by_role("button", name="Approve").focus()
    first.cancel()
    expect(page.locator(".dock")).to_contain_text("Cancelled on")
    expect(page.locator(".dock")).to_be_focused()
    page.keyboard.press("Enter")
    press(page, "Next")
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
    page = site.open("lead", at="view=inbox&kind=approval")
    expect(page.locator(".request")).to_contain_text("its outcome is unknown")
    expect(page.locator(".inbox a.item")).to_contain_text("Repeat")
    shoot(page, "inbox-repeat")


def test_a_late_result_appears_on_the_request_that_is_open(site):
    site.serve(bank := Bank(site.saver))
    bank.chat("t", site.saver).send("Pay")
    page = site.open("lead", at="view=inbox&kind=approval")
    expect(card := page.locator(".request")).to_contain_text("its outcome is unknown")
    bank.finish()
    expect(card).to_contain_text("Result, after its timeout: receipt 5")
    expect(card).not_to_contain_text("its outcome is unknown")
    shoot(page, "inbox-late")


def test_a_long_thread_is_paged_and_an_erased_one_still_shows(site):
    site.serve(desk)
    chat = site.ask("long")
    chat.resume({chat.pending()[0].id: Approve()}, actor="maya", role="operator")
    for number in range(199):
        chat.send(f"What about order {100 + number}?")
    page = site.open("lead", "Threads")
    page.get_by_role("link", name="long").click()
    expect(page.locator(".thread .top")).to_contain_text("The latest 20 turns")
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
    expect(page.get_by_text("Verified just now")).to_be_visible()
    expect(page.locator(".thread .top")).to_contain_text("200 turns")
    chat.send("And order 5?")
    expect(page.locator(".turn")).to_have_count(61)
    expect(page.locator(".turn > summary .kind").first).to_have_text("201")
    expect(page.get_by_text("Later entries are not verified")).to_be_visible()
    shoot(page, "long-grown")
    site.saver.erase("long")
    expect(page.locator(".thread .top")).to_contain_text("content erased")
    assert "What about" not in page.content()


def test_the_inbox_and_the_threads_are_paged(site, monkeypatch):
    monkeypatch.setattr(console, "PAGE", 2)
    site.serve(desk)
    chats = [site.ask(name) for name in "abc"]
    site.ask("gone", "Hello")
    site.saver.erase("gone")
    page = site.open("lead", "Inbox")
    expect(page.get_by_role("link", name="Inbox")).to_contain_text("3")
    expect(page.locator(".inbox a.item .sub")).to_have_text(["a", "b"])
    shoot(page, "inbox-paged")
    press(page, "Next page")
    expect(page.locator(".inbox a.item .sub")).to_have_text(["c"])
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()  # still that of "a"
    chats[2].cancel()
    expect(page.locator(".inbox a.item .sub")).to_have_text(["a", "b"])

    page.get_by_role("link", name="Threads").click()
    expect(page.locator(".threads a.item strong")).to_have_text(["c", "gone"])
    shoot(page, "threads-paged")
    press(page, "Next page")
    expect(page.locator(".threads a.item strong")).to_have_text(["b", "a"])
    page.get_by_label("Status").select_option("erased")
    expect(page.locator(".threads a.item")).to_contain_text(["Erased"])
    expect(page.locator(".threads a.item strong")).to_have_text(["gone"])


def test_a_changed_entry_turns_the_chains_badge(site, tmp_path):
    site.saver = site.stack.enter_context(SqliteSaver(tmp_path / "desk.db"))
    site.serve(desk)
    site.ask("order")
    page = site.open("lead", "Threads")
    page.get_by_role("link", name="order").click()
    expect(page.get_by_text("Verified just now")).to_be_visible()
    with closing(sqlite3.connect(tmp_path / "desk.db")) as db, db:
        db.execute("UPDATE hg_entries SET actor = 'other' WHERE seq = 5")
    expect(page.get_by_text("Chain does not verify")).to_be_visible()
    shoot(page, "broken")
