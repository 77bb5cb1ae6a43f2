// Colours for an attribute: a ramp for numbers, and one each for the commonest other values.

import { el, gradient, rounded, whole } from "./dom.js";

const KINDS = [
  "#4cc9d8",
  "#ffb454",
  "#c79bff",
  "#7ddc84",
  "#ff7f8e",
  "#6ea8ff",
  "#f2e86d",
  "#e6a5c8",
];
const NONE = "#8595a3";

/** `known` carries ends and colours from one view to the next, so that panning changes none. */
export function legend(values, isNumber, scales, known) {
  const given = values.filter((value) => value != null);
  return isNumber ? ofNumbers(given.map(Number), scales, known) : ofKinds(given, known);
}

export const PLAIN = { colourOf: () => KINDS[0], node: null };

function ofNumbers(numbers, scales, known) {
  if (!numbers.length && !known.ends) return { colourOf: () => NONE, node: null };
  const sorted = numbers.sort((a, b) => a - b);
  const trim = Math.floor(sorted.length / 50);
  let [low, high] = (known.ends ??= [sorted[trim], sorted.at(-1 - trim)]);
  const isSigned = low < 0 && high > 0;
  if (isSigned) [low, high] = [-Math.max(-low, high), Math.max(-low, high)];
  // The dark end of viridis would be lost on the map.
  const colours = isSigned ? scales["blue-red"].slice(5, -5) : scales.viridis.slice(10);
  const share = (value) =>
    high > low ? Math.min(1, Math.max(0, (value - low) / (high - low))) : 0.5;
  return {
    colourOf: (value) =>
      value == null ? NONE : colours[Math.round(share(value) * (colours.length - 1))],
    node: [
      el(".ramp", { style: { background: gradient(colours) } }),
      el(
        ".row.ends",
        [low, high].map((end) => el("small", `${rounded(end)}`)),
      ),
    ],
  };
}

function ofKinds(values, known) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  const colours = (known.colours ??= new Map());
  for (const [value] of [...counts].sort((a, b) => b[1] - a[1])) {
    if (!colours.has(value) && colours.size < KINDS.length) colours.set(value, KINDS[colours.size]);
  }
  const swatch = (text, background, count) =>
    count > 0 && el("span", el("i", { style: { background } }), text, el("small", whole(count)));
  const others = values.filter((value) => !colours.has(value)).length;
  return {
    colourOf: (value) => colours.get(value) ?? NONE,
    node: el(
      ".swatches",
      [...colours].map(([value, colour]) => swatch(String(value), colour, counts.get(value))),
      swatch("others", NONE, others),
    ),
  };
}
