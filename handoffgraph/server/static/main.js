// Signing in, and switching between the views.

import { get, takeToken } from "./api.js";
import { chatView } from "./chat.js";
import { empty, h, setText } from "./dom.js";
import { inboxView } from "./inbox.js";
import { threadsView } from "./threads.js";

const main = document.querySelector("main");

function start(me) {
  setText(document.getElementById("desk"), me.agent);
  document.title = me.agent;
  const views = { chat: chatView(me) };
  const links = {};
  if (me.role === "operator") {
    const waiting = h("span.badge.warn");
    views.inbox = inboxView((size) => {
      setText(waiting, size);
      document.title = size ? `(${size}) ${me.agent}` : me.agent;
    });
    views.threads = threadsView();
    links.chat = h("a", { href: "#view=chat" }, "Chat");
    links.inbox = h("a", { href: "#view=inbox" }, "Inbox", waiting);
    links.threads = h("a", { href: "#view=threads" }, "Threads");
    document.querySelector("nav").append(...Object.values(links));
    setText(document.getElementById("who"), me.id);
  }
  main.replaceChildren(...Object.values(views).map((view) => view.node));

  function route() {
    const query = new URLSearchParams(location.hash.slice(1));
    const current = Object.hasOwn(views, query.get("view")) ? query.get("view") : "chat";
    for (const [name, view] of Object.entries(views)) {
      view.node.hidden = name !== current;
      links[name]?.setAttribute("aria-current", name === current ? "page" : "false");
    }
    views[current].enter(query);
  }
  addEventListener("hashchange", route);
  route();
}

function refuse(error) {
  const hint =
    "Open the link that the server printed, or sign in to the site that hosts this page.";
  main.replaceChildren(
    error.status === 401
      ? empty("You are not signed in", hint)
      : empty("This page could not load", `${error.message} Reload to try again.`),
  );
}

takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());
get("me").then(start, refuse);
