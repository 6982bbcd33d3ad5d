// The foot of a card or a thread, where its actions are. It grows upwards, so that nothing which
// polling brings can move a button.
//
// A form is `{ actions, fields?, note?() }`. An action is `{ label, style?, enabled?() }` with either
// `form`, which it opens, or `send()`, which gives the words that tell of its success.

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

  const isEnabled = (action) => !sending && (action.enabled?.() ?? true);

  /** Only a field that asks for it sends on Enter. No key approves or settles by accident. */
  function sendOnEnter(event) {
    const isEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
    if (!isEnter || !event.target.matches("[enterkeyhint=send]")) return;
    event.preventDefault();
    if (isEnabled(form.actions[0])) take(form.actions[0]);
  }

  function refresh() {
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
    isSending: () => sending !== null,
    /** Sets the form to which every other goes back. */
    offer(first) {
      home = first;
      open(home);
    },
    /** Drops all that it shows and holds, as after an erasure. */
    clear() {
      setText(problem, "");
      if (form !== home) open(home);
    },
  };
}

/** A lost response is no refusal: the action may have been stored, and each is safe to repeat. */
function describe(error) {
  if (error.isInvalid) return error.message;
  if (!error.status) return `${error.message} It may not have arrived. It is safe to try again.`;
  return error.status === 409 ? `not done. ${error.message}` : error.message;
}
