// One thread: its totals, its chain, its team and its turns.

import { get } from "./api.js";
import { arrows, badge, button, empty, h, keyed, setChildren, setText } from "./dom.js";
import { clock, count } from "./format.js";
import { teamGraph } from "./graph.js";
import { turnNode } from "./timeline.js";

const PAGE = 20;
let team;

function chainFacts({ chain, entries }) {
  return chain.error
    ? [badge("Chain does not verify", "bad"), h("p", {}, chain.error)]
    : [
        badge("Chain verifies", "good"),
        h("p.muted", {}, `${entries.toLocaleString()} entries, with the head`),
        h("code", {}, chain.head),
      ];
}

export function threadPage(id, refresh) {
  const [totals, graph, chain] = [
    h("p.muted", {}, "Loading…"),
    h("div.graph"),
    h("div", { role: "status" }),
  ];
  const turns = arrows(h("div.card.turns"), "summary");
  const scope = h("select", { "aria-label": "Path shown", onchange: drawGraph });
  const earlier = button("Show earlier turns", () => reload(PAGE * 2));
  const body = h(
    "div",
    { hidden: true },
    h(
      "div.overview",
      {},
      h("div.card", {}, h("div.heading", {}, h("h3", {}, "Path through the team"), scope), graph),
      h("div.card.chain", {}, h("h3", {}, "Audit"), chain, button("Verify again", verify, "link")),
    ),
    h("h3", {}, "Timeline, latest turn first"),
    turns,
    earlier,
  );
  const node = h("article.thread", {}, h("h2", {}, id), totals, body);
  let size = PAGE;
  let known = null;
  let thread;

  function reload(more) {
    size += more;
    known = null;
    refresh();
  }

  function verify() {
    setChildren(chain, badge("Verifying…"));
    reload(0);
  }

  function drawGraph() {
    const turn = thread.turns.find((each) => String(each.number) === scope.value);
    setChildren(graph, ...teamGraph(team, turn ?? thread, Boolean(turn)));
  }

  async function load() {
    team ??= await get("team");
    return get("thread", { thread: id, turns: size, ...(known && { known }) }).catch((error) => {
      if (error.status === 404 || error.status === 400) return { missing: error.message };
      throw error;
    });
  }

  function show(data) {
    if (data.unchanged) return;
    body.hidden = Boolean(data.missing);
    if (data.missing) return setChildren(totals, empty("Thread not found", data.missing));
    const first = !thread;
    [thread, known] = [data, data.entries];
    const facts = [
      count(data.count, "turn"),
      count(data.tokens, "token"),
      `last active ${clock(data.time)}`,
    ];
    setText(totals, [...facts, ...(data.erased ? ["content erased"] : [])].join(" · "));
    setChildren(chain, ...chainFacts(data));
    keyed(
      turns,
      data.turns,
      (turn) => turn.seq,
      (turn) => turnNode(turn, first && turn.number === data.count),
    );
    const scopes = ["", ...data.turns.map((turn) => String(turn.number))];
    keyed(scope, scopes, String, (value) =>
      h("option", { value }, value ? `Turn ${value}` : "Whole thread"),
    );
    earlier.hidden = data.turns.length === data.count;
    drawGraph();
  }

  return { id, node, load, show };
}
