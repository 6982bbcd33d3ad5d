// Drawing what polling brings, without moving what someone is about to press.

import { keyed } from "./dom.js";

const CONTROLS = "button, a[href], summary, select, input, textarea";
const TOUCH_MS = 4000; // a finger that has just left a list is likely to come back

/**
 * Returns `show(items, afresh)` for a list. While the pointer or the keyboard is in the list, its
 * rows keep their places: one that has gone stays, and its `update` is given `gone`, and new ones
 * come last. `afresh` is for a change that the user asked for.
 */
export function steadyList(list, create) {
  let latest = [];
  let isPointedAt = false;
  let touched = -Infinity;

  const isInUse = () =>
    isPointedAt || performance.now() - touched < TOUCH_MS || list.querySelector(":focus-visible");

  function inPlace() {
    const fresh = new Map(latest.map((item) => [item.id, item]));
    const kept = [...list.children].map(({ key }) => fresh.get(key) ?? { id: key, gone: true });
    for (const { id } of kept) fresh.delete(id);
    return [...kept, ...fresh.values()];
  }

  function show(items, afresh = false) {
    latest = items;
    keyed(list, !afresh && isInUse() ? inPlace() : items, (item) => item.id, create);
  }

  function point(event) {
    if (event.pointerType === "touch") touched = performance.now();
    else isPointedAt = event.type !== "pointerleave";
  }
  for (const type of ["pointermove", "pointerleave"]) list.addEventListener(type, point);
  return show;
}

/**
 * Returns `redraw(draw)` for a box that scrolls. The control under the pointer, or else the one
 * that has the focus, is where it was once `draw` has run. If scrolling cannot see to that, blank
 * room does, until the pointer leaves.
 */
export function steadyBox(box) {
  const content = box.firstElementChild;
  const room = { marginTop: 0, paddingBottom: 0 };
  let pointer = null;

  function setRoom(side, pixels) {
    room[side] = pixels;
    content.style[side] = pixels ? `${pixels}px` : "";
  }

  box.addEventListener("pointermove", (event) => (pointer = event));
  box.addEventListener("pointerleave", () => {
    pointer = null;
    for (const side of Object.keys(room)) setRoom(side, 0);
  });

  function anchor() {
    const under = pointer && document.elementFromPoint(pointer.clientX, pointer.clientY);
    const control = under?.closest(CONTROLS) ?? box.querySelector(":focus-visible");
    return control?.matches(CONTROLS) && box.contains(control) ? control : null;
  }

  return function redraw(draw) {
    const control = anchor();
    const top = control?.getBoundingClientRect().top;
    draw();
    if (!control?.checkVisibility()) return;
    const moved = () => control.getBoundingClientRect().top - top;
    if (Math.abs(moved()) < 1) return;
    box.scrollTop += moved();
    if (!pointer) return;
    if (moved() <= -1) setRoom("marginTop", room.marginTop - moved());
    if (moved() >= 1) {
      const spare = Math.max(box.clientHeight - content.offsetHeight, 0);
      setRoom("paddingBottom", room.paddingBottom + spare + moved());
      box.scrollTop += moved();
    }
  };
}

/** Returns `redraw(draw)` for a log, which follows its end unless the reader has scrolled up. */
export function followingBox(box) {
  let follows = true;
  let placed = 0; // where it was last put, since that fires a scroll event too
  function follow() {
    if (!follows) return;
    box.scrollTop = box.scrollHeight;
    placed = box.scrollTop;
  }
  box.addEventListener("scroll", () => {
    if (box.scrollTop === placed || !box.clientHeight) return;
    follows = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    placed = null;
  });
  new ResizeObserver(follow).observe(box);
  return function redraw(draw) {
    draw();
    if (!box.querySelector("a:hover")) follow();
  };
}
