// Signing in, noticing a change of user, and switching between the views.

import { actAs, get, session, takeToken } from "./api.js";
import { chatView } from "./chat.js";
import { empty, h, setText } from "./dom.js";
import { guardTaps } from "./taps.js";

const RECHECK_MS = 15000;

const main = document.querySelector("main");
const nav = document.querySelector("nav");

/** An agent's name as a title: "refund_desk" is "Refund desk". */
function titleOf(name) {
  const words = name.replaceAll(/[_-]+/g, " ").trim();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** The views that only staff get, with their links. A customer's browser loads none of their code. */
async function staffViews(me) {
  const [{ inboxView }, { threadsView }] = await Promise.all([
    import("./inbox.js"),
    import("./threads.js"),
  ]);
  const waiting = h("span.badge.warn");
  function counted(size) {
    setText(waiting, size);
    document.title = (size ? `(${size}) ` : "") + titleOf(me.agent);
  }
  nav.append(
    h("a", { href: "#view=chat" }, "Chat"),
    h("a", { href: "#view=inbox" }, "Inbox", waiting),
  );
  if (me.role === "operator") nav.append(h("a", { href: "#view=threads" }, "Threads"));
  nav.hidden = false;
  setText(document.getElementById("who"), me.id);
  return { inbox: inboxView(counted, me), threads: threadsView(me) };
}

async function start(me) {
  actAs(me.id);
  setText(document.getElementById("desk"), titleOf(me.agent));
  document.title = titleOf(me.agent);
  const isStaff = me.role === "operator" || me.staff;
  const views = { chat: chatView(me), ...(isStaff && (await staffViews(me))) };
  const home = isStaff ? "inbox" : "chat";
  main.replaceChildren(...Object.values(views).map((view) => view.node));

  function route() {
    const query = new URLSearchParams(location.hash.slice(1));
    const asked = query.get("view") ?? home;
    const current = Object.hasOwn(views, asked) ? asked : "chat";
    for (const [name, view] of Object.entries(views)) view.node.hidden = name !== current;
    for (const link of nav.children) {
      link.setAttribute("aria-current", link.hash === `#view=${current}` ? "page" : "false");
    }
    views[current].enter(query);
  }
  addEventListener("hashchange", route);
  route();
  watchUser(me);
}

/** Starts afresh, so that nothing of the last user stays on the screen or in memory. */
function restart() {
  document.body.replaceChildren();
  location.reload();
}

/** Restarts the page when its user is no longer `me`, who is null while nobody is signed in. */
function watchUser(me) {
  const rights = (who) => JSON.stringify(who && [who.id, who.role, who.roles]);
  async function check() {
    if (document.hidden) return;
    const now = await get("me").catch((error) => (error.status === 401 ? null : me));
    if (rights(now) === rights(me)) return;
    if (now && me && now.id !== me.id) {
      history.replaceState(null, "", location.pathname + location.search);
    }
    restart();
  }
  session.addEventListener("doubt", check);
  document.addEventListener("visibilitychange", check);
  addEventListener("focus", check);
  addEventListener("pageshow", (event) => event.persisted && check());
  setInterval(check, RECHECK_MS);
}

function refuse(error) {
  main.replaceChildren(
    error.status === 401
      ? empty("You are not signed in", "Sign in, or open the link that you were given.")
      : empty("This page could not load", "It will open as soon as it can."),
  );
  watchUser(null);
}

guardTaps();
takeToken();
addEventListener("hashchange", (event) => {
  if (!takeToken()) return;
  event.stopImmediatePropagation();
  restart();
});
get("me").then(start, refuse);
