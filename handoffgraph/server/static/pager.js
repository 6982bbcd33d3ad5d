// Moving through a list a page at a time.

import { button, h } from "./dom.js";

/** `after()` is the cursor of the page to load, and `turned` is called when that changes. */
export function pager(turned) {
  const cursors = []; // of each page after the first, up to the one that is shown
  let next = null;
  const back = button("Previous page", () => turn(() => cursors.pop()), "link");
  const onward = button("Next page", () => next && turn(() => cursors.push(next)), "link");
  const node = h("div.pager", { hidden: true }, back, onward);

  function turn(change) {
    change();
    next = null;
    turned();
  }

  function show(cursor, size) {
    next = cursor;
    back.hidden = !cursors.length;
    onward.hidden = !next;
    node.hidden = back.hidden && onward.hidden;
    if (cursors.length && !size) turn(() => cursors.pop()); // all on this page have gone
  }

  const restart = () => turn(() => cursors.splice(0));
  return { node, show, restart, after: () => cursors.at(-1) ?? "" };
}
