// An item of the inbox in words: what it is, and what became of it.

import { h } from "./dom.js";
import { clock, people } from "./format.js";

export const KINDS = {
  approval: "Approvals",
  question: "Questions",
  open_call: "Open calls",
  staff: "Chats for staff",
  unfinished: "Unfinished turns",
};

export function titleOf({ kind, name, error }) {
  if (error) return "Damaged thread";
  return {
    approval: `Run ${name}?`,
    question: "A question",
    open_call: `Did ${name} take effect?`,
    staff: name === "operator" ? "Chat with staff" : `Chat for ${name}`,
    unfinished: "Unfinished turn",
  }[kind];
}

/** Links to the cards of items, if there are any. */
export function itemLinks(items) {
  const link = (item) => h("a", { href: `#view=inbox&item=${item.id}` }, titleOf(item));
  return items.length && h("div.marks", {}, ...items.map(link));
}

/** Such as "1 of 2, approved by fay". Nothing for a request that needs one approval. */
export function progressOf({ approvals, approvedBy }, me) {
  if (approvals < 2) return "";
  const so = `${approvedBy.length} of ${approvals}`;
  return approvedBy.length ? `${so}, approved by ${people(approvedBy, me)}` : `${so} approvals`;
}

export function holderOf({ holder, answered }, me) {
  if (!holder) return "Nobody has picked it up";
  return `With ${people([holder], me)}${answered ? "" : ", and the customer waits for a reply"}`;
}

const DEEDS = {
  approved: "Approved",
  edited: "Approved with edits",
  rejected: "Rejected",
  answered: "Answered",
  cancelled: "Cancelled",
  continued: "Continued",
  taken_over: "Taken over",
  took_effect: "Settled as having taken effect",
  no_effect: "Settled as having had no effect",
  handed_back: "Handed back",
  expired: "Expired",
  withdrawn: "Withdrawn, since the agent no longer asks it,",
  late: "Closed by its own result",
  repeated: "Closed by a repeat that is done",
};

function outcomeOf({ end, text, arguments: given }, isOnly, isRunning) {
  const call = isOnly ? "The call" : `The call with ${given.replace(/\n\s*/g, " ")}`;
  const how = {
    done: "returned",
    refused: "was refused",
    declined: "was declined",
    failed: "failed, and may have taken effect",
    unknown: "has no known outcome",
    paused: "has paused",
    unfinished: isRunning ? "has not ended yet" : "was cut off, and its outcome is unknown",
    repeated: "was repeated, and is done",
  }[end];
  return text ? `${call} ${how}: ${text}` : `${call} ${how}.`;
}

/** The words and the tone for an item that has left the inbox, and that `expires` if it had to. */
export function closingOf(closing, expires, me) {
  if (!closing) return ["This is no longer in the inbox.", "quiet"];
  const { how, by, time, text, calls, stillWaits, running } = closing;
  const to = how === "handed_back" ? ` to ${text}` : "";
  const who = by.length ? ` by ${people(by, me)}` : "";
  const when = how === "expired" ? (expires ?? time) : time; // a timer may have fired late
  const lines = [
    `${DEEDS[how]}${to}${who} on ${clock(when)}.${text && !to ? ` ${text}` : ""}`,
    stillWaits && "The edited call waits in the inbox, as a new request.",
    ...calls.map((call) => outcomeOf(call, calls.length === 1, running)),
  ];
  const bad = ["refused", "declined", "failed", "unknown", !running && "unfinished"];
  const wentWrong = calls.some(({ end }) => bad.includes(end));
  const tone = by.includes(me.id) ? "good" : "warn";
  return [lines.filter(Boolean).join("\n"), wentWrong ? "bad" : tone];
}
