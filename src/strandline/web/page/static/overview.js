// Sources flowing into products, their freshness, and a calendar of days.

import {
  ago,
  badge,
  bytes,
  counted,
  el,
  fill,
  linkTo,
  missing,
  moment,
  section,
  stepper,
  whole,
} from "./dom.js";
import { failuresOf, gapsOf } from "./health.js";

const DAY = 86400000;
const iso = (time) => new Date(time).toISOString().slice(0, 10);

export function showOverview(view) {
  const turned = new Map();
  let drawing;
  function draw() {
    drawing?.abort();
    drawing = new AbortController();
    const { project, body } = view;
    const { lines } = project;
    const signal = AbortSignal.any([view.signal, drawing.signal]);
    const calendars = lines
      .filter((line) => line.days.length)
      .map((line) => calendar(line, turned));
    fill(
      body,
      el(
        ".overview",
        el("header", el("h1", project.name ?? "Overview"), verdict(project)),
        project.trouble && el("p.trouble", project.trouble),
        lines.length
          ? [failures(lines), totals(lines), section("Sources and products", flow(lines, signal))]
          : el("p.blank", "Nothing here yet. Begin with strandline init, or strandline load."),
        calendars.length > 0 && section("Days", el(".calendars", calendars), key()),
      ),
    );
  }
  draw();
  return draw;
}

function verdict({ lines, is_edited }) {
  if (is_edited) return el("span.badge.stale", "Out of date");
  const count = (state) =>
    lines.filter((line) => line.state === state || (state === "stale" && line.is_late)).length;
  const words = {
    failed: "failed",
    unknown: "cannot be read",
    partial: "missing a source",
    stale: "stale",
    behind: "behind",
    empty: "with no data",
  };
  const found = Object.keys(words).filter(count);
  if (!found.length) return lines.length > 0 && el("span.badge.ok", "Nothing is late or failing");
  return found.map((state) => el(`span.badge.${state}`, `${count(state)} ${words[state]}`));
}

function totals(lines) {
  const sum = (measure) => lines.reduce((total, line) => total + (measure(line) || 0), 0);
  // A publication's age is that of its writing, and says nothing of the data.
  const dated = lines.filter((line) => line.role !== "publication" && line.age_seconds != null);
  const ages = dated.map((line) => line.age_seconds);
  const figures = [
    ["Products", whole(sum((line) => line.role === "product" || line.role === "table"))],
    ["Newest data", ages.length > 0 && ago(Math.min(...ages))],
    ["In the store", sum((line) => line.size) > 0 && bytes(sum((line) => line.size))],
    ["Gaps", sum((line) => line.days?.length) > 0 && whole(sum((line) => line.gaps?.length))],
  ];
  const figure = ([name, value]) => value && el(".card", el("small", name), el("strong", value));
  return el(".totals", figures.map(figure));
}

function failures(lines) {
  const any = lines.some((line) => line.failures.length);
  return any && section("Failures", el(".failures", lines.map(failuresOf)));
}

function flow(lines, signal) {
  // A product may have the name of its source.
  const read = (line) =>
    line.reads.flatMap((name) => lines.find((each) => each !== line && each.name === name) ?? []);
  const depthOf = (line) =>
    Math.max(line.role === "product" ? 1 : 0, ...read(line).map((each) => depthOf(each) + 1));
  const cards = new Map(lines.map((line) => [line, card(line)]));
  const depths = [...new Set(lines.map(depthOf))].sort();
  // Each card takes the first free row at or below that of what it reads, so few links cross.
  const rows = new Map();
  for (const [column, depth] of depths.entries()) {
    const wanted = (line) => Math.min(...read(line).map((each) => rows.get(each)), lines.length);
    const members = lines.filter((line) => depthOf(line) === depth);
    let next = 1;
    for (const line of members.sort((one, other) => wanted(one) - wanted(other))) {
      const row = read(line).length ? Math.max(next, wanted(line)) : next;
      rows.set(line, row);
      // Such a link passes behind other cards, and may seem to come from one of them.
      const isFar = read(line).some((each) => depthOf(each) < depths[column - 1]);
      cards.get(line).classList.toggle("far", isFar);
      Object.assign(cards.get(line).style, { gridColumn: column + 1, gridRow: row });
      next = row + Math.max(1, lines.filter((each) => read(each)[0] === line).length);
    }
  }
  const links = el("svg:svg", { "aria-hidden": "true" });
  const node = el(
    ".flow",
    links,
    [...rows.keys()].map((line) => cards.get(line)),
  );
  const link = (from, to) => {
    const [a, b] = [cards.get(from), cards.get(to)];
    const [x1, y1] = [a.offsetLeft + a.offsetWidth, a.offsetTop + a.offsetHeight / 2];
    const [x2, y2] = [b.offsetLeft, b.offsetTop + b.offsetHeight / 2];
    const d = `M${x1} ${y1}C${x1 + 30} ${y1} ${x2 - 34} ${y2} ${x2 - 2} ${y2}m-6 -4l6 4l-6 4`;
    return el(`svg:path.${from.state ?? "ok"}`, { d });
  };
  const draw = () =>
    fill(
      links,
      lines.map((to) => read(to).map((from) => link(from, to))),
    );
  const watcher = new ResizeObserver(draw);
  watcher.observe(node);
  signal.addEventListener("abort", () => watcher.disconnect());
  return node;
}

function card(line) {
  const dated = line.role === "publication" ? "Written" : "Newest";
  const amount = [
    line.count > 0 && counted(line.count, line.unit),
    line.size > 0 && bytes(line.size),
  ];
  return el(
    `${line.view ? "a" : ""}.card.${line.role}`,
    { href: line.view && linkTo(line) },
    el(".title", el("strong", line.name), badge(line)),
    el(
      "small",
      [line.role === "source" ? `${line.type} source` : line.type, ...amount]
        .filter(Boolean)
        .join(" · "),
    ),
    line.reads.length > 0 && el("small.reads", `From ${line.reads.join(", ")}`),
    line.newest && el("small", `${dated} ${line.newest.slice(0, 10)}, ${ago(line.age_seconds)}`),
    line.loaded && el("small", `Last loaded ${moment(line.loaded)}`),
    gapsOf(line),
    missing(line),
    line.failures?.length
      ? el("small.warn", `${counted(line.failures.length, "task")} failed`)
      : line.message && line.state !== "ok" && el("small.warn", line.message),
  );
}

/** A year of weeks, up to the newest month, with a choice of earlier years. */
function calendar(line, turned) {
  const [held, gaps] = [new Set(line.days), new Set(line.gaps)];
  const weeks = el(".weeks");
  const newest = new Date(line.days.at(-1));
  const end = new Date(Date.UTC(newest.getUTCFullYear(), newest.getUTCMonth() + 1, 0));
  const sunday = +end + ((7 - end.getUTCDay()) % 7) * DAY;
  const span = 53 * 7;
  let back = turned.get(line.name) ?? 0;
  const turn = (by, label, sign) =>
    stepper(`${label} days of ${line.name}`, sign, () => draw(turned.set(line.name, (back += by))));
  const [earlier, later] = [turn(1, "Earlier", "‹"), turn(-1, "Later", "›")];
  const period = el("small");

  function draw() {
    const start = sunday - ((back + 1) * span - 1) * DAY;
    // A year of days is too many stops for Tab. The product's own slider reaches each.
    const cells = Array.from({ length: span }, (_, index) => {
      const time = start + index * DAY;
      const day = iso(time);
      const isFirstWeek = index < span - 7 && new Date(time + 6 * DAY).getUTCDate() <= 7;
      const month = new Date(time + 6 * DAY).toLocaleString("en", {
        month: "short",
        timeZone: "UTC",
      });
      return [
        index % 7 === 0 && el("small", isFirstWeek && month),
        held.has(day)
          ? el("a.held", {
              href: linkTo(line, { day }),
              title: day,
              "aria-label": day,
              tabindex: -1,
            })
          : el(gaps.has(day) ? "i.gap" : "i", { title: gaps.has(day) ? `${day}: missing` : day }),
      ];
    });
    fill(weeks, cells);
    fill(period, `${iso(start)} to ${iso(start + (span - 1) * DAY)}`);
    later.ariaDisabled = back === 0;
    earlier.ariaDisabled = iso(start) <= line.days[0];
  }
  draw();
  const turns = earlier.ariaDisabled === "true" && !back ? null : [earlier, later];
  return el(
    ".card.calendar",
    el(".title", el("strong", line.name), period, turns),
    el(".scroll", { tabindex: 0, role: "group", "aria-label": `Days of ${line.name}` }, weeks),
  );
}

const key = () => el("p.key", el("i.held"), "Stored: click to open", el("i.gap"), "Missing");
