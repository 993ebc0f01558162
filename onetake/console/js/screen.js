// The page is a function of what we know. Whoever changes that calls `redraw`.

import { render } from "./dom.js";

let draw = () => null;
let scheduled = null;

export function show(drawing) {
  draw = drawing;
  return redraw();
}

/** Resolves once the page shows the change. */
export function redraw() {
  scheduled ??= Promise.resolve().then(() => {
    scheduled = null;
    render(document.getElementById("app"), [draw()]);
  });
  return scheduled;
}

export async function focusOn(selector) {
  await redraw();
  document.querySelector(selector)?.focus();
}
