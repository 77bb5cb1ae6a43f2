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
import { Stretch } from "./stretch.js";
import { Tiles } from "./tiles.js";

const FILES = { cog: "Download the COG", item: "STAC item" };

export async function showRaster(view) {
  const { line, body, asked } = view;
  const root = `rasters/${line.name}`;
  const { days } = await get(root, {}, view.signal);
  const unit = line.unit || "day";
  if (!days.length)
    return void fill(body, el("p.blank", `No day is stored yet. Run: strandline run ${line.name}`));
  if (asked.has("day") && !days.includes(asked.get("day"))) {
    const newest = el("a", { href: linkTo(line) }, `Show the newest, ${days.at(-1)}`);
    return void fill(
      body,
      el(".blank", el("p", `That ${unit} is gone: ${asked.get("day")}.`), newest),
    );
  }

  const shown = {
    days,
    named: (date) => (unit === "day" ? `on ${date}` : `in the ${unit} from ${date}`),
  };
  let day, otherDay;
  const exact = (signal) => get(`${root}/${shown.date}/statistics`, {}, signal);
  const stretch = new Stretch(view, exact, () => (paint(), pixel.draw()));
  const slider = daySlider(shown, unit, view, (date) => open(date));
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
  stretch.onclasses = pixel.draw;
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
    const other = shown.days.includes(date) && (await get(`${root}/${date}`, {}, signal));
    const form = ({ grid, bands }) => JSON.stringify([grid, bands.length]);
    const why = other ? form(other) !== form(found) && "is on another grid" : date && "is gone";
    view.say(compared, why ? `The ${unit} to compare, ${date}, ${why}.` : null);
    return other && !why ? [date, other] : [];
  }

  function drawComparison() {
    const options = [["", "Nothing"], ...shown.days.toReversed().map((date) => [date, date])];
    const choose = (date) => (view.remember({ compare: date || null }), open(shown.date));
    const choice = select("Compare with", options, shown.other ?? "", choose);
    fill(
      comparing,
      (shown.days.length > 1 || asked.has("compare")) && section("Compare with", choice),
    );
    fill(swipe, shown.other && [el("small", shown.date), range, el("small", shown.other)]);
    divide();
  }

  const open = latest(view, async (signal, date, isNews = !day) => {
    const found = await get(`${root}/${date}`, {}, signal);
    [shown.other, otherDay] = await compared(found, signal);
    if (day && found.grid.crs.text !== day.grid.crs.text) pixel.pick(null);
    if (day && JSON.stringify(found.grid) !== JSON.stringify(day.grid))
      (left.clear(), right.clear());
    [shown.date, day] = [date, found];
    view.remember({ day: date });
    mapView.use(day.grid, day.extent, 7);
    stretch.show(day);
    paint();
    drawComparison();
    granules.show(day.granules);
    if (isNews) pixel.read();
    else pixel.onDay();
    const links = day.files.map((kind) => [FILES[kind], `page/${root}/${date}/files/${kind}`]);
    fill(rest, openElsewhere(day.snippets, links), section("Grid", gridFacts(day.grid)));
  });
  slider.go(asked.get("day") ?? days.at(-1));

  return async () => {
    shown.days = (await get(root)).days;
    if (view.signal.aborted) return;
    if (!shown.days.includes(shown.date)) return dispatchEvent(new Event("hashchange"));
    slider.show(shown.date);
    await open(shown.date, true);
  };
}

function gridFacts({ crs, cell_width, width, height }) {
  return facts([
    ["CRS", crs.name],
    ["Pixel", `${rounded(cell_width * (crs.metres ?? 1), 6)}${crs.metres ? " m" : "°"}`],
    ["Size", `${whole(width)} × ${whole(height)} px`],
  ]);
}

function daySlider(shown, unit, view, open) {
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
    Object.assign(range, { max: last, value: index, ariaValueText: date });
    [before.ariaDisabled, after.ariaDisabled] = [index === 0, index === last];
    fill(text, unit === "day" ? date : `${label} from ${date}`);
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
