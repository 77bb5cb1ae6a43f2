// A mosaic or a cube: a day on the map, or two side by side.

import {
  el,
  facts,
  fill,
  get,
  latest,
  linkTo,
  rounded,
  section,
  select,
  stepper,
  whole,
} from "./dom.js";
import { granuleList } from "./granules.js";
import { MapView } from "./map.js";
import { pixelPanel } from "./pixel.js";
import { openElsewhere } from "./snippets.js";
import { bandsOf, Stretch } from "./stretch.js";
import { Tiles } from "./tiles.js";

const FILES = { cog: "Download the COG", item: "STAC item" };

export async function showRaster(view) {
  const { line, body, asked } = view;
  const root = `rasters/${line.name}`;
  /** The days, their periods' `ends` and `unit`, and the `date` and any `other` in view. */
  const shown = await get(root, {}, view.signal);
  const { days, unit } = shown;
  if (!days.length)
    return void fill(body, el("p.blank", `No day is stored yet. Run: strandline run ${line.name}`));
  shown.label = (date) => {
    const end = shown.ends[shown.days.indexOf(date)];
    return unit === "day" ? date : end ? `${date} to ${end}` : "all dates";
  };
  shown.named = (date) => `${unit === "day" ? "on" : "over"} ${shown.label(date)}`;
  /** The stored day, or period, that holds a date. */
  const holding = (date) =>
    shown.days.find((first, index) => first <= date && date <= (shown.ends[index] ?? date));
  const first = asked.has("day") ? holding(asked.get("day")) : days.at(-1);
  if (!first) {
    const newest = el("a", { href: linkTo(line) }, `Show the newest, ${shown.label(days.at(-1))}`);
    return void fill(
      body,
      el(".blank", el("p", `That ${unit} is gone: ${asked.get("day")}.`), newest),
    );
  }

  let day, otherDay;
  const exact = (date, signal) => get(`${root}/${date}/statistics`, {}, signal);
  const stretch = new Stretch(view, exact, () => (paint(), pixel.draw()));
  const slider = daySlider(shown, view, (date) => open(date));
  const [node, swipe, aside, comparing, rest] = [
    el(".map"),
    el(".days"),
    el("aside"),
    el(""),
    el(""),
  ];
  fill(body, el(".work", el(".stage", node, swipe, slider.node), aside));
  const mapView = new MapView(view, node, () => [`${root}/${shown.date}/backdrop`]);
  const { map } = mapView;
  const [left, right] = [new Tiles(view, map, "day", 200), new Tiles(view, map, "other", 201)];
  const pixel = pixelPanel(view, root, mapView, stretch, shown, slider.go);
  const granules = granuleList(view, map);
  const divider = node.appendChild(el(".divider", { hidden: true }));
  fill(aside, stretch.node, pixel.node, comparing, granules.node, rest);

  function paint() {
    left.paint(`${root}/${shown.date}`, day, stretch.query());
    if (shown.other) right.paint(`${root}/${shown.other}`, otherDay, stretch.query());
    else right.clear();
  }

  function divide() {
    const share = shown.other ? range.value / 100 : 1;
    left.clip(0, share);
    right.clip(share, 1);
    divider.hidden = !shown.other;
    divider.style.left = `${100 * share}%`;
  }
  const onchange = () => view.remember({ divide: range.value });
  const range = el("input", {
    type: "range",
    value: asked.get("divide"),
    "aria-label": "Divide",
    oninput: divide,
    onchange,
  });
  map.on("move moveend resize", divide);

  /** The day to set beside this one, if the address names one that can be. */
  async function compared(found, signal) {
    const date = asked.get("compare");
    const pixels = ({ grid }) => String([grid.crs.text, grid.cell_width, grid.cell_height]);
    let other, why;
    try {
      other = date && holding(date) && (await get(`${root}/${holding(date)}`, {}, signal));
      if (!other) why = date && "is gone.";
      else if (pixels(other) !== pixels(found)) why = "has another CRS or pixel size.";
      else if (bandsOf(other) !== bandsOf(found)) why = "has other bands or units.";
    } catch (error) {
      if (signal.aborted || error.isCutOff) throw error;
      why = `cannot be read. ${error.message}`;
    }
    view.say(compared, why ? `The ${unit} to compare, ${date}, ${why}` : null);
    return other && !why ? [other.date, other] : [];
  }

  function drawComparison() {
    const options = shown.days.toReversed().map((date) => [date, shown.label(date)]);
    const choose = (date) => (view.remember({ compare: date || null }), open(shown.date));
    const choice = select("Compare with", [["", "Nothing"], ...options], shown.other ?? "", choose);
    fill(
      comparing,
      (shown.days.length > 1 || asked.has("compare")) && section("Compare with", choice),
    );
    fill(swipe, shown.other && [el("small", shown.date), range, el("small", shown.other)]);
    divide();
  }

  const open = latest(view, async (signal, date, isNews = !day) => {
    view.remember({ day: date });
    let found;
    try {
      found = await get(`${root}/${date}`, {}, signal);
      [shown.other, otherDay] = await compared(found, signal);
    } catch (error) {
      // The day before must not stay under this one's date.
      if (!signal.aborted) {
        (left.clear(), right.clear(), granules.show([]), fill(swipe));
        aside.hidden = divider.hidden = true;
      }
      throw error;
    }
    aside.hidden = false;
    isNews ||= bandsOf(found) !== bandsOf(day);
    if (day && found.grid.crs.text !== day.grid.crs.text) pixel.pick(null);
    if (day && JSON.stringify(found.grid) !== JSON.stringify(day.grid))
      (left.clear(), right.clear());
    [shown.date, day] = [date, found];
    mapView.use(day.grid, day.focus, 7);
    stretch.show(day, otherDay);
    paint();
    drawComparison();
    granules.show(day.granules);
    if (isNews) pixel.read();
    else pixel.onDay();
    const links = day.files.map((kind) => [FILES[kind], `page/${root}/${date}/files/${kind}`]);
    fill(rest, openElsewhere(day.snippets, links), section("Grid", gridFacts(day.grid)));
  });
  slider.go(first);

  return async () => {
    Object.assign(shown, await get(root));
    const date = asked.get("day");
    if (view.signal.aborted) return;
    if (!shown.days.includes(date)) return dispatchEvent(new Event("hashchange"));
    slider.show(date);
    await open(date, true);
  };
}

function gridFacts({ crs, cell_width, width, height }) {
  return facts([
    ["CRS", crs.name],
    ["Pixel", `${rounded(cell_width * (crs.metres ?? 1), 6)}${crs.metres ? " m" : "°"}`],
    ["Size", `${whole(width)} × ${whole(height)} px`],
  ]);
}

function daySlider(shown, view, open) {
  const { unit } = shown;
  const step = (by) => () => go(shown.days[+range.value + by]);
  const label = unit[0].toUpperCase() + unit.slice(1);
  const range = el("input", { type: "range", min: 0, "aria-label": label, oninput: step(0) });
  const [before, after] = [
    stepper(`Previous ${unit}`, "‹", step(-1)),
    stepper(`Next ${unit}`, "›", step(1)),
  ];
  const [text, place] = [el("output"), el("small")];
  let waiting;
  function show(date) {
    const [index, last] = [shown.days.indexOf(date), shown.days.length - 1];
    Object.assign(range, { max: last, value: index, ariaValueText: shown.label(date) });
    [before.ariaDisabled, after.ariaDisabled] = [index === 0, index === last];
    fill(text, shown.label(date));
    fill(place, `${index + 1} of ${whole(last + 1)}`);
  }
  function go(date) {
    show(date);
    // A drag passes over many days, which the server need not open.
    clearTimeout(waiting);
    waiting = setTimeout(() => view.signal.aborted || open(date), 40);
  }
  return { go, show, node: el(".days", before, text, after, range, place) };
}
