"""No control that has just come under the pointer or the focus takes a second tap."""

import pytest
from browser_kit import centre, stop_clock

from handoffgraph.demo import desk

pytestmark = pytest.mark.service

ROWS = """(how) => {
  window.taken = [];
  const make = (name) => {
    const node = document.createElement("button");
    node.textContent = name;
    Object.assign(node.style, { display: "block", width: "200px", height: "60px" });
    node.onclick = () => {
      taken.push(node.textContent);
      if (how !== "later") change(node);
    };
    return node;
  };
  window.change = (node) => {
    if (how === "stays") return;
    if (how === "renamed") return (node.textContent = "second");
    const next = (how === "moved" && node.nextSibling) || make("second");
    node.replaceWith(next);
    next.focus();
  };
  const other = make(how === "moved" ? "second" : "other");
  document.querySelector("main").replaceChildren(make("first"), other);
}"""


def rows(site, how):
    site.serve(desk)
    page = site.page(has_touch=True)
    stop_clock(page)
    page.goto(f"{site.url}#token=ann")
    page.get_by_role("textbox").wait_for()
    page.evaluate(ROWS, how)
    return page, page.get_by_role("button", name="first")


def tapper(page, first, device):
    x, y = centre(first)
    first.focus()
    return {
        "mouse": lambda: page.mouse.click(x, y),
        "touch": lambda: page.touchscreen.tap(x, y),
        "Enter": lambda: page.keyboard.press("Enter"),
        "Space": lambda: page.keyboard.press("Space"),
        "screen reader": lambda: page.evaluate("document.activeElement.click()"),
    }[device]


def taken(page, count):
    """A touch's click comes a moment after the touch."""
    while len(names := page.evaluate("taken")) < count:
        pass
    return names


@pytest.mark.parametrize("device", ["mouse", "touch", "Enter", "Space", "screen reader"])
def test_a_second_and_a_third_tap_are_refused_and_a_later_one_is_taken(site, device):
    page, _ = rows(site, "replaced")
    for how in ("replaced", "moved", "renamed"):
        page.keyboard.press("Shift")
        page.evaluate(ROWS, how)
        tap = tapper(page, page.get_by_role("button", name="first"), device)
        tap()
        assert taken(page, 1) == ["first"]
        for gap in (120, 300, 300):
            page.clock.run_for(gap)
            tap()
        assert page.evaluate("taken") == ["first"], how
        page.clock.run_for(600)
        tap()
        assert taken(page, 2) == ["first", "second"], how


def test_a_control_that_comes_late_is_held_from_when_it_came(site):
    page, first = rows(site, "later")
    tap = tapper(page, first, "mouse")
    tap()
    page.clock.run_for(2000)
    first.evaluate("change")
    page.clock.run_for(150)
    tap()
    assert page.evaluate("taken") == ["first"]


def test_a_key_that_is_kept_down_presses_once(site):
    page, first = rows(site, "replaced")
    first.focus()
    for _ in range(3):
        page.keyboard.down("Enter")
        page.clock.run_for(700)
    assert page.evaluate("taken") == ["first"]


def test_a_deliberate_user_never_waits(site):
    page, first = rows(site, "stays")
    page.mouse.dblclick(*centre(first))
    assert page.evaluate("taken") == ["first", "first"]

    page.evaluate(ROWS, "replaced")
    x, y = centre(first)
    for _ in range(2):
        page.mouse.move(x + 300, y)
        page.mouse.click(x, y)
    assert page.evaluate("taken") == ["first", "second"]

    page.evaluate(ROWS, "replaced")
    first.focus()
    for key in ("Enter", "Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("taken") == ["first", "second"]
