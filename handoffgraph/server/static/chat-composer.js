// The box that a customer writes in. It always says what will become of the text.

import { iconButton } from "./chat-parts.js";
import { h, setText } from "./dom.js";

/**
 * What sending would do now. `question` is the pause that the text would answer. `refusal` is set
 * when it would not be sent, and says why.
 */
export function modeOf(chat) {
  const mine = chat.pauses.filter((pause) => pause.mine);
  const question = mine.find((pause) => pause.kind === "question")?.id;
  if (question) return { question, hint: "What you send answers the question above." };
  if (chat.busy) return { refusal: "Wait for the reply, or stop it." };
  if (mine.length) {
    // No words are taken for a yes: only the button says that.
    const refusal = "Choose Confirm or Decline first.";
    return { refusal, hint: refusal };
  }
  if (chat.pauses.length) {
    return { hint: "Messages are answered after this wait. They do not cancel the request." };
  }
  if (chat.view.status === "staff") return { hint: "You are writing to our team." };
  if (chat.view.status === "unfinished") return { hint: "A new message ends the unfinished reply." };
  if (chat.view.queued) return { hint: "A new message is read after the one that waits." };
  return {};
}

export function composer(send, stop) {
  const input = h("textarea", {
    rows: 1,
    dir: "auto",
    enterkeyhint: "send",
    readonly: true,
    "aria-label": "Message",
    "aria-describedby": "composer-hint",
    onkeydown,
    oninput: fit,
  });
  const sendButton = iconButton("send", "Send", submit, "round");
  const stopButton = iconButton("stop", "Stop", stop, "round.stop");
  const hint = h("p.composer-hint", { id: "composer-hint", "aria-live": "polite" });
  let mode = { refusal: "" };
  let held = false; // whether the customer has tried to send what cannot be sent yet

  function drawHint() {
    held &&= Boolean(mode.refusal);
    setText(hint, held ? `Not sent. ${mode.refusal}` : (mode.hint ?? ""));
    hint.classList.toggle("held", held);
  }

  /** Grows with its text, in browsers that cannot do that themselves. */
  function fit() {
    if (CSS.supports("field-sizing", "content")) return;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
  }

  function write(text) {
    input.value = text;
    fit();
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  }

  function submit() {
    const text = input.value.trim();
    if (!text || input.readOnly) return;
    held = true;
    drawHint();
    if (held) return;
    write("");
    input.focus();
    send(text, mode.question);
  }

  function update(chat) {
    mode = modeOf(chat);
    const canStop = chat.busy && !mode.question;
    if (!canStop && document.activeElement === stopButton) input.focus();
    input.readOnly = chat.state !== "open";
    input.placeholder = mode.question ? "Write your answer" : "Write a message";
    sendButton.hidden = canStop;
    stopButton.hidden = !canStop;
    stopButton.disabled = chat.acting === "cancel";
    drawHint();
  }

  stopButton.hidden = true;
  const box = h("div.composer", {}, input, sendButton, stopButton);
  return { node: h("div.column.writing", {}, hint, box), input, write, update };
}
