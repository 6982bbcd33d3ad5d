// One request, and the controls that answer it and no other.

import { get, request as send, sleep } from "./api.js";
import { button, h, setText } from "./dom.js";
import { clock, threadLink } from "./format.js";

const REPEAT =
  "An earlier call of this tool failed, or its outcome is unknown. It may have taken effect. " +
  "Check before you approve this one.";
const ENDED = "An earlier call has taken effect since. The agent is told, and this one will not run.";

/** What is known of the calls before a repeat. One that timed out may end at any moment. */
function warning(request) {
  if (!request.repeat) return "";
  const same = (late) => late.arguments === request.arguments;
  const lines = request.late.map((late) => {
    const call = same(late) ? "The same call" : `A call with ${late.arguments}`;
    const how = late.status === "ok" ? "returned" : "failed";
    return `${call} ${how} after its timeout: ${late.text}`;
  });
  const done = request.late.some((late) => late.status === "ok");
  return [done ? ENDED : REPEAT, ...lines].join("\n");
}

function facts(request) {
  const thread = h("a", { href: threadLink(request.thread) }, request.thread);
  const said = h("dd", {}, "…");
  get("thread", { thread: request.thread, turns: 1 }).then(
    ({ turns }) => setText(said, turns[0].message || "Nothing"),
    (error) => setText(said, error.message),
  );
  const fact = (label, value) => (value ? [h("dt", {}, label), h("dd", {}, value)] : []);
  return h(
    "dl.facts",
    {},
    ...fact("Thread", thread),
    ...fact("Asked by", [request.agent, clock(request.time)].filter(Boolean).join(" · ")),
    h("dt", {}, "Customer wrote"),
    said,
    ...fact("Customer sees", request.prompt),
  );
}

function checkEdit(text) {
  let value;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`The arguments are not valid JSON: ${error.message}`);
  }
  if (typeof value !== "object" || !value || Array.isArray(value)) {
    throw new Error("The arguments must be a JSON object.");
  }
}

/** How an approved call ended, if that is known soon. Its own check may yet refuse it. */
async function outcomeOf({ thread, id }) {
  for (const wait of [100, 400, 1000, 2000, 4000, 8000]) {
    await sleep(wait);
    const { turns } = await get("thread", { thread, turns: 5 }).catch(() => ({ turns: [] }));
    const found = turns.find((turn) => turn.outcomes[id]);
    if (found) return found.outcomes[id];
  }
}

export function requestCard(request, changed, next) {
  const isCall = request.arguments !== null;
  const title = h("h2", { tabindex: -1 }, isCall ? `Run ${request.tool}?` : "A question");
  const repeat = h("p.notice.warn", { "aria-live": "assertive" }, warning(request));
  const problem = h("p.notice.bad", { role: "alert" });
  const outcome = h("p.notice", { role: "status", tabindex: -1 });
  const controls = h("fieldset");
  const onward = h("div.actions", { hidden: true }, button("Next request", next));
  const edit = h("textarea.code", { rows: 6, spellcheck: "false" }, request.arguments);
  const words = h("input");
  let state = "waiting";

  function settle(text, tone) {
    state = "settled";
    setText(outcome, text);
    outcome.classList.add(tone);
    if (controls.contains(document.activeElement)) outcome.focus();
    controls.disabled = true;
    onward.hidden = false;
  }

  function tell(told, ended) {
    if (!ended)
      return setText(outcome, `${told} The thread's timeline will show how the call ends.`);
    const how = { ok: "The call returned:", refused: "But the call was refused:" }[ended.status];
    setText(outcome, `${told} ${how ?? `The call ended as "${ended.status}":`} ${ended.text}`);
    outcome.classList.toggle("bad", ended.status !== "ok");
  }

  async function answer(fields, told, edited) {
    if (state !== "waiting") return;
    state = "sending";
    setText(problem, "");
    try {
      let body = JSON.stringify({ thread: request.thread, id: request.id, ...fields });
      if (edited !== undefined) {
        checkEdit(edited);
        body = `${body.slice(0, -1)},"arguments":${edited}}`; // as typed: parsing rounds large numbers
      }
      await send("api/answer", { body });
      settle(told, "good");
      controls.querySelector(".actions").hidden = true;
      if (fields.decision === "approve") outcomeOf(request).then((ended) => tell(told, ended));
    } catch (error) {
      state = "waiting";
      setText(problem, error.message);
    }
    changed();
  }

  function form(label, field, ...buttons) {
    setText(problem, "");
    controls.replaceChildren(
      field ? h("label", {}, label, field) : "",
      h("div.actions", {}, ...buttons),
    );
    (field ?? title).focus();
  }

  const back = () => button("Back", choose);
  const editing = () =>
    form(
      "Edited arguments",
      edit,
      button(
        "Approve with edits",
        () => answer({ decision: "approve" }, "Approved with edits.", edit.value),
        "primary",
      ),
      back(),
    );
  const rejecting = () =>
    form(
      "Reason, which the agent is told",
      words,
      button(
        "Reject request",
        () => answer({ decision: "reject", reason: words.value }, "Rejected."),
        "danger",
      ),
      back(),
    );

  function choose() {
    // The second half of a double click on "Next request" can land here.
    const approve = (event) => event.detail < 2 && answer({ decision: "approve" }, "Approved.");
    form(
      "",
      null,
      button(request.repeat ? "Approve again" : "Approve", approve, "primary"),
      button("Edit", editing),
      button("Reject", rejecting),
    );
  }

  if (isCall) choose();
  else
    form(
      "Your answer",
      words,
      button("Answer", () => answer({ value: words.value }, "Answered."), "primary"),
    );

  return {
    node: h(
      "article.card.request",
      {},
      title,
      request.repeat && repeat,
      facts(request),
      h("h3", {}, isCall ? "Arguments" : "Question"),
      h("pre", {}, request.arguments ?? request.question),
      controls,
      problem,
      outcome,
      onward,
    ),
    update: (latest) => setText(repeat, warning(latest)),
    focus: () => title.focus(),
    settled: () => state === "settled",
    expire: () =>
      state === "waiting" && settle("This request was answered or cancelled elsewhere.", "warn"),
  };
}
