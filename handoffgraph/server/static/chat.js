// The chat, which shows only what a customer may see.

import { Conversation, newId } from "./conversation.js";
import { button, empty, h, keyed, setText } from "./dom.js";
import { threadLink } from "./format.js";

function bubble(message) {
  const [author, text] = [h("span.author"), h("p", { dir: "auto" })];
  const node = h(message.role === "user" ? "div.message.mine" : "div.message", {}, author, text);
  node.update = (now) => {
    setText(author, now.role === "user" ? "You" : (now.agent ?? ""));
    setText(text, now.text);
  };
  return node;
}

function pauseCard(pause, answer) {
  const card = h("div.pause", {}, h("p", {}, pause.prompt));
  if (pause.approver === "operator") {
    card.append(
      h("p.muted", {}, "You can leave this page. The reply will be here when you return."),
    );
  } else if (pause.kind === "question") {
    const input = h("input", { "aria-label": "Your answer", required: true });
    const onsubmit = (event) => {
      event.preventDefault();
      answer({ value: input.value });
    };
    card.append(h("form.actions", { onsubmit }, input, h("button.primary", {}, "Answer")));
  } else {
    const confirm = button("Confirm", () => answer({ decision: "approve" }), "primary");
    card.append(
      h(
        "div.actions",
        {},
        confirm,
        button("Decline", () => answer({ decision: "reject" })),
      ),
    );
  }
  return card;
}

export function chatView(me) {
  const memory = `handoffgraph chat ${location.pathname} ${me.id}`;
  const welcome = empty("How can we help?", "Write a message to begin.");
  const [log, pauses] = [h("div.log", { role: "log" }), h("div.log", { "aria-live": "polite" })];
  const [activity, notice] = [
    h("p.activity", { role: "status" }),
    h("p.notice.bad", { role: "alert" }),
  ];
  const proceed = button("Continue", () => {
    input.focus();
    chat.proceed();
  });
  const unfinished = h(
    "div.unfinished",
    { hidden: true },
    h("p", {}, "The last message has no reply yet."),
    h("div.actions", {}, proceed),
  );
  const earlier = button("Load earlier messages", loadEarlier, "link");
  const scroller = h(
    "div.scroller",
    {},
    h("div.column", {}, welcome, earlier, log, pauses, activity, notice, unfinished),
  );
  const input = h("textarea", {
    rows: 1,
    "aria-label": "Message",
    placeholder: "Write a message",
    onkeydown,
  });
  const send = button("Send", submit, "primary");
  const stop = button("Stop", () => {
    input.focus();
    chat.cancel();
  });
  const timeline = h("a", { hidden: true }, "Open the timeline");
  const restart = button("New chat", () => open(`chat-${newId()}`), "link");
  const footer = h(
    "div.column",
    {},
    h("div.composer", {}, input, send, stop),
    h("div.under", {}, restart, timeline),
  );
  let chat;

  function open(thread) {
    localStorage.setItem(memory, thread);
    chat?.close();
    chat = new Conversation(thread, draw);
    timeline.href = threadLink(thread);
    draw();
    chat.follow();
    input.focus();
  }

  function draw() {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    welcome.hidden = chat.messages.length > 0;
    earlier.hidden = !chat.earlier;
    timeline.hidden = me.role !== "operator" || !chat.messages.length;
    keyed(
      log,
      chat.messages.filter((m) => m.text),
      (m) => m.id,
      bubble,
    );
    keyed(
      pauses,
      chat.pauses,
      (p) => p.id,
      (p) => pauseCard(p, (given) => answer(p, given)),
    );
    setText(activity, chat.activity);
    setText(notice, chat.notice);
    unfinished.hidden = !chat.unfinished || Boolean(chat.activity);
    send.disabled = Boolean(chat.activity);
    stop.hidden = !chat.activity && !chat.pauses.length;
    setText(stop, chat.activity ? "Stop" : "Cancel request");
    if (atEnd) scroller.scrollTop = scroller.scrollHeight;
  }

  /** Keeps the message that was first where it is on the screen. */
  async function loadEarlier() {
    const first = log.firstElementChild;
    const top = () => first?.getBoundingClientRect().top ?? 0;
    const was = top();
    await chat.loadEarlier();
    scroller.scrollTop += top() - was;
    if (earlier.hidden) input.focus();
  }

  function answer(pause, given) {
    input.focus();
    chat.answer(pause.id, given);
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  }

  async function submit() {
    const text = input.value.trim();
    if (!text || chat.activity) return;
    input.value = "";
    input.focus();
    scroller.scrollTop = scroller.scrollHeight;
    if (!(await chat.send(text))) input.value = `${text}\n${input.value}`.trim();
  }

  function enter() {
    if (!chat) open(localStorage.getItem(memory) ?? `chat-${newId()}`);
    scroller.scrollTop = scroller.scrollHeight;
  }

  return { node: h("section.chat", { "aria-label": "Chat" }, scroller, footer), enter };
}
