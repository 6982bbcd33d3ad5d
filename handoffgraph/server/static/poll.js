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

/** Shows what `load` gives, every `ms` while `wanted()`. Returns a function that does it now. */
export function poll(ms, wanted, load, show) {
  let timer;
  let latest = 0;
  async function now() {
    clearTimeout(timer);
    const mine = ++latest;
    try {
      if (wanted()) {
        const data = await load();
        if (mine === latest) show(data); // else a newer question has been asked since
      }
      report(now, null);
    } catch (error) {
      report(now, error);
    }
    if (mine === latest) timer = setTimeout(now, ms);
  }
  return now;
}
