// The list of threads, beside the one that is open.

import { get } from "./api.js";
import { arrows, badge, button, empty, h, keyed, setChildren, setText } from "./dom.js";
import { ago, threadLink } from "./format.js";
import { poll } from "./poll.js";
import { threadPage } from "./thread.js";

const PAGE = 50;

export function threadsView() {
  const find = h("input", {
    type: "search",
    placeholder: "Find by id",
    "aria-label": "Find a thread",
    oninput: () => refresh(),
  });
  const list = arrows(h("div.list"), "a");
  const note = h("p.hint");
  const more = button(
    "Show more",
    () => {
      limit += PAGE;
      refresh();
    },
    "link",
  );
  const pane = h(
    "div.pane",
    {},
    empty("Choose a thread", "See which agents took part, and what each of them did."),
  );
  const node = h(
    "section.split",
    {},
    h("aside", {}, h("h1", {}, "Threads"), find, list, more, note),
    pane,
  );
  let limit = PAGE;
  let page = null;
  more.hidden = true;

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
      setChildren(row.children[1], thread.paused && badge("Waiting", "warn"));
      setText(row.children[2], ago(thread.time));
    };
    return row;
  }

  function show({ threads, ...rest }) {
    keyed(list, threads, (thread) => thread.id, item);
    more.hidden = !rest.more;
    const none = find.value ? "No thread matches." : "No threads yet.";
    setText(
      note,
      rest.partial
        ? "Not every thread is listed. Type a whole id to find any."
        : threads.length
          ? ""
          : none,
    );
  }

  const visible = () => !node.hidden && !document.hidden;
  const refresh = poll(5000, visible, () => get("threads", { find: find.value, limit }), show);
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
