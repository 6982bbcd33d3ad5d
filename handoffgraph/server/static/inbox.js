// The requests that wait for an operator. Only the operator ever changes which one is shown.

import { get } from "./api.js";
import { arrows, badge, empty, h, keyed, setText } from "./dom.js";
import { ago } from "./format.js";
import { poll } from "./poll.js";
import { requestCard } from "./request.js";

const keyOf = (request) => JSON.stringify([request.thread, request.id, request.arguments]);

export function inboxView(counted) {
  const list = arrows(h("div.list"), "button");
  const note = h("p.hint");
  const pane = h("div.pane");
  const nothing = empty(
    "Nothing is waiting",
    "Requests for approval appear here, from every thread.",
  );
  const node = h("section.split", {}, h("aside", {}, h("h1", {}, "Inbox"), list, note), pane);
  const cards = new Map(); // kept, so that a draft survives a look at another request
  let requests = [];
  let shown = null;

  function select(request) {
    shown = request ? keyOf(request) : null;
    if (request && !cards.has(shown)) cards.set(shown, requestCard(request, refresh, next));
    pane.replaceChildren(cards.get(shown)?.node ?? nothing);
    for (const each of list.children) each.setAttribute("aria-current", each.key === shown);
  }

  function open(request) {
    select(request);
    cards.get(shown)?.focus();
  }

  function next() {
    open(requests.find((request) => keyOf(request) !== shown));
  }

  function item(request) {
    const age = h("span.muted");
    const title = h(
      "strong",
      {},
      request.tool ?? "Question",
      request.repeat && badge("Repeat", "bad"),
    );
    const row = h(
      "button.item",
      { onclick: () => open(requests.find((latest) => keyOf(latest) === row.key)) },
      title,
      age,
      h("span.sub", {}, request.thread),
    );
    return Object.assign(row, { update: () => setText(age, ago(request.time)) });
  }

  function show(data) {
    requests = data.requests;
    counted(requests.length ? `${requests.length}${data.more ? "+" : ""}` : "");
    keyed(list, requests, keyOf, item);
    setText(
      note,
      data.more
        ? "More are waiting. They appear as you answer these."
        : requests.length
          ? ""
          : "No requests.",
    );
    const waiting = new Map(requests.map((request) => [keyOf(request), request]));
    for (const [key, card] of cards) {
      if (waiting.has(key)) card.update(waiting.get(key));
      else if (key === shown) card.expire();
      else cards.delete(key);
    }
    if (shown === null) select(requests[0]);
  }

  const refresh = poll(
    2000,
    () => true,
    () => get("pending"),
    show,
  );
  refresh();

  function enter() {
    if (cards.get(shown)?.settled()) select(requests.find((request) => keyOf(request) !== shown));
    refresh();
  }

  return { node, enter };
}
