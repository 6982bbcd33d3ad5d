// The second half of a double tap must not land on whatever replaced the first control. So after
// each tap its place is watched: the pointer's spot, or for a key the focus. A control that comes
// there, or changes its words there, takes no tap until it has stood for SETTLE_MS. Moving the
// pointer away, scrolling, or pressing any other key shows intent, and ends the watch at once.

const CONTROLS = "button, a[href], summary, input, textarea, select, [role=button]";
const SETTLE_MS = 500;
const WATCH_MS = 10000;
const SLIP = 20; // pixels by which the two taps of a finger may differ
const AROUND = [-SLIP, 0, SLIP].flatMap((x) => [-SLIP, 0, SLIP].map((y) => [x, y]));
const EVERY_CHANGE = { subtree: true, childList: true, attributes: true, characterData: true };

let watch = null;
let pressRefused = false; // whether the press that is under way began on a control that was held

const controlOf = (node) => node?.closest?.(CONTROLS) ?? null;

class Watch {
  #held = new Map(); // the controls that have just come, and until when each is held
  #marked = new Set();
  #changes = new MutationObserver(() => this.lookSoon());
  #isDue = false;
  #until = performance.now() + WATCH_MS;

  /** `spot` is where the pointer tapped, or null for a key. */
  constructor(tapped, spot) {
    this.tapped = tapped;
    this.spot = spot;
    this.words = tapped.textContent;
    this.seen = this.#look();
    this.#changes.observe(document.body, EVERY_CHANGE);
    this.lookSoon();
  }

  /** Looks at the next frame, and at each while a control is held. A still page costs nothing. */
  lookSoon() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      if (watch !== this) return;
      this.#update();
      if (this.#held.size) this.lookSoon();
    });
  }

  #look() {
    const { spot } = this;
    const nodes = spot
      ? AROUND.map(([x, y]) => document.elementFromPoint(spot.x + x, spot.y + y))
      : [document.activeElement];
    return nodes.map(controlOf).map((control) => ({ control, words: control?.textContent }));
  }

  #update() {
    const now = performance.now();
    if (now > this.#until) return endWatch();
    const before = this.seen;
    this.seen = this.#look();
    this.seen.forEach(({ control, words }, index) => {
      const stood = control === before[index].control && words === before[index].words;
      const isSameAction = control === this.tapped && words === this.words;
      if (control && !stood && !isSameAction) this.#hold(control);
    });
    for (const [control, until] of this.#held) if (now >= until) this.#release(control);
  }

  #hold(control) {
    this.#held.set(control, performance.now() + SETTLE_MS);
    // A screen reader would call the control that has just got the focus unavailable.
    if (!this.spot || control.ariaDisabled) return;
    control.ariaDisabled = "true";
    this.#marked.add(control);
  }

  #release(control) {
    this.#held.delete(control);
    if (this.#marked.delete(control)) control.ariaDisabled = null;
  }

  /** Whether `control` is held. A refused tap holds it anew, so that a third is refused too. */
  refuses(control) {
    this.#update();
    if (!this.#held.has(control)) return false;
    this.#hold(control);
    this.lookSoon();
    return true;
  }

  end() {
    this.#changes.disconnect();
    for (const control of this.#held.keys()) this.#release(control);
  }
}

function endWatch() {
  watch?.end();
  watch = null;
}

function beginWatch(tapped, spot) {
  endWatch();
  if (tapped) watch = new Watch(tapped, spot);
}

/** A pointer's tap after a key, or a key after a pointer's tap, is never a second tap. */
function isHeld(control, byPointer) {
  return watch !== null && Boolean(watch.spot) === Boolean(byPointer) && watch.refuses(control);
}

function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function onPointerMove({ clientX, clientY }) {
  const spot = watch?.spot;
  if (spot && Math.hypot(clientX - spot.x, clientY - spot.y) > 2 * SLIP) endWatch();
}

function onPointerDown(event) {
  onPointerMove(event);
  pressRefused = isHeld(controlOf(event.target), true);
}

function onClick(event) {
  const control = controlOf(event.target);
  // A click that a key or a screen reader made has no spot.
  const spot = event.detail ? { x: event.clientX, y: event.clientY } : null;
  if ((spot && pressRefused) || isHeld(control, spot)) return swallow(event);
  if (control) beginWatch(control, spot);
}

function onKeyDown(event) {
  const control = controlOf(event.target);
  const takesText = control?.matches("textarea, input:not([type=checkbox], [type=radio])");
  const activates = event.key === "Enter" || (event.key === " " && control && !takesText);
  if (!activates || (takesText && event.shiftKey)) return endWatch();
  const isKeptDown = event.repeat && control;
  if (isKeptDown || isHeld(control, false)) return swallow(event);
  beginWatch(control, null);
}

/** Guards every control of the page against a second tap. Call it once. */
export function guardTaps() {
  const listen = (type, listener, passive = true) =>
    addEventListener(type, listener, { capture: true, passive });
  listen("pointermove", onPointerMove);
  listen("pointerdown", onPointerDown);
  listen("click", onClick, false);
  listen("keydown", onKeyDown, false);
  for (const type of ["wheel", "pointercancel", "input"]) listen(type, endWatch);
  for (const type of ["scroll", "resize", "focusin"]) listen(type, () => watch?.lookSoon());
}
