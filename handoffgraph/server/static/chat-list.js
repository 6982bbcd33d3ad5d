// A customer's conversations, newest first.

import { get } from "./api.js";
import { chatLink, when } from "./chat-parts.js";
import { arrows, button, h, keyed, setText } from "./dom.js";

const PAGE = 20;
const STATUSES = { paused: "Waiting", staff: "With our team", unfinished: "No reply yet" };

export function chatList(chosen) {
  const list = arrows(h("ul"), "a");
  const hint = h("p.muted");
  const more = button("Show more", showMore, "link");
  more.hidden = true;
  let chats = [];
  let next = null;
  let current = null;
  let asked = 0;

  function item({ thread }) {
    const title = h("span.title", { dir: "auto" });
    const detail = h("span.detail");
    const link = h("a", { href: chatLink(thread), onclick: chosen }, title, detail);
    const node = h("li", {}, link);
    node.update = (chat) => {
      const status = !chat.running && STATUSES[chat.status];
      setText(title, chat.title || "Conversation");
      setText(detail, [when(chat.time), status].filter(Boolean).join(" · "));
      link.ariaCurrent = thread === current ? "page" : null;
    };
    return node;
  }

  function draw() {
    keyed(list, chats, (chat) => chat.thread, item);
    more.hidden = !next;
  }

  const without = (some, others) =>
    some.filter((chat) => !others.some((other) => other.thread === chat.thread));

  async function read(query) {
    try {
      const page = await get("chats", { limit: PAGE, ...query });
      const isEmpty = !page.chats.length && !query.after;
      setText(hint, isEmpty ? "Your conversations will be listed here." : "");
      return page;
    } catch {
      setText(hint, "Your conversations could not be loaded.");
      return null;
    }
  }

  /** Reads the newest again, and resolves to the id of the first, if there is one. */
  async function refresh() {
    const mine = ++asked;
    const page = await read({});
    if (page && mine === asked) {
      const older = page.next && chats.length > PAGE ? without(chats, page.chats) : [];
      chats = [...page.chats, ...older];
      if (!older.length) next = page.next;
      draw();
    }
    return page?.chats[0]?.thread;
  }

  async function showMore() {
    const page = await read({ after: next });
    if (!page) return;
    const count = chats.length;
    chats = [...chats, ...without(page.chats, chats)];
    next = page.next;
    draw();
    list.children[count]?.firstChild.focus();
  }

  function mark(thread) {
    current = thread;
    draw();
  }

  const heading = h("h2", {}, "Conversations");
  const node = h("nav.chat-list", { "aria-label": "Conversations" }, heading, list, hint, more);
  return { node, refresh, mark };
}
