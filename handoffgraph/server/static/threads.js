// The list of threads, beside the one that is open.

import { get } from "./api.js";
import { arrows, badge, empty, h, keyed, setChildren, setText } from "./dom.js";
import { ago, threadLink } from "./format.js";
import { pager } from "./pager.js";
import { poll } from "./poll.js";
import { threadPage } from "./thread.js";

const STATUSES = {
  paused: ["Waiting", "warn"],
  unfinished: ["Unfinished", "warn"],
  idle: ["Idle"],
  erased: ["Erased", "quiet"],
};

function statusBadge(status) {
  const [label, tone] = STATUSES[status];
  return tone && badge(label, tone);
}

export function threadsView() {
  const find = h("input", {
    type: "search",
    placeholder: "Find by id",
    "aria-label": "Find a thread",
    oninput: () => pages.restart(),
  });
  const status = h(
    "select",
    { "aria-label": "Status", onchange: () => pages.restart() },
    h("option", { value: "" }, "Any status"),
    ...Object.entries(STATUSES).map(([value, [label]]) => h("option", { value }, label)),
  );
  const list = arrows(h("div.list"), "a");
  const note = h("p.hint");
  const pages = pager(() => refresh());
  const pane = h(
    "div.pane",
    {},
    empty("Choose a thread", "See which agents took part, and what each of them did."),
  );
  const node = h(
    "section.split",
    {},
    h("aside", {}, h("h1", {}, "Threads"), find, status, list, pages.node, note),
    pane,
  );
  let page = null;

  function item({ id }) {
    const row = h(
      "a.item",
      { href: threadLink(id) },
      h("strong", {}, id),
      h("span"),
      h("span.sub"),
    );
    row.update = (thread) => {
      row.setAttribute("aria-current", id === page?.id);
      setChildren(row.children[1], statusBadge(thread.status));
      setText(row.children[2], ago(thread.time));
    };
    return row;
  }

  function show({ threads, next }) {
    keyed(list, threads, (thread) => thread.id, item);
    pages.show(next, threads.length);
    const none = find.value || status.value ? "No thread matches." : "No threads yet.";
    setText(note, threads.length ? "" : none);
  }

  const load = () => get("threads", { find: find.value, status: status.value, after: pages.after() });
  const visible = () => !node.hidden && !document.hidden;
  const refresh = poll(5000, visible, load, show);
  const refreshPage = poll(
    2000,
    () => page && visible(),
    () => page.load(),
    (data) => page.show(data),
  );

  function enter(query) {
    const id = query.get("thread");
    if (id && id !== page?.id) {
      page = threadPage(id, refreshPage);
      pane.replaceChildren(page.node);
    }
    refresh();
    refreshPage();
  }

  return { node, enter };
}
