// One chat as the customer knows it: what is stored, and what is arriving.

import { events, get, post, request, sleep, UNREACHABLE } from "./api.js";
import { report } from "./poll.js";

const PAGE = 50;
const ENDINGS = { failed: "Something went wrong. Please try again.", cancelled: "Stopped." };

export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(8)), (n) =>
    n.toString(16).padStart(2, "0"),
  ).join("");

export class Conversation {
  messages = [];
  earlier = null; // the cursor for the messages before these, if there are any
  pauses = [];
  activity = ""; // what the desk is doing, while a turn runs
  notice = "";
  unfinished = false; // whether a message still lacks its reply, and waits for nobody's answer
  #seq = 0;
  #listening = new AbortController();

  constructor(thread, changed) {
    Object.assign(this, { thread, changed });
  }

  /** Catches up and keeps listening, for a reply may come long after an approval. */
  async follow() {
    const { signal } = this.#listenAnew();
    while (!signal.aborted) {
      // A browser has few connections to one host, so a tab in the background gives up its own.
      if (document.hidden) {
        await sleep(500);
        continue;
      }
      try {
        await this.#load(signal);
        report(Conversation, null);
        if (!this.messages.length) return;
        const query = new URLSearchParams({ thread: this.thread, after: this.#seq });
        for await (const event of events(await request(`api/events?${query}`, { signal }))) {
          this.#take(event);
          if (event.type === "done") await this.#load(signal);
        }
      } catch (error) {
        if (!signal.aborted) report(Conversation, error);
      }
      await sleep(2000);
    }
  }

  close() {
    this.changed = () => {};
    this.#listening.abort();
  }

  /** Resolves to whether the server took the message. */
  async send(text) {
    const id = newId();
    this.messages.push({ id, role: "user", text });
    const begun = await this.#run([{ id, role: "user", content: text }]);
    return begun && this.messages.some((m) => m.id === id);
  }

  /** Continues a turn that failed or was cut off. A new message would close it instead. */
  proceed() {
    return this.#run([]);
  }

  async #run(messages) {
    const { signal } = this.#listenAnew();
    this.#set({ activity: "Working", notice: "" });
    const input = { threadId: this.thread, runId: newId(), messages, tools: [], context: [] };
    let response;
    try {
      response = await request("agent", {
        body: JSON.stringify({ ...input, state: {}, forwardedProps: {} }),
        signal,
      });
      for await (const event of events(response)) this.#takeLive(event);
      this.activity = "";
    } catch (error) {
      // Once it has begun, a turn outlives its connection, and following finds its reply.
      if (!response && messages.length) this.messages.pop();
      if (!response) this.#set({ activity: "", notice: error.message });
    }
    if (!signal.aborted) await this.#load(signal).catch(() => {}); // following reports a failure
    if (!signal.aborted) this.follow();
    return Boolean(response);
  }

  answer(id, answer) {
    this.#set({ activity: "Working", notice: "" });
    return this.#ask("answer", { id, ...answer });
  }

  cancel() {
    return this.#ask("cancel", {});
  }

  async #ask(route, body) {
    try {
      await post(route, { thread: this.thread, ...body });
      await this.#load(this.#listening.signal);
    } catch (error) {
      this.#set({ activity: "", notice: error.message });
    }
  }

  async loadEarlier() {
    const before = this.earlier;
    try {
      const { messages, earlier } = await this.#page({ before });
      if (before === this.earlier) this.#set({ messages: [...messages, ...this.messages], earlier });
    } catch (error) {
      this.#set({ notice: error.message });
    }
  }

  #page(query) {
    return get("chat", { thread: this.thread, limit: PAGE, ...query });
  }

  /** The latest page, after the older messages that are shown if it joins up with those. */
  #joined({ messages, earlier }) {
    const start = earlier ? this.messages.findIndex((m) => m.id === messages[0].id) : -1;
    if (start < 0) return { messages, earlier };
    return { messages: [...this.messages.slice(0, start), ...messages], earlier: this.earlier };
  }

  #listenAnew() {
    this.#listening.abort();
    return (this.#listening = new AbortController());
  }

  async #load(signal) {
    const { pauses, seq, ...turn } = await this.#page();
    if (signal.aborted || seq < this.#seq) return; // a later read has overtaken this one
    this.#seq = seq;
    if (this.notice === UNREACHABLE) this.notice = "";
    const unfinished = (turn.unfinished || turn.queued > 0) && !pauses.length;
    // A turn that has told of its failure may count as running for a moment longer.
    const busy = unfinished && turn.running && this.notice !== ENDINGS.failed;
    const activity = busy ? this.activity || "Working" : "";
    this.#set({ ...this.#joined(turn), pauses, unfinished, activity });
  }

  #set(changes) {
    Object.assign(this, changes).changed();
  }

  #message(id, agent) {
    if (!this.messages.some((m) => m.id === id))
      this.messages.push({ id, role: "assistant", agent, text: "" });
    return this.messages.find((m) => m.id === id);
  }

  /** An AG-UI event. */
  #takeLive(event) {
    if (event.type === "CUSTOM") this.#take(event.value);
    if (event.type === "RUN_ERROR") this.#set({ notice: event.message });
    if (event.outcome?.type === "cancelled") this.#set({ notice: ENDINGS.cancelled });
    if (event.type === "TEXT_MESSAGE_START") this.#message(event.messageId, event.name);
    if (event.type === "TEXT_MESSAGE_CONTENT")
      this.#take({ type: "text", message_id: event.messageId, text: event.delta });
  }

  /** One of handoffgraph's own events. */
  #take(event) {
    if (event.type === "progress") this.activity = event.text;
    if (event.type === "handoff") this.activity = `Passing you to ${event.to}`;
    if (event.type === "text_reset") this.#message(event.message_id).text = "";
    if (event.type === "done")
      Object.assign(this, { activity: "", unfinished: false, notice: ENDINGS[event.status] ?? "" });
    if (event.type === "text") {
      const message = this.#message(event.message_id, event.agent);
      message.text = event.seq ? event.text : message.text + event.text;
    }
    this.changed();
  }
}
