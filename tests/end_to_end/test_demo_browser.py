"""The demo's tour in Chromium, on real processes: on SQLite, and on PostgreSQL with workers.

The tests of a setup share its processes. Each has a thread and an order of its own.
"""

import re
import sys
import uuid

import pytest
from browser_kit import chromium, press, shoot, site_on
from demo_kit import Demo, wait_until
from playwright.sync_api import expect

pytestmark = [pytest.mark.service, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module", params=["sqlite", "workers"])
def processes(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    if request.param == "sqlite":
        made = Demo(folder, str(folder / "desk.db"))
    else:
        url = request.getfixturevalue("postgres").new_database()
        made = Demo(folder, url, request.getfixturevalue("temporal").address)
    with made:
        yield made


@pytest.fixture
def demo(processes):
    processes.start()
    yield processes
    sys.stdout.write(processes.logs())  # shown if the test has failed


@pytest.fixture
def scene(request, demo, browser):
    with site_on(browser) as site:
        site.url = demo.url
        yield Scene(demo, site, request.node.name)


class Scene:
    """Ann's page on one thread, and the staff's pages on its items."""

    def __init__(self, demo, site, name):
        self._demo = demo
        self._site = site
        self._name = re.sub(r"\W+", "-", name).strip("-")
        self.thread = uuid.uuid4().hex
        self.ann = site.open(demo.tokens["ann"], at=f"view=chat&thread={self.thread}")
        self.chat = self.ann.get_by_role("region", name="Conversation", exact=True)

    def inbox(self, who):
        return self._site.open(self._demo.tokens[who], at="view=inbox")

    def open_item(self, page, title):
        """Open this thread's item in the inbox that a page shows."""
        page.locator("a.item", has_text=self.thread).filter(has_text=title).click()
        expect(page.locator(".top")).to_contain_text(title)
        expect(page.locator(".request")).to_contain_text(self.thread)
        return page

    def approve_refund(self, order):
        """Ask for a refund as ann, and return the page on which the operator has approved it."""
        self.ask(f"Refund order {order}")
        expect(self.chat).to_contain_text("An operator is reviewing your refund.")
        operator = self.open_item(self.inbox("operator"), "Run refund?")
        expect(operator.locator(".request")).to_contain_text(f'"order_id": "{order}"')
        assert order not in self._demo.paid
        press(operator, "Approve")
        return operator

    def ask(self, text):
        """Write as ann, once the page has seen the last reply end."""
        self.ann.get_by_role("textbox", name="Message", exact=True).fill(text)
        press(self.ann, "Send")

    def note(self, kind, status):
        return self.chat.locator(f"[data-note={kind}][data-status={status}]")

    def actors(self, kind, name=None):
        """Return who is named in each of the thread's entries of a kind. The chain must hold."""
        self._demo.saver.verify(self.thread)
        entries = [each for each in self._demo.saver.audit(self.thread) if each.kind == kind]
        return [each.actor for each in entries if name in (None, each.name)]

    def waiting(self):
        return sorted(item.kind for item in self._demo.saver.inbox(thread_id=self.thread))

    def shoot(self, **pages):
        for who, page in {"ann": self.ann, **pages}.items():
            shoot(page, f"{self._name}-{who}")


def dock(page):
    return page.locator(".request .dock")


def approve_button(page):
    return page.get_by_role("button", name="Approve", exact=True)


def test_a_model_hands_a_customer_to_staff_who_reply_and_hand_back(scene):
    scene.ask("I want a person")
    expect(scene.note("staff", "waiting")).to_be_visible()
    operator = scene.open_item(scene.inbox("operator"), "Chat for support")
    expect(operator.locator(".request")).to_contain_text("The customer asks for a person.")

    scene.ask("Can order 18 be refunded?")
    expect(operator.locator(".line").last).to_contain_text("Can order 18 be refunded?")
    operator.get_by_label("Reply to the customer").fill("Ask our **assistant**.")
    press(operator, "Send")
    reply = scene.chat.locator(".message", has_text="Ask our assistant.")
    expect(reply).to_contain_text("Our team")
    assert len(scene.actors("model_call")) == 1

    press(operator, "Hand back")
    operator.get_by_label("Note for the agent").fill("She sounds cross.")
    press(operator, "Hand back now")
    expect(dock(operator)).to_contain_text("Handed back to desk by you")
    expect(scene.note("staff", "left")).to_be_visible()
    scene.ask("Refund order 18")
    expect(scene.chat).to_contain_text("Sorry, order 18 cannot be refunded.")
    expect(scene.chat).not_to_contain_text(re.compile("sounds cross|operator"))
    assert scene.waiting() == []
    scene.shoot(operator=operator)


def test_a_large_refund_needs_two_people_from_finance(demo, scene):
    scene.ask("Refund order 20")
    expect(scene.chat).to_contain_text("Our finance team is reviewing your refund.")
    expect(scene.ann.get_by_role("button", name=re.compile("Approve|Confirm"))).to_have_count(0)

    fay = scene.open_item(scene.inbox("fay"), "Run large_refund?")
    press(fay, "Approve")
    expect(fay.locator(".top")).to_contain_text("1 of 2, approved by you")
    expect(approve_button(fay)).to_be_disabled()
    finn = scene.open_item(scene.inbox("finn"), "Run large_refund?")
    expect(finn.locator(".top")).to_contain_text("1 of 2, approved by fay")
    assert "20" not in demo.paid

    press(finn, "Approve")
    expect(scene.note("receipt", "done")).to_contain_text("We refunded $890.00 for order 20.")
    expect(dock(fay)).to_contain_text("Approved by you and finn")
    expect(dock(finn)).to_contain_text("Paid $890.00.")
    assert demo.paid["20"] == 89_000
    assert len(scene.actors("tool_start", "large_refund")) == 1
    scene.shoot(finn=finn)


def test_a_parcels_signal_continues_a_turn(demo, scene):
    operator = scene.approve_refund("22")
    expect(scene.chat).to_contain_text("Please send the router back.")
    scene.ask("It has arrived.")
    expect(scene.chat).to_contain_text("Waiting to be read")
    assert ("22" in demo.paid, scene.waiting()) == (False, [])

    operator.get_by_role("link", name=scene.thread, exact=True).click()
    expect(operator.locator(".standing")).to_contain_text("The signal parcel-22")
    press(operator, "Signal")
    press(operator, "Send signal")
    expect(scene.note("receipt", "done")).to_contain_text("We refunded $179.00 for order 22.")
    expect(scene.chat).to_contain_text("Which order shall I refund?")  # her message is read now
    assert demo.paid["22"] == 17_900
    assert scene.actors("signal") == ["operator"]
    scene.shoot(operator=operator)


def test_a_request_expires_once_while_all_is_down_and_no_order_is_paid_again(demo, scene):
    operator = scene.approve_refund("17")
    expect(scene.chat).to_contain_text("Your refund of $99.00 is on its way.")
    expect(dock(operator)).to_contain_text("Paid $99.00.")
    operator.close()
    scene.ask("Refund order 21")
    fay = scene.open_item(scene.inbox("fay"), "Run large_refund?")
    press(fay, "Approve")
    expect(fay.locator(".top")).to_contain_text("1 of 2, approved by you")

    demo.stop()
    expect(scene.ann.get_by_text("The connection was lost.")).to_be_visible()
    assert scene.actors("answer", "large_refund") == []
    demo.minutes_ahead += 4
    demo.start()
    expect(scene.chat).to_contain_text("your refund was not approved in time")
    expect(dock(fay)).to_contain_text("Expired on")

    scene.ask("Refund order 17")
    expect(scene.chat).to_contain_text("It has been refunded already.")
    expect(scene.note("answer", "expired")).to_have_count(1)
    expect(scene.chat.get_by_text("your refund was not approved in time")).to_have_count(1)
    expect(scene.note("receipt", "done")).to_have_count(1)
    assert scene.actors("answer", "large_refund") == [None]
    assert scene.actors("tool_start", "large_refund") == []
    assert (demo.paid["17"], "21" in demo.paid, scene.waiting()) == (9900, False, [])
    scene.shoot(fay=fay)


def test_a_payment_cut_off_by_a_kill_is_settled_from_the_inbox(demo, scene):
    operator = scene.approve_refund("23")
    wait_until(lambda: "23" in demo.paid)  # the bank now takes 20 s to answer
    demo.kill(*demo.turn_runners)
    demo.start()
    expect(scene.note("receipt", "checking")).to_be_visible()
    if demo.has_workers:  # another worker ends the turn by itself
        expect(scene.chat).to_contain_text("We are checking whether it was paid.")

    scene.open_item(operator, "Did refund take effect?")
    operator.get_by_label("Note").fill("It is in the ledger.")
    press(operator, "It took effect")
    expect(dock(operator)).to_contain_text("Settled as having taken effect by you")
    expect(scene.note("receipt", "done")).to_be_visible()
    expect(scene.note("receipt", "checking")).to_have_count(0)
    rows = scene.chat.locator(".message, [data-note]")
    expect(rows.last).to_contain_text("We have checked, and the action went through.")
    if not demo.has_workers:
        scene.open_item(operator, "Unfinished turn")
        press(operator, "Continue")
        expect(scene.chat).to_contain_text("We have checked: your refund has been paid.")

    scene.ask("Refund order 23")
    expect(scene.chat).to_contain_text("It has been refunded already.")
    expect(scene.chat).not_to_contain_text("ledger")
    assert (demo.paid["23"], scene.waiting()) == (9900, [])
    assert len(scene.actors("tool_start", "refund")) == 1
    scene.shoot(operator=operator)
