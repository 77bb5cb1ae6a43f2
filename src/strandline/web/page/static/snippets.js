// Links to a product's files, and code that opens it elsewhere.

import { el, fill, section } from "./dom.js";

let program;

export function openElsewhere(snippets, links) {
  const node = el(".snippets");
  function draw() {
    const chosen = snippets.find((each) => each.program === program) ?? snippets[0];
    const code = el("pre", { tabindex: 0, "data-name": "code" }, chosen.code);
    const copy = el("button.copy", { onclick }, "Copy");
    async function onclick() {
      getSelection().selectAllChildren(code);
      // There is no clipboard on plain HTTP away from loopback, and a browser may refuse it.
      const isCopied = await navigator.clipboard?.writeText(chosen.code).then(
        () => true,
        () => false,
      );
      fill(copy, isCopied ? "Copied" : "Press Ctrl-C");
    }
    const tab = (each) =>
      el(
        "button",
        { "aria-pressed": String(each === chosen), onclick: () => draw((program = each.program)) },
        each.program,
      );
    fill(
      node,
      el(".row", el(".tabs", snippets.map(tab)), copy),
      code,
      chosen.note && el("small", chosen.note),
    );
  }
  draw();
  const link = ([text, href]) => el("a", { href, target: "_blank" }, text);
  return section("Open in", node, links.length > 0 && el(".row.links", links.map(link)));
}
