"""Running a desk from the console, in a real Chromium: several people, races and stale state."""

import re
from datetime import timedelta

import pytest
from browser_kit import centre, press, shoot, write
from console_kit import PEOPLE, Office, damage
from playwright.sync_api import expect
from tenant_kit import FEATURES, team

from handoffgraph import Approve, Identity, InMemorySaver, SqliteSaver
from handoffgraph.hosting import triage
from handoffgraph.testing import Clock

pytestmark = pytest.mark.service

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}


@pytest.fixture
def office(site, monkeypatch):
    monkeypatch.setattr(triage, "LOOK_SECONDS", 3600)
    site.people = PEOPLE
    site.saver = InMemorySaver(clock=Clock())
    site.serve(made := Office())
    return made


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card_of(site, who, kind=None, **options):
    """Return a page on which someone has opened the only item of a kind."""
    [item] = site.saver.inbox(kind=kind)
    page = site.open(who, at=f"view=inbox&item={item.id}", **options)
    expect(page.locator(".request .columns")).to_be_visible()
    return page


def hold_back(page, route):
    """Keep a route's requests from leaving the page. Return the list that they wait in."""
    held = []
    page.route(f"**/api/{route}*", lambda each: held.append(each))
    return held


def until(page, condition):
    while not condition():
        page.wait_for_event("request")


def freeze(page):
    """Keep a card as it is, as a slow network would. Return a function that lets it catch up."""
    held = []
    is_frozen = True
    page.route("**/api/card*", lambda each: held.append(each) if is_frozen else each.continue_())
    until(page, lambda: held)

    def thaw():
        nonlocal is_frozen
        is_frozen = False
        for each in held:
            each.continue_()

    return thaw


def test_staff_take_a_chat_reply_and_hand_it_back(site, office):
    chat = office.begin(site.saver, "a", "person", plan="annual")
    page = site.open("bill")
    card = page.locator(".request")
    expect(card).to_contain_text("They ask for a person.")
    expect(page.get_by_role("link", name="Threads")).to_have_count(0)
    press(page, "Take over")
    press(page, "Take over now")
    expect(card).to_contain_text("With you")
    reply = page.get_by_label("Reply to the customer")
    reply.fill("Hello, this is **Bill**.")
    reply.press("Enter")
    expect(card.locator(".line").last).to_contain_text("Hello, this is Bill.")
    expect(reply).to_have_value("")

    reply.fill("Half a sen")
    chat.send("I was charged twice.")
    expect(card.locator(".line").last).to_contain_text("I was charged twice.")
    expect(reply).to_be_focused()
    expect(reply).to_have_value("Half a sen")
    shoot(page, "card-staff")
    press(page, "Hand back")
    page.get_by_label("Note for the agent").fill("Sorted by phone.")
    shoot(page, "card-hand-back")
    press(page, "Hand back now")
    expect(card).to_contain_text("Handed back to office by you")
    assert chat.staff() is None
    [note] = [e for e in site.saver.audit("a", content=True) if e.kind == "handed_back"]
    assert "Sorted by phone." in note.content["message"].text


def test_two_people_from_finance_sign_and_an_operator_cannot(site, office):
    office.begin(site.saver, "a", "large")
    office.begin(site.saver, "b", "wire")
    maya = card_of(site, "maya", "approval")
    expect(maya.get_by_text("Only someone with the role finance")).to_be_visible()
    expect(button(maya, "Approve")).to_be_disabled()

    fay = card_of(site, "fay", "approval")
    expect(fay.locator("a.item")).to_have_count(1)
    expect(fay.locator(".top")).to_contain_text("Expires in 1 h")
    press(fay, "Approve")
    expect(fay.locator(".top")).to_contain_text("1 of 2, approved by you")
    expect(button(fay, "Approve")).to_be_disabled()
    looks = triage.Triage(site.saver)
    until(fay, lambda: not looks.others("finn"))  # neither of the two who look can do any more
    finn = site.open("finn")
    expect(finn.locator(".top")).to_contain_text("1 of 2, approved by fay")
    expect(fay.locator(".dock")).to_contain_text("finn is looking at this too")
    shoot(finn, "card-finance")
    assert office.paid == []
    press(finn, "Approve")
    expect(finn.locator(".dock")).to_contain_text("Approved by fay and you")
    expect(fay.locator(".dock")).to_contain_text("The call returned: Paid 900.")
    expect(fay.locator(".request dd").get_by_text("ann", exact=True)).to_be_visible()
    assert office.paid == [900]


def test_no_approval_goes_out_on_a_card_that_has_not_shown_the_customers_words(site, office):
    chat = office.begin(site.saver, "a", "refund")
    page = card_of(site, "maya")
    place = centre(button(page, "Approve"))
    thaw = freeze(page)
    chat.send("STOP, do not refund", if_paused="queue")
    with page.expect_response("**/api/answer") as answer:
        press(page, "Approve")
    assert (answer.value.status, office.paid) == (409, [])
    thaw()
    expect(page.locator(".since")).to_contain_text("STOP, do not refund")
    expect(button(page, "Reject")).to_be_enabled()
    expect(button(page, "Approve")).to_be_disabled()
    assert centre(button(page, "Approve")) == place
    shoot(page, "card-since")

    press(page, "I have read this")
    expect(button(page, "Approve")).to_be_enabled()
    chat.send("Sorry, go on", if_paused="queue")
    expect(button(page, "Approve")).to_be_disabled()
    press(page, "I have read this")
    press(page, "Approve")
    expect(page.locator(".dock")).to_contain_text("Paid 900.")


def test_the_first_of_many_messages_is_seen_before_they_can_be_called_read(site, office):
    chat = office.begin(site.saver, "a", "refund")
    for text in ("STOP, do not refund", *["Hello? Is anyone there? " * 4] * 6):
        chat.send(text, if_paused="queue")
    page = card_of(site, "maya", **PHONE)
    expect(page.locator(".since").get_by_text("STOP")).to_be_in_viewport()
    expect(button(page, "I have read this")).not_to_be_in_viewport()
    shoot(page, "card-since-many")
    press(page, "I have read this")
    expect(button(page, "Approve")).to_be_enabled()


def test_the_loser_of_a_race_is_told_who_answered(site, office):
    chat = office.begin(site.saver, "a", "refund")
    page = card_of(site, "maya")
    thaw = freeze(page)
    chat.resume(Approve(), role="operator", actor="omar")
    press(page, "Reject")
    with page.expect_response("**/api/answer"):
        press(page, "Reject request")
    thaw()
    expect(page.locator(".dock [role=alert]").last).to_contain_text(re.compile("not done.*omar"))
    expect(page.locator(".dock")).to_contain_text("Approved by omar")
    shoot(page, "card-lost")


def test_two_operators_are_sent_to_different_items(site, office):
    for name in "abc":
        office.begin(site.saver, name, "refund")
    maya = site.open("maya")
    expect(maya.locator(".request dd a")).to_have_text("a")
    omar = site.open("omar", "Inbox")
    expect(omar.locator(".request dd a")).to_have_text("b")
    expect(maya.locator("a.item").nth(1)).to_contain_text("omar looking")
    press(maya, "Next")
    expect(maya.locator(".request dd a")).to_have_text("c")


def test_an_action_shows_that_it_is_sending_and_its_failure_is_told_on_any_page(site, office):
    office.begin(site.saver, "a", "refund")
    page = card_of(site, "maya")
    held = hold_back(page, "answer")
    press(page, "Approve")
    expect(page.get_by_text("Sending…")).to_be_visible()
    expect(button(page, "Reject")).to_be_disabled()
    page.get_by_role("link", name="Threads").click()
    expect(page.get_by_role("heading", name="Threads")).to_be_visible()
    until(page, lambda: held)
    held[0].abort()
    expect(page.locator(".toasts")).to_contain_text("Approve: The server cannot be reached.")
    assert office.paid == []


def test_a_reply_whose_response_was_lost_is_stored_once(site, office):
    chat = office.begin(site.saver, "a", "person")
    page = card_of(site, "bill")

    def lose(route):
        route.fetch()
        route.abort()

    page.route("**/api/say", lose, times=1)
    page.get_by_label("Reply to the customer").fill("Hello.")
    press(page, "Send")
    expect(page.locator(".dock")).to_contain_text("safe to try again")
    press(page, "Send")
    expect(page.get_by_label("Reply to the customer")).to_have_value("")
    assert [each.text for each in chat.history()].count("Hello.") == 1


def test_an_approval_whose_response_a_proxy_lost_is_not_left_in_doubt(site, office):
    office.begin(site.saver, "a", "refund")
    page = card_of(site, "maya")
    thaw = freeze(page)
    page.route("**/api/answer", lambda route: route.fetch() and route.fulfill(status=502))
    press(page, "Approve")
    thaw()
    expect(page.locator(".dock")).to_contain_text("Approved by you")
    expect(page.locator(".dock")).to_contain_text("no response came")
    expect(page.locator(".dock")).not_to_contain_text("try again")
    shoot(page, "card-response-lost")


def test_responses_that_never_come_are_told_of_and_given_up(site, office):
    office.begin(site.saver, "a", "refund")
    page = site.page()
    page.clock.install()
    page.goto(f"{site.url}#token=maya")
    expect(button(page, "Approve")).to_be_enabled()
    held = hold_back(page, "answer")
    press(page, "Approve")
    until(page, lambda: held)
    page.clock.fast_forward(46_000)
    expect(page.locator(".dock")).to_contain_text("safe to try again")
    expect(button(page, "Reject")).to_be_enabled()

    cards = hold_back(page, "card")
    until(page, lambda: cards)
    page.clock.fast_forward(9000)
    expect(page.locator("#trouble")).to_contain_text("may be out of date")
    shoot(page, "card-slow")
    page.clock.fast_forward(60_000)
    until(page, lambda: len(cards) > 1)


def test_who_answered_is_told_after_a_reload_and_on_a_row_that_has_gone(site, office):
    chats = [office.begin(site.saver, name, "refund") for name in "ab"]
    page = site.open("maya")
    expect(page.locator(".request dd a")).to_have_text("a")
    row = page.locator("a.item").nth(1)
    row.hover()
    chats[1].resume(Approve(), role="operator", actor="omar")
    expect(row).to_contain_text("No longer waiting")
    row.click()
    expect(page.locator(".dock")).to_contain_text("Approved by omar")
    page.reload()
    expect(page.locator(".dock")).to_contain_text("Approved by omar")


def test_a_draft_outlasts_a_look_at_another_thread_or_card(site, office):
    for name in "ab":
        office.begin(site.saver, name, "person")
    page = site.open("maya", at="view=threads&thread=a")
    reply = page.get_by_label("Reply to the customer").locator("visible=true")

    def go(address, thread):
        page.goto(f"{site.url}#{address}")
        heading = page.locator(".thread h2, .request dd a").locator("visible=true")
        expect(heading.first).to_have_text(thread)

    press(page, "Say")
    reply.fill("For a only")
    go("view=threads&thread=b", "b")
    press(page, "Say")
    expect(reply).to_have_value("")
    go("view=threads&thread=a", "a")
    expect(reply).to_have_value("For a only")

    first, second = (f"view=inbox&item={item.id}" for item in site.saver.inbox())
    go(first, "a")
    reply.fill("Half a sen")
    press(page, "Hand back")
    go(second, "b")
    go(first, "a")
    press(page, "Back")
    expect(reply).to_have_value("Half a sen")


def test_an_item_stays_with_one_who_checks_in_another_tab(site, office):
    office.begin(site.saver, "a", "wire")
    page = card_of(site, "maya")
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    for _ in range(2):  # the first may have been on its way
        with page.expect_request("**/api/looking") as look:
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        assert look.value.post_data_json["item"]


def test_a_payment_that_was_cut_off_is_settled_and_its_turn_goes_on(site, office):
    chat = office.begin(site.saver, "a", "crash")
    page = card_of(site, "maya", "unfinished")
    expect(page.locator(".request")).to_contain_text("Settle it first")
    shoot(page, "card-crashed")
    page.locator(".dock").get_by_role("link", name="Did crash take effect?").click()
    page.get_by_label("Note").fill("On the bank's statement.")
    shoot(page, "card-open-call")
    press(page, "It took effect")
    expect(page.locator(".dock")).to_contain_text("Settled as having taken effect by you")
    assert chat.open_calls() == []
    press(page, "Next")
    press(page, "Continue")
    expect(page.locator(".dock")).to_contain_text("Continued by you")
    expect(page.locator(".line").last).to_contain_text("Noted.")


def test_a_failed_turn_shows_its_traceback_and_can_be_cancelled(site, office):
    office.begin(site.saver, "a", "fail")
    page = card_of(site, "maya")
    expect(page.locator(".trace")).to_contain_text('raise OSError("The model is down.")')
    shoot(page, "card-failed")
    press(page, "Cancel")
    press(page, "Cancel the turn")
    expect(page.locator(".dock")).to_contain_text("Cancelled by you")
    assert site.saver.inbox().total == 0


def test_a_card_does_not_wait_past_its_deadline(site):
    site.people = PEOPLE
    site.saver = InMemorySaver(clock=(clock := Clock()))
    site.serve(office := Office())
    office.begin(site.saver, "a", "large")
    page = card_of(site, "fay")
    clock.advance(timedelta(hours=2))
    expect(page.locator(".dock")).to_contain_text(re.compile("Expired on|deadline has passed"))
    expect(button(page, "Approve")).to_be_disabled()
    expect(page.get_by_text("Expires in")).to_have_count(0)


@pytest.mark.parametrize("who", ["maya", "fay"])
def test_erased_text_leaves_an_open_card(site, office, who):
    chat = office.begin(site.saver, "a", "My card is 4242", plan="platinum")
    chat.send("large" if who == "fay" else "refund")
    page = card_of(site, who)
    press(page, "Edit")
    expect(page.get_by_label("Edited arguments")).to_have_value(re.compile("900"))
    expect(page.locator(".request")).to_contain_text("4242")
    site.saver.erase("a")
    expect(page.locator(".request")).not_to_contain_text(re.compile("4242|900|platinum|ann"))
    expect(page.get_by_label("Edited arguments")).to_have_count(0)


def test_polling_moves_no_row_under_the_pointer(site, office):
    chats = [office.begin(site.saver, name, "refund") for name in "abc"]
    page = site.open("maya", "Inbox")
    rows = page.locator("a.item")
    expect(rows).to_have_count(3)
    rows.nth(2).hover()
    place = centre(rows.nth(2))
    chats[1].cancel()
    office.begin(site.saver, "d", "refund")
    expect(rows).to_have_count(4)
    expect(rows.nth(1)).to_contain_text("No longer waiting")
    assert centre(rows.filter(has_text="ann · c")) == place
    page.locator(".top").hover()
    expect(page.locator("a.item .sub")).to_have_text(["ann · a", "ann · c", "ann · d"])


def test_polling_moves_nothing_under_the_pointer_in_a_thread(site, office):
    chat = office.begin(site.saver, "a", "First")
    page = site.open("maya", at="view=threads&thread=a")
    first = page.locator(".turn > summary", has_text="First")
    first.hover()
    place = centre(first)
    chat.send("refund")
    expect(page.locator(".turn")).to_have_count(2)
    expect(page.locator(".standing")).to_contain_text("Approval of refund")
    assert centre(first) == pytest.approx(place, abs=1.5)


def test_a_thread_is_run_from_its_page(site, office):
    chat = office.begin(site.saver, "a", "parcel")
    page = site.open("maya", at="view=threads&thread=a")
    standing = page.locator(".standing")
    expect(standing).to_contain_text("The signal parcel")
    shoot(page, "thread-waiting")
    press(page, "Say")
    page.get_by_label("Reply to the customer").fill("It is on its way.")
    press(page, "Send")
    press(page, "Signal")
    page.get_by_label("Value, as JSON").fill(str(2**63 + 1))
    shoot(page, "thread-signal")
    press(page, "Send signal")
    expect(page.locator(".turn").first).to_contain_text("Reply from office")
    assert office.paid == [2**63 + 1]
    assert "It is on its way." in [each.text for each in chat.history()]

    chat.send("wire")
    chat.send("refund")
    expect(standing).to_contain_text("Approval of refund from operator")
    press(page, "Take over")
    expect(page.locator(".dock")).to_contain_text("and with it the request to run refund")
    shoot(page, "thread-take-over")
    press(page, "Take over now")
    expect(standing).to_contain_text("With you")
    expect(standing.get_by_role("link", name="Chat with staff")).to_be_visible()
    expect(page.locator("[data-kind=pause]").first).to_contain_text("cancelled by you")
    expect(page.locator(".thread").get_by_text(re.compile("^waiting", re.I))).to_have_count(0)
    press(page, "Settle")
    press(page, "It had no effect")
    expect(standing).not_to_contain_text("Open call")
    press(page, "Hand back")
    press(page, "Hand back now")
    expect(page.locator(".turn").first).to_contain_text("Handed back to")
    shoot(page, "thread-people")
    assert (chat.staff(), chat.open_calls()) == (None, [])


def test_filters_are_kept_in_the_address(site, office):
    for text in ("fail", "person", "refund", "large", "wire"):
        office.begin(site.saver, text, text, topic=text)
    page = site.open("maya", "Threads")
    found = page.locator(".threads a.item strong")
    expect(found).to_have_count(5)
    shoot(page, "threads")
    page.get_by_label("Status").select_option("failed")
    page.get_by_label("Metadata").fill("topic=fail")
    page.get_by_label("Active from").fill("2001-01-01")
    page.reload()
    expect(found).to_have_text(["fail"])
    found.click()
    expect(page.locator(".standing")).to_contain_text("OSError: The model is down.")
    shoot(page, "thread-failed")
    page.get_by_label("Active to").fill("2001-01-02")
    expect(page.get_by_text("No thread matches.")).to_be_visible()
    page.get_by_label("Metadata").fill("topic")
    expect(page.get_by_text("Write metadata as key=value")).to_be_visible()

    page.get_by_role("link", name="Inbox").click()
    page.get_by_label("Kind").select_option("approval")
    page.get_by_label("Role").select_option("finance")
    page.reload()
    expect(page.locator(".inbox a.item strong")).to_have_text(["Run large?"])
    expect(page.locator(".inbox .pager")).to_contain_text("1 of 5")


def test_on_a_phone_the_list_and_the_card_are_two_screens(site, office):
    for text in ("refund", "large", "wire", "person", "fail"):
        office.begin(site.saver, f"ticket-{text}", text)
    page = site.open("maya", at="view=inbox", **PHONE)
    expect(page.locator("a.item")).to_have_count(5)
    expect(button(page, "Next")).to_be_visible()
    shoot(page, "inbox-list")
    page.get_by_role("link", name="Run refund?").tap()
    expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.go_back()
    expect(page.locator("a.item").first).to_be_visible()


def test_a_damaged_thread_is_one_card_that_says_so(site, tmp_path):
    office = Office()
    with SqliteSaver(tmp_path / "desk.db") as saver:
        for name in "ab":
            office.begin(saver, name, "refund")
    damage(tmp_path / "desk.db")
    site.people = PEOPLE
    site.saver = site.stack.enter_context(SqliteSaver(tmp_path / "desk.db"))
    site.serve(office)
    page = site.open("maya", "Inbox")
    expect(page.locator(".request dd a")).to_have_text("b")
    page.get_by_role("link", name="Damaged thread").click()
    expect(page.locator(".request")).to_contain_text("was changed")
    expect(button(page, "Approve")).to_have_count(0)
    shoot(page, "card-damaged")


def test_each_tenants_customer_and_staff_see_only_their_own(site):
    site.people = {
        "ann": Identity("ann", context=FEATURES, tenant="acme"),
        "fay": Identity("fay", roles=["finance"], tenant="acme"),
        "olga": Identity("olga", "operator", tenant="globex"),
    }
    site.serve(team(), thread_context=lambda thread: FEATURES)
    team().chat("theirs", site.saver, FEATURES, {"owner": "bo", "tenant": "globex"}).send("hi")
    ann = site.open("ann", at="view=chat&thread=ours")
    write(ann, "refund")
    fay = site.open("fay")
    expect(fay.locator("a.item")).to_have_count(1)

    olga = site.open("olga", "Threads")
    expect(olga.get_by_text("theirs", exact=True)).to_be_visible()
    expect(olga.get_by_text("ours", exact=True)).to_have_count(0)
    press(fay, "Approve")
    expect(ann.get_by_text("Paid for acme")).to_be_visible()
