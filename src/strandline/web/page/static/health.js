// What `status` knows of a product or a source.

import { badge, counted, el, freshness, missing, moment } from "./dom.js";

const FIRST_FAILURES = 3;
const unfolded = new Set();

export function failuresOf({ name, failures }) {
  const card = ({ task, cause, time, retry }) =>
    el(
      ".card",
      el(".title", el("strong", `${name} ${task}`), el("small", `Failed ${moment(time)}`)),
      el("p", cause),
      el("small", "Once that is mended, run ", el("code", retry)),
    );
  const rest = failures.slice(FIRST_FAILURES);
  const ontoggle = ({ target }) => (target.open ? unfolded.add(name) : unfolded.delete(name));
  const summary = el("summary", `${counted(rest.length, "more failure")} of ${name}`);
  return [
    failures.slice(0, FIRST_FAILURES).map(card),
    rest.length > 0 &&
      el("details", { open: unfolded.has(name), ontoggle }, summary, rest.map(card)),
  ];
}

export function gapsOf({ gaps, unit }) {
  const noun = ["week", "month", "year", "period"].includes(unit) ? unit : "day";
  const which = `${gaps.length > 3 ? "the latest " : ""}${gaps.slice(-3).join(", ")}`;
  return gaps.length > 0 && el("small.warn", `${counted(gaps.length, noun)} missing: ${which}`);
}

export function heading(line) {
  const hasFailed = line.failures.length > 0;
  const loaded = line.loaded && `Last loaded ${moment(line.loaded)}`;
  const list = { tabindex: 0, role: "group", "aria-label": "Failures" };
  return [
    el(".title", el("h1", line.name), el("span.kind", line.type), badge(line)),
    line.description && el("p", line.description),
    missing(line),
    gapsOf(line),
    !hasFailed && line.state !== "ok" && line.message && el("small.warn", line.message),
    el("span.fresh", [loaded, freshness(line)].filter(Boolean).join(" · ")),
    hasFailed && el(".failures", list, failuresOf(line)),
  ];
}
