// One thread: its totals, its chain, its team and its turns.

import { get } from "./api.js";
import { arrows, badge, button, empty, h, keyed, setChildren, setText } from "./dom.js";
import { clock, count, number } from "./format.js";
import { teamGraph } from "./graph.js";
import { report } from "./poll.js";
import { turnNode } from "./timeline.js";

const MORE = 40;
let team;

/** Says no more than was checked: a long thread is verified only when the operator asks. */
function chainFacts(whole, entries) {
  if (!whole) return [badge("Not verified"), h("p.muted", {}, `${number(entries)} entries`)];
  if (whole.chain.error)
    return [badge("Chain does not verify", "bad"), h("p", {}, whole.chain.error)];
  const isAll = whole.entries >= entries;
  const checked = `${isAll ? "" : "The first "}${number(whole.entries)} entries, with the head`;
  return [
    isAll ? badge("Chain verifies", "good") : badge("Later entries are not verified", "warn"),
    h("p.muted", {}, checked),
    h("code", {}, whole.chain.head),
  ];
}

/** The totals of some turns, in the form of a whole thread's. */
function totalsOf(turns) {
  const moves = new Map();
  for (const move of turns.flatMap((turn) => turn.moves)) {
    const key = JSON.stringify(move);
    moves.set(key, [...move, (moves.get(key)?.[3] ?? 0) + 1]);
  }
  return {
    count: turns.length,
    tokens: turns.reduce((sum, turn) => sum + turn.tokens, 0),
    agents: [...new Set(turns.flatMap((turn) => turn.agents))],
    moves: [...moves.values()],
  };
}

export function threadPage(id, refresh) {
  const [totals, graph, chain] = [
    h("p.muted", {}, "Loading…"),
    h("div.graph"),
    h("div", { role: "status" }),
  ];
  const list = arrows(h("div.card.turns"), "summary");
  const scope = h("select", { "aria-label": "Path shown", onchange: drawGraph });
  const more = button("Show earlier turns", loadEarlier);
  const verifier = button("Verify", verify, "link");
  const body = h(
    "div",
    { hidden: true },
    h(
      "div.overview",
      {},
      h("div.card", {}, h("div.heading", {}, h("h3", {}, "Path through the team"), scope), graph),
      h("div.card.chain", {}, h("h3", {}, "Audit"), chain, verifier),
    ),
    h("h3", {}, "Timeline, latest turn first"),
    list,
    more,
  );
  const node = h("article.thread", {}, h("h2", {}, id), totals, body);
  let latest; // the last page of the latest turns
  let turns = []; // all that are shown, newest first
  let earlier = null; // the cursor for the turns before them
  let whole = null; // the totals and the chain, as of `whole.entries`
  let verifying = false;

  async function loadEarlier() {
    const before = earlier;
    try {
      const page = await get("thread", { thread: id, turns: MORE, before });
      if (before === earlier) [turns, earlier] = [[...turns, ...page.turns], page.earlier];
      report(threadPage, null);
    } catch (error) {
      report(threadPage, error);
    }
    draw();
  }

  async function verify() {
    if (verifying) return;
    [verifying, whole] = [true, null];
    draw();
    try {
      whole = await get("verify", { thread: id });
      report(threadPage, null);
    } catch (error) {
      report(threadPage, error);
    }
    verifying = false;
    draw();
    refresh();
  }

  /** The totals of the whole thread where they are known, or else of the turns that are shown. */
  function summary() {
    if (whole?.entries >= latest.entries) return { ...whole, isWhole: true };
    return { ...totalsOf(turns), isWhole: !earlier };
  }

  /** The number of the latest turn, if the thread's turns have been counted. */
  function lastNumber() {
    if (!earlier) return turns.length;
    if (!whole || turns.at(-1)?.seq > whole.entries) return null;
    return whole.count + turns.filter((turn) => turn.seq > whole.entries).length;
  }

  function drawGraph() {
    const turn = turns.find((each) => String(each.seq) === scope.value);
    setChildren(graph, ...teamGraph(team, turn ?? summary(), Boolean(turn)));
  }

  function draw() {
    const { isWhole, ...sum } = summary();
    const facts = [
      `${isWhole ? "" : "The latest "}${count(sum.count, "turn")}`,
      count(sum.tokens, "token"),
      `last active ${clock(latest.time)}`,
    ];
    setText(totals, [...facts, ...(latest.erased ? ["content erased"] : [])].join(" · "));
    setChildren(chain, ...(verifying ? [badge("Verifying…")] : chainFacts(whole, latest.entries)));
    setText(verifier, whole ? "Verify again" : "Verify and count the whole thread");

    const last = lastNumber();
    const numbered = turns.map((turn, index) => ({
      ...turn,
      thread: id,
      number: last && last - index,
    }));
    const isFirst = !list.children.length;
    keyed(
      list,
      numbered,
      (turn) => turn.seq,
      (turn) => turnNode(turn, isFirst && turn === numbered[0]),
    );
    const scopes = [
      ["", isWhole ? "Whole thread" : "Turns shown"],
      ...numbered.map((turn) => [turn.seq, last ? `Turn ${turn.number}` : `Entry ${turn.seq}`]),
    ];
    keyed(scope, scopes, ([value]) => value, scopeOption);
    more.hidden = !earlier;
    drawGraph();
  }

  async function load() {
    team ??= await get("team");
    return get("thread", { thread: id, ...(latest && { known: latest.entries }) }).catch((error) => {
      if (error.status === 404 || error.status === 400) return { missing: error.message };
      throw error;
    });
  }

  function show(data) {
    if (data.unchanged) return;
    body.hidden = Boolean(data.missing);
    if (data.missing) return setChildren(totals, empty("Thread not found", data.missing));
    // The older turns stay if the new page joins up with them, and nothing was erased since.
    const wasErased = data.erased > latest?.entries;
    const joint = turns.findIndex((turn) => turn.seq === data.earlier);
    if (joint < 0 || wasErased) [turns, earlier] = [data.turns, data.earlier];
    else turns = [...data.turns, ...turns.slice(joint + 1)];
    if (data.chain) whole = data;
    latest = data;
    draw();
  }

  return { id, node, load, show };
}

function scopeOption([value]) {
  const option = h("option", { value });
  return Object.assign(option, { update: ([, label]) => setText(option, label) });
}
