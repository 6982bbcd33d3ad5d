// The requests that wait for an operator. Only the operator ever changes which one is shown.

import { get } from "./api.js";
import { arrows, badge, empty, h, keyed, setText } from "./dom.js";
import { ago, count, number } from "./format.js";
import { pager } from "./pager.js";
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
  const damaged = h("p.notice.bad", { role: "alert" });
  const pages = pager(() => refresh());
  const aside = h("aside", {}, h("h1", {}, "Inbox"), damaged, list, pages.node, note);
  const node = h("section.split", {}, aside, pane);
  const cards = new Map(); // kept, so that a draft survives a look at another request
  let requests = [];
  let shown = null;
  let watch = ""; // the thread of the request that is shown, which may be on another page

  function select(request) {
    shown = request ? keyOf(request) : null;
    watch = request?.thread ?? "";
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
    const isPaged = Boolean(data.next || pages.after());
    const total = isPaged ? data.threads : requests.length;
    counted(total ? number(total) : "");
    keyed(list, requests, keyOf, item);
    const whenWhole = requests.length ? "" : "No requests.";
    setText(note, isPaged ? `Requests wait in ${count(data.threads, "thread")}.` : whenWhole);
    const unread = data.damaged.join(", ");
    setText(damaged, unread && `These threads wait, but are damaged: ${unread}`);
    pages.show(data.next, requests.length + data.damaged.length);

    const known = [...requests, ...(data.watched?.requests ?? [])];
    const waiting = new Map(known.map((request) => [keyOf(request), request]));
    for (const [key, card] of cards) {
      if (waiting.has(key)) card.update(waiting.get(key));
      else if (key !== shown) cards.delete(key);
      else if (data.watched?.thread === watch) card.expire();
    }
    if (shown === null) select(requests[0]);
  }

  const refresh = poll(
    2000,
    () => true,
    () => get("pending", { after: pages.after(), watch }),
    show,
  );
  refresh();

  function enter() {
    if (cards.get(shown)?.settled()) select(requests.find((request) => keyOf(request) !== shown));
    refresh();
  }

  return { node, enter };
}
