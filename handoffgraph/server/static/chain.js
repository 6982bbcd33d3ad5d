// What is known of a thread's chain. It says what was checked and when, and never more.

import { badge, h } from "./dom.js";
import { ago, exactly, number, secondsSince } from "./format.js";

const FRESH_SECONDS = 60;

/** `whole` is the last check, if there was one, and `entries` is how many the thread has now. */
export function chainFacts(whole, entries) {
  if (!whole) return [badge("Not verified"), h("p.muted", {}, `${number(entries)} entries`)];
  const { error, unchecked, head, time } = whole.chain;
  const when = h("p.muted", {}, `Checked ${exactly(time)}`);
  if (unchecked) return [badge("Cannot be checked with this key", "warn"), h("p", {}, unchecked)];
  if (error) return [badge("Chain does not verify", "bad"), h("p", {}, error), when];
  const checked = `Entries 1 to ${number(whole.entries)} held on ${exactly(time)}, with the head`;
  return [verdict(whole, entries), h("p.muted", {}, checked), h("code", {}, head)];
}

function verdict({ entries: checked, chain: { time } }, entries) {
  if (checked < entries) return badge("Later entries are not verified", "warn");
  return badge(`Verified ${ago(time)}`, secondsSince(time) < FRESH_SECONDS ? "good" : "quiet");
}
