// The list of threads, beside the one that is open.

import { address } from "./address.js";
import { get } from "./api.js";
import { arrows, empty, h, setChildren, setText } from "./dom.js";
import { ago, setNow } from "./format.js";
import { pager } from "./pager.js";
import { poll } from "./poll.js";
import { steadyList } from "./steady.js";
import { STATUSES, statusBadge, threadPage } from "./thread.js";

/** The start of a day of this device's calendar, or of a later one, as the server takes a time. */
function dayStart(day, later = 0) {
  const time = new Date(`${day}T00:00`);
  time.setDate(time.getDate() + later);
  return Number.isNaN(time.getTime()) ? day : time.toISOString();
}

export function threadsView(me) {
  const search = (label, placeholder) =>
    h("input", { type: "search", placeholder, "aria-label": label, spellcheck: "false" });
  const controls = {
    find: search("Find a thread", "Find by id"),
    status: h(
      "select",
      { "aria-label": "Status" },
      h("option", { value: "" }, "Any status"),
      ...Object.entries(STATUSES).map(([value, [label]]) => h("option", { value }, label)),
    ),
    where: search("Metadata", "Metadata, such as owner=ann"),
    from: h("input", { type: "date" }),
    to: h("input", { type: "date" }),
  };
  const here = address("threads", controls, () => pages.restart());
  const pages = pager(() => {
    isAfresh = true;
    refreshList();
  });
  const list = arrows(h("div.list"), "a");
  const showRows = steadyList(list, rowNode);
  const note = h("p.hint", { role: "status" });
  const filters = h(
    "div.filters",
    {},
    controls.find,
    controls.status,
    h("div.wide", {}, controls.where),
    h("label", {}, "Active from", controls.from),
    h("label", {}, "Active to", controls.to),
  );
  const isOperator = me.role === "operator";
  const aside = h("aside", {}, h("h1", {}, "Threads"), filters, pages.node, list, note);
  const back = h("a.back", { href: "#view=inbox" }, isOperator ? "‹ Threads" : "‹ Inbox");
  const nothing = empty("Choose a thread", "See which agents took part, and what each of them did.");
  const holder = h("div.holder", {}, nothing);
  const pane = h("div.pane", {}, h("div.tools", {}, back), holder);
  const node = h(`section.split.threads${isOperator ? "" : ".alone"}`, {}, isOperator && aside, pane);
  const drafts = new Map(); // the pages that hold a draft, so that it survives a look at another
  let page = null;
  let isAfresh = true;

  function rowNode({ id }) {
    const state = h("span");
    const sub = h("span.sub");
    const row = h("a.item", {}, h("strong", {}, id), state, sub);
    row.update = (thread) => {
      row.href = here.link({ thread: id });
      row.setAttribute("aria-current", id === page?.id);
      row.classList.toggle("gone", Boolean(thread.gone));
      setChildren(state, !thread.gone && statusBadge(thread.status));
      const facts = thread.gone ? ["No longer on this page"] : [thread.customer, ago(thread.time)];
      setText(sub, facts.filter(Boolean).join(" · "));
    };
    return row;
  }

  function loadList(signal) {
    const { from, to, ...others } = here.filters();
    const dates = { since: from ? dayStart(from) : "", until: to ? dayStart(to, 1) : "" };
    const query = { ...others, ...dates, after: pages.after() };
    return get("threads", query, signal).catch((error) => {
      if (error.status !== 400) throw error;
      return { threads: [], next: null, refusal: error.message };
    });
  }

  function showList({ now, threads, next, refusal }) {
    if (now) setNow(now);
    showRows(threads, isAfresh);
    isAfresh = false;
    pages.show(next, threads.length, "Latest first");
    const none = Object.keys(here.filters()).length ? "No thread matches." : "No threads yet.";
    setText(note, refusal ?? (list.children.length ? "" : none));
    back.href = here.link();
  }

  async function loadPage(signal) {
    const asked = page;
    return [asked, await asked.load(signal)];
  }

  const isWatched = () => !node.hidden && !document.hidden;
  const refreshList = poll(2000, () => isOperator && isWatched(), loadList, showList);
  const refreshPage = poll(
    2000,
    () => page && !node.hidden,
    loadPage,
    ([asked, data]) => asked.show(data),
  );
  const changed = () => Promise.all([refreshPage(), refreshList()]);

  function enter(query) {
    const id = query.get("thread");
    if (here.read(query)) pages.restart();
    if (id !== (page?.id ?? null)) {
      if (page?.isInUse()) drafts.set(page.id, page);
      page?.putAway();
      page = id && (drafts.get(id) ?? threadPage(id, me, changed));
      drafts.delete(id);
      holder.replaceChildren(page ? page.node : nothing);
    }
    node.classList.toggle("opened", Boolean(page));
    here.write(id ? { thread: id } : {});
    if (isOperator) back.href = here.link();
    changed();
  }

  addEventListener("hashchange", () => setTimeout(() => node.hidden && page?.putAway()));
  document.addEventListener("visibilitychange", changed);
  return { node, enter };
}
