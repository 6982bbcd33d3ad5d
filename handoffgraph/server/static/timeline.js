// A turn, and the agents, model calls and tools nested in it.

import { get } from "./api.js";
import { badge, button, h, keyed, setChildren } from "./dom.js";
import { clock, duration, number } from "./format.js";

const LABELS = {
  agent: "Agent",
  model: "Model",
  tool: "Tool",
  pause: "Pause",
  delegate: "Asks",
  transfer: "Transfers to",
  model_retry: "Retry",
  metadata: "Metadata",
  tool_late: "Late result",
};
const TONES = {
  approved: "good",
  edited: "good",
  answered: "good",
  withdrawn: "quiet",
  cancelled: "quiet",
  waiting: "warn",
  paused: "warn",
  unfinished: "warn",
  unknown: "warn",
  limit: "warn",
};
const INSTANT = ["delegate", "transfer"];

function status({ status, actor }) {
  if (["", "ok", "done"].includes(status)) return null;
  return badge(actor ? `${status} by ${actor}` : status, TONES[status] ?? "bad");
}

const figures = (row) => [
  h(
    "span.figure",
    {},
    INSTANT.includes(row.kind) || row.status === "waiting" ? "" : duration(row.end - row.start),
  ),
  h("span.figure", {}, row.tokens ? `${number(row.tokens)} tok` : ""),
];

function bar(row, turn) {
  const share = (seconds) => `${(100 * Math.max(0, seconds)) / (turn.end - turn.start || 1)}%`;
  const fill = h("span", { "data-kind": row.kind });
  Object.assign(fill.style, {
    left: share(row.start - turn.start),
    width: share(row.end - row.start),
  });
  return h("span.bar", {}, fill);
}

function drawRows(parent, rows, turn) {
  keyed(
    parent,
    rows.map((row) => ({ row, turn })),
    ({ row }) => row.seq,
    rowNode,
  );
}

const pairs = (facts) =>
  facts.flatMap(([label, text]) => [h("dt", {}, label), h("dd", {}, h("pre", {}, text))]);

/** What a model call was sent. It is rebuilt from the journal, so only when asked for. */
function requestNode(thread, seq) {
  const sent = h("dl.facts.sent");
  async function load() {
    const { parts } = await get("request", { thread, seq }).catch((error) => ({
      parts: [["Error", error.message]],
    }));
    setChildren(sent, ...pairs(parts));
  }
  return h("div.request-sent", {}, button("Show the request", load, "link"), sent);
}

function rowNode({ row: { kind, seq }, turn: { thread } }) {
  const [summary, details, rows] = [h("summary"), h("dl.facts"), h("div.rows")];
  const node = h(
    "details.row",
    { open: kind === "agent", "data-kind": kind },
    summary,
    details,
    kind === "model" && requestNode(thread, seq),
    rows,
  );
  node.update = ({ row, turn }) => {
    const what = h(
      "span.what",
      {},
      h("span.kind", {}, LABELS[kind] ?? kind),
      h("span.name", {}, row.name),
      status(row),
    );
    setChildren(summary, what, bar(row, turn), ...figures(row));
    setChildren(details, ...pairs(Object.entries(row.details)));
    drawRows(rows, row.rows, turn);
  };
  return node;
}

/** Its rows are built only once it is opened, which keeps a long thread quick. */
export function turnNode(turn, open) {
  const [summary, asked, rows, reply] = [
    h("summary"),
    h("dl.facts.said"),
    h("div.rows"),
    h("dl.facts.said"),
  ];
  const node = h("details.turn", { open, ontoggle: drawBody }, summary, asked, rows, reply);
  const said = (who, text) => (text ? [h("dt", {}, who), h("dd", {}, text)] : []);

  function drawBody() {
    if (!node.open) return;
    const long = turn.message?.length > 50; // the summary may cut it short
    setChildren(asked, ...said("Customer", long && turn.message));
    drawRows(rows, turn.rows, turn);
    setChildren(reply, ...said(`Reply from ${turn.speaker}`, turn.reply));
  }

  node.update = (now) => {
    turn = now;
    const what = h(
      "span.what",
      {},
      h("span.kind", {}, String(turn.number ?? "")),
      h("span.name", {}, turn.message || "No message"),
      status(turn),
    );
    setChildren(summary, what, h("span.when", {}, clock(turn.start)), ...figures(turn));
    drawBody();
  };
  return node;
}
