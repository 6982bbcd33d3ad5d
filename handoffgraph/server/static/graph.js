// The team as a tree, with the moves that were made drawn over it.

import { h, svg } from "./dom.js";

const [WIDTH, HEIGHT, COLUMN, LEVEL, MARGIN] = [132, 36, 180, 112, 8];

/** Leaves and peers stand side by side, and a supervisor above the middle of its members. */
function layOut(team, strangers) {
  const places = new Map();
  let column = 0;
  function place(agent, level, parent) {
    const xs = agent.members.map((member) => place(member, level + 1, agent.name));
    const x = xs.length ? (xs[0] + xs.at(-1)) / 2 : column++ * COLUMN;
    places.set(agent.name, { ...agent, x, y: level * LEVEL, parent });
    return x;
  }
  for (const agent of [team, ...(team.peers ?? [])]) place(agent, 0);
  // An old thread may name agents that have left the team since.
  for (const name of strangers) if (!places.has(name)) place({ name, members: [] }, 0);
  return places;
}

/** Where the line from a box's centre towards `to` leaves the box. */
function rim(box, to) {
  const [dx, dy] = [to.x - box.x, to.y - box.y];
  const part = Math.min((WIDTH / 2 + 4) / Math.abs(dx), (HEIGHT / 2 + 4) / Math.abs(dy));
  return { x: box.x + dx * part, y: box.y + dy * part };
}

/** It bows to one side, so that the way there and the way back stay apart. */
function arrow(from, to, kind, label) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const bow = ((kind === "transfer" ? 30 : 0) + (dy ? 0 : 40)) / Math.hypot(dx, dy);
  const bend = { x: from.x + dx / 2 + dy * bow, y: from.y + dy / 2 - dx * bow };
  const [a, b] = [rim(from, bend), rim(to, bend)];
  const [x, y] = ["x", "y"].map((axis) => (a[axis] + 2 * bend[axis] + b[axis]) / 4);
  const width = 11 + label.length * 7;
  return svg(
    "g",
    { class: `move ${kind}` },
    svg("path", {
      d: `M${a.x} ${a.y}Q${bend.x} ${bend.y} ${b.x} ${b.y}`,
      "marker-end": "url(#tip)",
    }),
    svg("rect", { x: x - width / 2, y: y - 9, width, height: 18, rx: 9 }),
    svg("text", { x, y }, label),
  );
}

function box({ name, description, x, y }, visited) {
  return svg(
    "g",
    { class: visited ? "agent visited" : "agent" },
    svg("title", {}, description ? `${name}: ${description}` : name),
    svg("rect", { x: x - WIDTH / 2, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: 8 }),
    svg("text", { x, y }, name.length > 16 ? `${name.slice(0, 15)}…` : name),
  );
}

/** A turn's moves are numbered in order; a thread's are counted. */
function labelled(moves, ordered) {
  const found = new Map();
  moves.forEach(([from, to, kind, times], index) => {
    const key = JSON.stringify([from, to, kind]);
    if (!found.has(key)) found.set(key, { from, to, kind, labels: [] });
    found.get(key).labels.push(ordered ? index + 1 : `${times}×`);
  });
  return [...found.values()].filter(({ from, to }) => from !== to);
}

export function teamGraph(team, { agents, moves }, ordered) {
  const places = layOut(team, [...agents, ...moves.flatMap(([from, to]) => [from, to])]);
  const all = [...places.values()];
  const taken = labelled(moves, ordered);
  const joined = (a, b) =>
    taken.some(({ from, to }) => [from, to].includes(a) && [from, to].includes(b));
  const lines = all
    .filter(({ name, parent }) => parent && !joined(name, parent))
    .map((member) => {
      const [a, b] = [
        rim(member, places.get(member.parent)),
        rim(places.get(member.parent), member),
      ];
      return svg("path", { class: "member", d: `M${a.x} ${a.y}L${b.x} ${b.y}` });
    });
  const width = Math.max(...all.map(({ x }) => x)) + WIDTH + 2 * MARGIN;
  const bows = team.peers?.length ? HEIGHT : 0; // moves between peers pass above and below them
  const height = Math.max(...all.map(({ y }) => y)) + HEIGHT + 3 * MARGIN + 2 * bows;
  const told = taken.map(
    ({ from, to, kind }) => `${from} ${kind === "transfer" ? "transfers to" : "asks"} ${to}`,
  );
  const viewBox = `${-WIDTH / 2 - MARGIN} ${-HEIGHT / 2 - MARGIN - bows} ${width} ${height}`;
  const tip = {
    id: "tip",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 5,
    markerHeight: 5,
    orient: "auto",
  };
  return [
    svg(
      "svg",
      {
        width,
        height,
        viewBox,
        role: "img",
        "aria-label": told.join(", ") || "No moves between agents",
      },
      svg("marker", tip, svg("path", { d: "M0 0 8 4 0 8z" })),
      ...lines,
      ...taken.map(({ from, to, kind, labels }) =>
        arrow(places.get(from), places.get(to), kind, labels.join(", ")),
      ),
      ...all.map((agent) => box(agent, agents.includes(agent.name))),
    ),
    h("p.legend", {}, h("span.delegate", {}, "Asks"), h("span.transfer", {}, "Transfers")),
  ];
}
