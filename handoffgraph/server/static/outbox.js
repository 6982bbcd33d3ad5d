// What a customer has sent and the chat does not show yet. Each letter keeps its id across a
// reload, so that sending it again can never make a second message.

import { newId } from "./api.js";

const PREFIX = `handoffgraph outbox ${location.pathname} `;

const prefixOf = (user) => `${PREFIX}${JSON.stringify(user)} `;

/** Removes from this tab what any other user left unsent. */
export function forgetOthers(user) {
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(PREFIX) && !key.startsWith(prefixOf(user))) sessionStorage.removeItem(key);
  }
}

/**
 * The letters of one thread, each `{id, text, question, state}`. `question` is the id of the pause
 * that it answers, if any. `state` is "sending", "stored" or "unsure".
 */
export class Outbox {
  #key;

  constructor(user, thread) {
    this.#key = prefixOf(user) + thread;
    const kept = JSON.parse(sessionStorage.getItem(this.#key)) ?? [];
    this.letters = kept.map((letter) => ({ ...letter, state: "unsure" }));
  }

  /** The letter for `text`. One who types a lost message again means that same message. */
  letterFor(text, question) {
    const isSame = (letter) => letter.text === text && letter.question === question;
    const lost = this.letters.find((letter) => letter.state === "unsure" && isSame(letter));
    if (lost) return lost;
    const letter = { id: newId(), text, question, state: "sending" };
    this.letters.push(letter);
    this.#save();
    return letter;
  }

  drop(isDone) {
    if (!this.letters.some(isDone)) return;
    this.letters = this.letters.filter((letter) => !isDone(letter));
    this.#save();
  }

  #save() {
    const kept = this.letters.map(({ id, text, question }) => ({ id, text, question }));
    try {
      if (kept.length) sessionStorage.setItem(this.#key, JSON.stringify(kept));
      else sessionStorage.removeItem(this.#key);
    } catch {
      // The storage is full. The letters still keep their ids until a reload.
    }
  }
}
