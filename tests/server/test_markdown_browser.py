"""Markdown becomes elements, whole or streamed, and never runs or fetches anything."""

import pytest
from browser_kit import MARKUP
from playwright.sync_api import expect

from handoffgraph.demo import desk

pytestmark = pytest.mark.service

SHOW = """async (text) => {
  const { markdown } = await import("./static/markdown.js");
  document.querySelector("main").replaceChildren(markdown(text));
}"""
STREAM = """async (text) => {
  const { markdown } = await import("./static/markdown.js");
  const { default: MarkdownIt } = await import("./static/markdown-it.min.js");
  const { parse } = MarkdownIt.prototype;
  let parsed = 0;
  MarkdownIt.prototype.parse = function (source, env) {
    parsed += source.length;
    return parse.call(this, source, env);
  };
  const node = markdown();
  for (let at = 0; at < text.length; at += 3) node.add(text.slice(at, at + 3));
  MarkdownIt.prototype.parse = parse;
  const streamed = node.cloneNode(true);
  const first = node.firstChild;
  node.show(text);
  const whole = markdown(text);
  return {
    parsed,
    end: streamed.textContent.trim().slice(-3),
    sameStreamed: streamed.isEqualNode(whole),
    sameAtEnd: node.isEqualNode(whole),
    kept: node.firstChild === first,
  };
}"""
SAMPLE = """## Your order

It is **paid** &amp; *packed*: `A<1>`
on two lines.

1. One

2. Two
   - inner

| Item | Price |
|---|--:|
| Mug | $9 |

```
<b>code</b>

more
```

> Quoted

"""


@pytest.fixture
def page(site):
    site.serve(desk)
    page = site.open("ann")
    page.get_by_role("textbox").wait_for()
    return page


def test_markdown_becomes_elements(page):
    page.evaluate(SHOW, SAMPLE)
    expect(page.get_by_role("heading")).to_have_text("Your order")
    expect(page.locator("main p").first).to_have_text("It is paid & packed: A<1>on two lines.")
    expect(page.locator("main strong")).to_have_text("paid")
    expect(page.locator("ol > li")).to_have_count(2)
    expect(page.locator("ol ul > li")).to_have_text("inner")
    expect(page.get_by_role("cell", name="$9")).to_have_css("text-align", "right")
    expect(page.locator("pre")).to_have_text("<b>code</b> more")


def test_only_safe_links_open_and_nothing_is_fetched_or_run(page):
    refused = [
        *("javascript:window.ran=1", "JaVaScRiPt&colon;window.ran=1", "data:text/html,x"),
        *("file:///x", "#token=bob", "//example.com", "api/me", "blob:x"),
    ]
    text = " ".join(f"[no]({address})" for address in refused)
    text += "\n\n[Help](https://example.com/a) https://example.com/b [Mail](mailto:a@example.com)"
    text += f" ![Logo](https://example.com/c.png) ![Own](static/icon.svg)\n\n{MARKUP}"
    page.evaluate(SHOW, text)
    links = page.locator("main a")
    expect(links).to_have_text(["Help", "https://example.com/b", "Mail", "Logo"])
    expect(links.first).to_have_attribute("href", "https://example.com/a")
    expect(links.first).to_have_attribute("rel", "noopener noreferrer")
    expect(page.locator("main p").first).to_have_text(" ".join(["no"] * len(refused)))
    expect(page.locator("main")).to_contain_text("<b>bold</b>")
    expect(page.locator("main img, main b")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_a_stream_shows_what_the_whole_text_shows_and_keeps_its_finished_blocks(page):
    for text in (SAMPLE * 3, (SAMPLE * 3).replace("\n", "\r\n")):
        result = page.evaluate(STREAM, text)
        assert (result["sameStreamed"], result["kept"]) == (True, True)


@pytest.mark.parametrize("part", [SAMPLE, "word ", "- item\n"], ids=["blocks", "line", "list"])
def test_the_work_of_a_stream_grows_as_its_length_does(page, part):
    short, long = (
        page.evaluate(STREAM, part * (size // len(part)) + "end") for size in (10_000, 40_000)
    )
    assert long["parsed"] < 4.5 * short["parsed"]
    assert (long["end"], long["sameAtEnd"]) == ("end", True)
