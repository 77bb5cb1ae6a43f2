// The panel for the chosen pixel or feature. On a phone it lies over the foot of the screen.

import { el, fill, section } from "./dom.js";

export function pickedPanel(title, hint, onclose) {
  const node = el(".picked", {
    tabindex: 0,
    role: "group",
    "aria-label": `Chosen ${title.toLowerCase()}`,
  });
  const close = el("button.close", { "aria-label": "Close", onclick: onclose }, "×");
  const clear = () => fill(node, section(title, el("p.muted", hint)));
  clear();
  return {
    node,
    clear,
    show: (label, ...children) =>
      fill(node, section([title, el("small", { role: "status" }, label)], children), close),
  };
}
