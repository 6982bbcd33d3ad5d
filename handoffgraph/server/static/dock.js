// The foot of a card or a thread, where its actions are. It grows upwards, so that nothing which
// polling brings can move a button.
//
// A form is `{ actions, fields?, note?() }`. An action is `{ label, style?, enabled?() }` with either
// `form`, which it opens, or `send()`, which gives the words that tell of its success.

import { UNREACHABLE } from "./api.js";
import { button, h, setText } from "./dom.js";
import { threadLink } from "./format.js";

/** Tells of an action that failed after its page was left. It stays until it is dismissed. */
function tellElsewhere(words, thread) {
  const tray = document.querySelector(".toasts") ?? document.body.appendChild(h("div.toasts"));
  const toast = h(
    "p.notice.bad",
    { role: "alert" },
    `${words} `,
    h("a", { href: threadLink(thread) }, thread),
    " ",
    button("Dismiss", () => toast.remove(), "link"),
  );
  tray.append(toast);
}

/** `changed` is awaited after each action, `thread()` is its thread's id, and `notices` go on top. */
export function actionDock(changed, thread, ...notices) {
  const note = h("p.notice.warn");
  const status = h("p.notice.quiet", { role: "status", tabindex: -1 });
  const problem = h("p.notice.bad", { role: "alert" });
  const fields = h("div.fields");
  const buttons = h("div.actions");
  const told = h("div.told", {}, ...notices, note, status, problem);
  const node = h("div.dock", { tabindex: -1, onkeydown: sendOnEnter }, told, fields, buttons);
  let home = { actions: [] };
  let form = home;
  let sending = null;
  let doubted = null; // the action whose response was lost, while it can be tried again
  const typedIn = new Set();
  fields.addEventListener("input", ({ target }) => typedIn.add(target));

  const isEnabled = (action) => !sending && (action.enabled?.() ?? true);

  /** Only a field that asks for it sends on Enter. No key approves or settles by accident. */
  function sendOnEnter(event) {
    const isEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (!isEnter || !event.target.matches("[enterkeyhint=send]")) return;
    event.preventDefault();
    if (isEnabled(form.actions[0])) take(form.actions[0]);
  }

  /** Once a lost action no longer applies, the page itself says what became of it. */
  function dropDoubt() {
    if (!doubted || sending || isEnabled(doubted)) return;
    setText(problem, "");
    setText(status, `${doubted.label}: no response came, but this page is up to date now.`);
    doubted = null;
  }

  function refresh() {
    dropDoubt();
    setText(note, form.note?.() ?? "");
    node.ariaBusy = Boolean(sending);
    for (const each of buttons.children) {
      const isDisabled = !isEnabled(each.action);
      if (isDisabled && each === document.activeElement) node.focus();
      each.disabled = isDisabled;
    }
  }

  function open(next) {
    const hadFocus = node.contains(document.activeElement);
    form = next;
    const back = { label: "Back", form: home };
    const actions = form === home ? form.actions : [...form.actions, back];
    fields.replaceChildren(...(form.fields ?? []));
    buttons.replaceChildren(
      ...actions.map((action) =>
        Object.assign(
          button(action.label, () => take(action), action.style),
          { action },
        ),
      ),
    );
    buttons.classList.toggle("many", actions.length > 4);
    form.opened?.();
    refresh();
    if (hadFocus) (fields.querySelector("textarea, input") ?? node).focus();
  }

  async function take(action) {
    setText(problem, "");
    setText(status, "");
    doubted = null;
    if (action.form) return open(action.form);
    sending = action;
    setText(status, "Sending…");
    refresh();
    let words = "";
    let failure = null;
    try {
      words = await action.send();
    } catch (error) {
      failure = `${action.label}: ${describe(error)}`;
      if (isLost(error)) doubted = action;
    }
    await changed(); // until then, the buttons would be those of the state before
    sending = null;
    setText(status, words ?? "");
    setText(problem, failure ?? "");
    if (failure && !node.checkVisibility()) tellElsewhere(failure, thread());
    if (failure || form === home) refresh();
    else open(home);
  }

  return {
    node,
    refresh,
    /** Whether it is worth keeping while another is shown: it holds a draft, or is sending. */
    isInUse: () => sending !== null || [...typedIn].some((field) => isDraft(field)),
    /** Sets the form to which every other goes back. */
    offer(first) {
      home = first;
      open(home);
    },
    /** Drops all that it shows and holds, as after an erasure. */
    clear() {
      setText(problem, "");
      typedIn.clear();
      doubted = null;
      if (form !== home) open(home);
    },
  };
}

const isDraft = (field) => field.matches("input, textarea") && field.value !== "";

/** Whether the server's own word never came. A proxy answers 502 or 504 for one that went away. */
const isLost = ({ isInvalid, status }) => !isInvalid && (!status || [502, 504].includes(status));

/** A lost response is no refusal: the action may have been stored, and each is safe to repeat. */
function describe(error) {
  if (isLost(error)) return `${UNREACHABLE} It may or may not have arrived. It is safe to try again.`;
  return error.status === 409 ? `not done. ${error.message}` : error.message;
}
