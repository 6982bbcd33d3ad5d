// All that waits for a person, beside the item that is open. Only its reader ever changes which.

import { loadTeam } from "./actions.js";
import { address } from "./address.js";
import { get, post } from "./api.js";
import { itemCard } from "./card.js";
import { arrows, badge, button, empty, h, setChildren, setText } from "./dom.js";
import { ago, count, deadline, number, people, setNow } from "./format.js";
import { KINDS, titleOf } from "./items.js";
import { pager } from "./pager.js";
import { poll } from "./poll.js";
import { steadyList } from "./steady.js";

const ONE_COLUMN = matchMedia("(max-width: 760px)");
const AWAY_MS = 300000; // for how long an item stays with one who has gone to another tab to check

function marksOf(item, me) {
  const { hold } = item;
  return [
    item.error && badge("Cannot be read", "bad"),
    item.repeat && badge("Repeat", "bad"),
    item.approvals > 1 && badge(`${item.approvedBy.length} of ${item.approvals}`, "accent"),
    item.expires && badge(deadline(item.expires), "warn"),
    hold?.holder && badge(`With ${people([hold.holder], me)}`),
    hold && !hold.answered && badge("Needs a reply", "warn"),
    item.others.length && badge(`${people(item.others, me)} looking`),
  ];
}

export function inboxView(counted, me) {
  const anything = (label) => h("option", { value: "" }, label);
  const kinds = Object.entries(KINDS).map(([value, label]) => h("option", { value }, label));
  const kind = h("select", { "aria-label": "Kind" }, anything("Every kind"), ...kinds);
  const role = h("select", { "aria-label": "Role" }, anything("Every role"));
  const here = address("inbox", { kind, role }, () => pages.restart());
  const pages = pager(() => {
    isAfresh = true;
    refreshList();
  });
  const list = arrows(h("div.list"), "a");
  const showRows = steadyList(list, rowNode);
  const note = h("p.hint");
  const filters = h("div.filters", {}, kind, role);
  const aside = h("aside", {}, h("h1", {}, "Inbox"), filters, pages.node, list, note);

  const back = h("a.back", {}, "‹ Inbox");
  const noNext = h("span.muted", { role: "status" });
  const next = button("Next", () => openNext(true));
  const holder = h("div.holder");
  const pane = h("div.pane", {}, h("div.tools", {}, back, noNext, next), holder);
  const node = h("section.split.inbox", {}, aside, pane);
  const nothing = empty("Nothing is open", "Choose an item, or press Next for the oldest free one.");

  const cards = new Map(); // those that hold a draft, so that it survives a look at another
  let rows = new Map(); // the item of each row, also of one that has gone
  let card = null;
  let isAfresh = true;
  let mayOpen = false; // whether to open an item unasked: on coming here, and when the first arrives
  let opened = 0; // counts what has been opened, so that a slow "next" overrules no later choice
  const isWatched = () => !node.hidden && !document.hidden;

  function rowNode({ id }) {
    const title = h("strong");
    const age = h("span.muted");
    const sub = h("span.sub");
    const marks = h("span.marks");
    const row = h("a.item", {}, title, age, sub, marks);
    row.update = (item) => {
      row.href = here.link({ item: id });
      row.setAttribute("aria-current", id === card?.id);
      row.classList.toggle("gone", Boolean(item.gone));
      setChildren(marks, ...(item.gone ? [badge("No longer waiting")] : marksOf(item, me)));
      if (item.gone) return setText(sub, "");
      marks.prepend(badge(item.role));
      setText(title, titleOf(item));
      setText(age, ago(item.since));
      setText(sub, [item.customer, item.thread].filter(Boolean).join(" · "));
    };
    return row;
  }

  function select(id, row = rows.get(id)) {
    opened += 1;
    if (id !== (card?.id ?? null)) {
      if (card?.isInUse()) cards.set(card.id, card);
      card?.putAway();
      card = id && (cards.get(id) ?? itemCard(id, row, me, changed));
      cards.delete(id);
      holder.replaceChildren(card ? card.node : nothing);
    }
    node.classList.toggle("opened", Boolean(card));
    for (const each of list.children) each.setAttribute("aria-current", each.key === id);
    setText(noNext, "");
    here.write(id ? { item: id } : {});
    refreshCard();
    sayWhere();
  }

  /** Opens the oldest item that nobody else has, or the one after this if this still waits. */
  async function openNext(wasAsked) {
    const mine = ++opened;
    const after = (wasAsked && card?.waiting()?.cursor) || null;
    try {
      const { item } = await (await post("next", { ...here.filters(), after })).json();
      if (mine !== opened || node.hidden) return sayWhere();
      if (item) select(item.id, item);
      if (item && wasAsked) card.focus();
      if (!item && wasAsked) setText(noNext, "Nothing else is free for you.");
    } catch (error) {
      if (wasAsked) setText(noNext, error.message);
    }
  }

  function showList(data) {
    if (data.refusal) {
      showRows([], true);
      pages.show(null, 0);
      return setText(note, data.refusal);
    }
    setNow(data.now);
    counted(data.all ? number(data.all) : "");
    if (data.isCountOnly) return;
    showRows(data.items, isAfresh);
    const known = new Map([...rows, ...data.items.map((item) => [item.id, item])]);
    rows = new Map([...list.children].map(({ key }) => [key, known.get(key)]));
    isAfresh = false;
    const isFiltered = Boolean(kind.value || role.value);
    const total = isFiltered ? `${number(data.total)} of ${number(data.all)}` : count(data.all, "item");
    pages.show(data.next, data.items.length, total);
    const none = isFiltered ? "Nothing matches." : "Nothing is waiting.";
    setText(note, list.children.length ? "" : none);
    back.href = here.link();
    if (mayOpen && data.total && !card && !ONE_COLUMN.matches) openNext(false);
    mayOpen = !data.total;
  }

  async function loadList(signal) {
    if (!isWatched()) return { ...(await get("inbox", { limit: 1 }, signal)), isCountOnly: true };
    const { roles } = await loadTeam(signal);
    const listed = [...role.options].map(({ value }) => value);
    role.append(...roles.filter((each) => !listed.includes(each)).map((each) => new Option(each)));
    return get("inbox", { ...here.filters(), after: pages.after() }, signal).catch((error) => {
      if (error.status !== 400 && error.status !== 403) throw error;
      return { refusal: error.message }; // the address names a kind or a role that is not theirs
    });
  }

  async function loadCard(signal) {
    const asked = card;
    return [asked, await asked.load(signal)];
  }

  function showCard([asked, data]) {
    setNow(data.now);
    const wasTheirs = asked.isTheirs();
    asked.show(data);
    if (asked.isTheirs() !== wasTheirs) sayWhere();
  }

  let looksAt = null;
  let watchedAt = 0;
  function look(signal) {
    if (isWatched()) watchedAt = Date.now();
    const isHere = !node.hidden && Date.now() - watchedAt < AWAY_MS;
    const item = (isHere && card?.isTheirs() && card.id) || null;
    if (!item && !looksAt) return null;
    looksAt = item;
    return post("looking", { item }, signal).catch(() => null); // it is only advice to others
  }

  let looked = Promise.resolve(); // looks go one at a time, so that none overtakes a later one
  const lookInTurn = (signal) => (looked = looked.then(() => look(signal)));

  const always = () => true;
  const refreshList = poll(2000, always, loadList, showList);
  const refreshCard = poll(1000, () => card && !node.hidden, loadCard, showCard);
  const sayWhere = poll(5000, always, lookInTurn, always);
  const changed = () => Promise.all([refreshCard(), refreshList()]);

  function enter(query) {
    const id = query.get("item");
    const isKept = !ONE_COLUMN.matches && card?.waiting();
    if (here.read(query)) pages.restart();
    else refreshList();
    mayOpen = true;
    const isNew = id && id !== card?.id;
    select(id ?? (isKept ? card.id : null));
    if (isNew) card.focus();
  }

  addEventListener("hashchange", () =>
    setTimeout(() => {
      if (!node.hidden) return;
      card?.putAway();
      sayWhere();
    }),
  );
  document.addEventListener("visibilitychange", () => [sayWhere(), changed()]);
  holder.append(nothing);
  node.hidden = true;
  refreshList();
  return { node, enter };
}
