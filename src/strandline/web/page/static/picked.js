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
  function show(label, ...children) {
    const isOpening = !close.isConnected;
    fill(node, section([title, el("small", { role: "status" }, label)], children), close);
    // The map fits above the panel once the heading has scrolled away.
    const top = document.querySelector(".map")?.getBoundingClientRect().top;
    if (isOpening && top > 0 && getComputedStyle(node).position === "fixed") scrollBy(0, top);
  }
  return { node, clear, show };
}
