// One thread: how it stands, what can be done to it, its chain, its team and its turns.

import * as actions from "./actions.js";
import { get } from "./api.js";
import { compact, facts, failureNodes } from "./brief.js";
import { chainFacts } from "./chain.js";
import { costCard } from "./cost.js";
import { actionDock } from "./dock.js";
import { arrows, badge, button, empty, h, keyed, setChildren, setOptions, setText } from "./dom.js";
import { clock, count, deadline, setNow } from "./format.js";
import { teamGraph } from "./graph.js";
import { holderOf, itemLinks, progressOf } from "./items.js";
import { report } from "./poll.js";
import { steadyBox } from "./steady.js";
import { turnNode } from "./timeline.js";

const MORE = 40;
const RECHECK_MS = 5000; // how often a thread that fits one page is read and verified anew

export const STATUSES = {
  failed: ["Failed", "bad"],
  running: ["Running", "accent"],
  staff: ["With staff", "accent"],
  paused: ["Waiting", "warn"],
  unfinished: ["Unfinished", "warn"],
  idle: ["Idle"],
  erased: ["Erased", "quiet"],
};

export function statusBadge(status) {
  const [label, tone] = STATUSES[status];
  return tone && badge(label, tone);
}

function requestFact(request, me) {
  const { kind, tool, role, signal, expires, overdue } = request;
  const from = role === "user" ? "the customer" : role;
  const what = {
    approval: `Approval of ${tool} from ${from}`,
    question: `An answer from ${from}`,
    signal: `The signal ${signal}`,
  }[kind];
  const parts = [what, progressOf(request, me), expires && !overdue && deadline(expires)];
  return [overdue ? "Expired" : "Waits for", parts.filter(Boolean).join(" · ")];
}

/** The label and the value of each thing that is so of a thread now. */
function standingFacts(thread, me) {
  const { staff } = thread;
  return [
    ["Customer", thread.customer],
    ...thread.metadata.filter(([key]) => key !== "owner"),
    ["Staff", staff && [staff.desk, holderOf(staff, me), staff.reason].filter(Boolean).join(" · ")],
    ...thread.requests.map((request) => requestFact(request, me)),
    ...thread.openCalls.map((call) => ["Open call", `${call.tool} ${compact(call.arguments)}`]),
    ["Stopped", thread.stopped && h("div.stack", {}, ...failureNodes(thread))],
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

/** `changed` reloads the page. */
export function threadPage(id, me, changed) {
  const totals = h("p.marks.muted", {}, "Loading…");
  const graph = h("div.graph");
  const chain = h("div");
  const list = arrows(h("div.card.turns"), "summary");
  const scope = h("select", { "aria-label": "Path shown", onchange: drawGraph });
  const more = button("Show earlier turns", loadEarlier);
  const verifier = button("Verify", verify, "link");
  const standing = h("dl.card.facts.standing");
  const cost = costCard(id);
  const content = h(
    "div",
    { hidden: true },
    standing,
    h(
      "div.overview",
      {},
      h("div.card", {}, h("div.heading", {}, h("h3", {}, "Path through the team"), scope), graph),
      h("div.card.chain", {}, h("h3", {}, "Audit"), chain, verifier),
    ),
    cost.node,
    h("h3", {}, "Timeline, latest turn first"),
    list,
    more,
  );
  const missing = h("div");
  const body = h("div.body", {}, h("div", {}, missing, content));
  const redraw = steadyBox(body);
  const dock = actionDock(changed, () => id);
  const top = h("div.top", {}, h("h2", {}, id), totals);
  const node = h("article.sheet.thread", {}, top, body, dock.node);
  let team;
  let now; // the server's latest word on how the thread stands
  let readAt = 0; // when `latest` was asked for
  let latest; // the last page of the latest turns
  let turns = []; // all that are shown, newest first
  let earlier = null; // the cursor for the turns before them
  let whole = null; // the totals and the chain, as of `whole.entries`
  let verifying = false;

  const on = {
    me,
    isOperator: me.role === "operator",
    isOpen: () => Boolean(now?.thread) && now.status !== "erased",
    thread: () => now?.thread,
    told: (words) => words,
  };
  function offerActions() {
    const { sayAction, takeOverAction, handBackAction } = actions;
    const { signalAction, settleAction, continueAction, cancelAction } = actions;
    const forStaff = [sayAction, takeOverAction, handBackAction];
    const forOperators = [signalAction, settleAction, continueAction, cancelAction];
    const all = on.isOperator ? [...forStaff, ...forOperators] : forStaff;
    dock.offer({ actions: all.map((make) => make(on)) });
  }
  offerActions();

  async function loadEarlier() {
    const before = earlier;
    try {
      const page = await get("thread", { thread: id, turns: MORE, before });
      if (before === earlier) {
        turns = [...turns, ...page.turns];
        earlier = page.earlier;
      }
      report(threadPage, null);
    } catch (error) {
      report(threadPage, error);
    }
    draw();
  }

  async function verify() {
    if (verifying) return;
    verifying = true;
    whole = null;
    draw();
    try {
      whole = await get("verify", { thread: id });
      report(threadPage, null);
    } catch (error) {
      report(threadPage, error);
    }
    verifying = false;
    draw();
    changed();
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
    if (!latest) return;
    const { isWhole, ...sum } = summary();
    const figures = [
      `${isWhole ? "" : "The latest "}${count(sum.count, "turn")}`,
      count(sum.tokens, "token"),
      `last active ${clock(now.time)}`,
    ];
    const told = [...figures, ...(latest.erased ? ["content erased"] : [])].join(" · ");
    setChildren(totals, statusBadge(now.status), h("span", {}, told));
    const pairs = now.thread ? standingFacts(now.thread, me) : [["Damaged", now.damage]];
    setChildren(standing, ...facts([["In the inbox", itemLinks(now.items)], ...pairs]));
    setChildren(chain, ...(verifying ? [badge("Verifying…")] : chainFacts(whole, now.entries)));
    setText(verifier, whole ? "Verify again" : "Verify and count the whole thread");

    const last = lastNumber();
    const numbered = turns.map((turn, index) => ({
      ...turn,
      thread: id,
      me,
      number: last && last - index,
    }));
    keyed(
      list,
      numbered,
      (turn) => turn.seq,
      (turn) => turnNode(turn, turn === numbered[0]),
    );
    const scopes = [
      ["", isWhole ? "Whole thread" : "Turns shown"],
      ...numbered.map((turn) => [turn.seq, last ? `Turn ${turn.number}` : `Entry ${turn.seq}`]),
    ];
    setOptions(scope, scopes);
    more.hidden = !earlier;
    drawGraph();
  }

  async function load(signal) {
    team ??= await actions.loadTeam(signal);
    const asked = performance.now();
    const isDue = latest?.chain && asked - readAt > RECHECK_MS;
    const known = latest && !isDue ? latest.version : "";
    const data = await get("thread", { thread: id, known }, signal).catch((error) => {
      if ([400, 403, 404].includes(error.status)) return { missing: error };
      throw error;
    });
    return { ...data, asked };
  }

  /** Drops all that was read and drawn, since it may no longer be shown. */
  function forget() {
    latest = null;
    turns = [];
    earlier = null;
    whole = null;
    for (const part of [list, standing, totals]) part.replaceChildren();
    cost.clear();
    offerActions();
    dock.clear();
  }

  function take(data) {
    if (data.erased > latest?.entries) forget();
    // The older turns stay if the new page joins up with them.
    const joint = turns.findIndex((turn) => turn.seq === data.earlier);
    if (joint < 0) {
      turns = data.turns;
      earlier = data.earlier;
    } else {
      turns = [...data.turns, ...turns.slice(joint + 1)];
    }
    if (data.chain) whole = data;
    latest = data;
    readAt = data.asked;
  }

  function show(data) {
    node.classList.remove("stale");
    content.hidden = Boolean(data.missing);
    now = data;
    if (data.missing) {
      const title = data.missing.status === 403 ? "Not yours to read" : "Thread not found";
      setChildren(missing, empty(title, data.missing.message));
      setText(totals, "");
      if (latest) forget();
    } else {
      setNow(data.now);
      missing.replaceChildren();
      if (data.turns) take(data);
      redraw(draw);
      cost.keepUp(data.entries, redraw);
    }
    dock.refresh();
  }

  const putAway = () => node.classList.add("stale");
  return { id, node, load, show, putAway, isInUse: dock.isInUse };
}
