// Keeping a view current, and saying so when it is not.

import { setText } from "./dom.js";

const troubles = new Map();

/** Shows `error` above the page, until the same `source` reports none. */
export function report(source, error) {
  const next =
    error?.status === 401 ? "Sign in again, or open the server's new link." : "Trying again…";
  if (error) troubles.set(source, `${error.message} ${next}`);
  else troubles.delete(source);
  setText(document.getElementById("trouble"), [...troubles.values()][0] ?? "");
}

const SLOW = new Error("The server is slow to answer, so this page may be out of date.");
const SLOW_MS = 8000;
const LOST_MS = 20000; // after which a question is asked anew. It doubles until one is answered

/**
 * Shows what `load(signal)` gives, every `ms` while `wanted()`. Returns a function that does it
 * now. A response that never comes holds nothing up for long.
 */
export function poll(ms, wanted, load, show) {
  let timer;
  let latest = 0;
  let patience = LOST_MS;

  async function ask(isLatest) {
    const question = new AbortController();
    const slow = setTimeout(() => isLatest() && report(now, SLOW), SLOW_MS);
    const lost = setTimeout(() => question.abort(), patience);
    try {
      const data = await load(question.signal);
      patience = LOST_MS;
      if (isLatest()) show(data);
    } finally {
      clearTimeout(slow);
      clearTimeout(lost);
      if (question.signal.aborted && isLatest()) patience *= 2;
    }
  }

  async function now() {
    clearTimeout(timer);
    const mine = ++latest;
    const isLatest = () => mine === latest;
    let failure = null;
    if (wanted()) await ask(isLatest).catch((error) => (failure = error));
    if (!isLatest()) return;
    report(now, failure);
    timer = setTimeout(now, ms);
  }
  return now;
}
