// A turn, and the agents, model calls and tools nested in it.

import { get } from "./api.js";
import { facts, traceNode } from "./brief.js";
import { badge, button, h, keyed, setChildren } from "./dom.js";
import { clock, count, duration, number, people } from "./format.js";
import { partList, sourceList } from "./parts.js";

const LABELS = {
  agent: "Agent",
  input: "Input",
  node: "Node",
  model: "Model",
  tool: "Tool",
  pause: "Pause",
  delegate: "Asks",
  transfer: "Transfers to",
  guard: "Guard",
  model_retry: "Retry",
  metadata: "Metadata",
  tool_late: "Late result",
  approval: "Approval",
  settled: "Outcome of",
  signal: "Signal",
  queued: "Customer, queued",
  staff: "With staff",
  staff_said: "Staff said",
  handed_back: "Handed back to",
  cancel: "Cancelled",
  erase: "Erased",
  failure: "Failure",
  refusal: "Refusal",
  limit: "Limit",
  stopped: "Stopped",
  abandoned: "Given up",
  damaged: "Damaged",
};
const TONES = {
  approved: "good",
  edited: "good",
  answered: "good",
  signalled: "good",
  "took effect": "good",
  "had no effect": "quiet",
  settled: "quiet",
  closed: "quiet",
  expired: "quiet",
  running: "accent",
  staff: "accent",
  withdrawn: "quiet",
  cancelled: "quiet",
  waiting: "warn",
  paused: "warn",
  unfinished: "warn",
  unknown: "warn",
  limit: "warn",
};
const TIMED = ["turn", "agent", "model", "tool", "pause"];

function status({ status, actor }, me) {
  const by = actor && `by ${people([actor], me)}`;
  if (["", "ok", "done", "began", "ended"].includes(status)) return by && badge(by);
  const words = { staff: "went to staff" }[status] ?? status;
  const joint = status.endsWith("effect") ? ", settled" : "";
  return badge(by ? `${words}${joint} ${by}` : words, TONES[status] ?? "bad");
}

const filesBadge = ({ parts }) => parts && badge(count(parts.length, "file"));

const figures = (row) => [
  h(
    "span.figure",
    {},
    TIMED.includes(row.kind) && row.status !== "waiting" ? duration(row.end - row.start) : "",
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

const pairs = (labelled) =>
  labelled.flatMap(([label, text]) => [
    h("dt", {}, label),
    h("dd", {}, label === "Traceback" ? traceNode(text) : h("pre", {}, text)),
  ]);

/** What a model call was sent. It is rebuilt from the journal, so only when asked for. */
function requestNode(thread, seq) {
  const sent = h("dl.facts.sent");
  const show = button("Show the request", () => load({}), "link");
  const showAll = button("Show all of it, uncut", () => load({ whole: true }), "link");
  showAll.hidden = true;
  async function load(more) {
    const { parts, cut } = await get("request", { thread, seq, ...more }).catch((error) => ({
      parts: [["Error", error.message]],
    }));
    setChildren(sent, ...pairs(parts));
    showAll.hidden = !cut;
  }
  return h("div.request-sent", {}, h("div.actions", {}, show, showAll), sent);
}

function rowNode({ row: { kind, seq }, turn: { thread } }) {
  const [summary, details, rows] = [h("summary"), h("dl.facts"), h("div.rows")];
  const parts = partList();
  const isAgent = kind === "agent"; // its answer follows what it did
  const node = h(
    "details.row",
    { open: isAgent || kind === "node", "data-kind": kind },
    summary,
    ...(isAgent ? [rows, details] : [details, parts, rows]),
    kind === "model" && requestNode(thread, seq),
  );
  node.update = ({ row, turn }) => {
    const what = h(
      "span.what",
      {},
      h("span.kind", {}, LABELS[kind] ?? kind),
      h("span.name", {}, row.name),
      filesBadge(row),
      status(row, turn.me),
    );
    setChildren(summary, what, bar(row, turn), ...figures(row));
    const sources = facts([["Sources", sourceList(row.citations)]]);
    setChildren(details, ...pairs(Object.entries(row.details)), ...sources);
    parts.show(row.parts);
    drawRows(rows, row.rows, turn);
    const hasMore = kind === "model" || [details, parts, rows].some((each) => each.firstChild);
    node.classList.toggle("bare", !hasMore);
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
  const parts = partList();
  const node = h("details.turn", { open, ontoggle: drawBody }, summary, asked, parts, rows, reply);
  const said = (who, text) => (text ? [h("dt", {}, who), h("dd", {}, text)] : []);

  function drawBody() {
    if (!node.open) return;
    const long = turn.message?.length > 50; // the summary may cut it short
    setChildren(asked, ...said("Customer", long && turn.message));
    parts.show(turn.parts);
    drawRows(rows, turn.rows, turn);
    const sources = said("Sources", sourceList(turn.citations));
    setChildren(reply, ...said(`Reply from ${turn.speaker}`, turn.reply), ...sources);
  }

  node.update = (now) => {
    turn = now;
    const what = h(
      "span.what",
      {},
      h("span.kind", {}, String(turn.number ?? "")),
      h("span.name", {}, turn.message || (turn.parts ? "" : "No message")),
      filesBadge(turn),
      status(turn, turn.me),
    );
    setChildren(summary, what, h("span.when", {}, clock(turn.start)), ...figures(turn));
    drawBody();
  };
  return node;
}
