// Colours for a column, from its summary over all the selected rows.

import { brief, el, gradient, swatch } from "./dom.js";

const KINDS = [
  "#4cc9d8",
  "#ffb454",
  "#c79bff",
  "#7ddc84",
  "#6ea8ff",
  "#f2e86d",
  "#e6a5c8",
  "#b9a27a",
];
const GRADES = ["#ff4d5e", "#ffb454", "#f2e86d", "#7ddc84", "#6ea8ff"];
const UNGRADED = KINDS.filter((colour) => !GRADES.includes(colour)).toReversed();
const [NONE, OTHERS, ALARM] = ["#8595a3", "#e8eef2", "#ff4d5e"];

/** Shapes are drawn in order of `rankOf`, so the highest lies on top. */
export const PLAIN = { colourOf: () => KINDS[0], rankOf: () => 0, node: null };

/** `known` carries colours from one selection to the next, so that a filter changes none. */
export function legend(summary, scales, display, known) {
  const nulls = summary.nulls > 0 && swatch(NONE, "no value", summary.nulls);
  if (!summary.values) return ofNumbers(summary, nulls, scales);
  return ofKinds(summary, nulls, display, known);
}

function ofNumbers({ range, count, nulls: lacking }, nulls, scales) {
  const [low, high] = range.map(Number);
  const isSigned = low < 0 && high > 0;
  // The dark end of viridis would be lost on the map.
  const colours = isSigned ? scales["blue-red"].slice(5, -5) : scales.viridis.slice(10);
  const reach = Math.max(-low, high);
  const share = (value) =>
    isSigned ? 0.5 + value / reach / 2 : high > low ? (value - low) / (high - low) : 0.5;
  const place = (value) =>
    Math.round(Math.min(1, Math.max(0, share(+value) || 0)) * (colours.length - 1));
  const used = colours.slice(place(low), place(high) + 1);
  return {
    colourOf: (value) => (value == null ? NONE : colours[place(value)]),
    rankOf: (value) => (value == null ? -Infinity : isSigned ? Math.abs(value) : +value),
    node: [
      count > lacking && [
        el(".ramp", { style: { background: gradient(used.length > 1 ? used : [used, used]) } }),
        el(
          ".row.ends",
          range.map((end) => el("small", brief(end))),
        ),
      ],
      el(".swatches", nulls),
    ],
  };
}

function ofKinds({ values, count, nulls: lacking }, nulls, { alarm, grades = [] }, known) {
  const counts = new Map(values);
  const gradeOf = (value) => (grades.includes(value) ? grades.indexOf(value) : grades.length);
  for (const value of known.keys())
    if (!counts.has(value) && known.size >= KINDS.length) known.delete(value);
  for (const value of counts.keys()) {
    const free = (grades.length ? UNGRADED : KINDS).find((e) => ![...known.values()].includes(e));
    if (grades.includes(value))
      known.set(value, GRADES[Math.round((gradeOf(value) / (grades.length - 1)) * 4) || 0]);
    if (!known.has(value)) known.set(value, value === alarm ? ALARM : (free ?? OTHERS));
  }
  const others = values.reduce((rest, [, each]) => rest - each, count - lacking);
  return {
    colourOf: (value) => (value == null ? NONE : counts.has(value) ? known.get(value) : OTHERS),
    // The rare lie over the common. No verdict lies over a clean one, and the worst over all.
    rankOf(value) {
      if (value == null) return alarm == null || grades.length ? -Infinity : 1;
      if (value === alarm || grades.includes(value)) return 2 + grades.length - gradeOf(value);
      return -(counts.get(value) ?? 0);
    },
    node: el(
      ".swatches",
      values
        .toSorted(([one], [other]) => gradeOf(one) - gradeOf(other))
        .map(([value, each]) => swatch(known.get(value), String(value), each)),
      others > 0 && swatch(OTHERS, "others", others),
      nulls,
    ),
  };
}
