// Moving through a list a page at a time. It stands above the list, so it never moves.

import { h, setText } from "./dom.js";

/** `after()` is the cursor of the page to load, and `turned` is called when that changes. */
export function pager(turned) {
  const cursors = []; // of each page after the first, up to the one that is shown
  let next = null;
  const arrow = (label, glyph, onclick) =>
    h("button.plain", { type: "button", "aria-label": label, disabled: true, onclick }, glyph);
  const back = arrow("Previous page", "‹", () => turn(() => cursors.pop()));
  const onward = arrow("Next page", "›", () => next && turn(() => cursors.push(next)));
  const told = h("span.muted");
  const node = h("div.pager", {}, told, back, onward);

  function turn(change) {
    change();
    next = null;
    turned();
  }

  /** `cursor` leads to the next page, `size` counts this one's rows, and `words` the whole list's. */
  function show(cursor, size, words = "") {
    next = cursor;
    back.disabled = !cursors.length;
    onward.disabled = !next;
    const page = cursors.length || next ? `Page ${cursors.length + 1}` : "";
    setText(told, [words, page].filter(Boolean).join(" · "));
    if (cursors.length && !size) turn(() => cursors.pop()); // all on this page have gone
  }

  const restart = () => turn(() => cursors.splice(0));
  return { node, show, restart, after: () => cursors.at(-1) ?? "" };
}
