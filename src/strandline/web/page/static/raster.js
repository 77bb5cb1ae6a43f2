// A mosaic or a cube: its days on a map, their granules, and a pixel through time.

import { chart } from "./chart.js";
import {
  address,
  counted,
  el,
  facts,
  fill,
  get,
  latest,
  linkTo,
  rounded,
  section,
  whole,
} from "./dom.js";
import { boundsOf, latLngs, MapView } from "./map.js";
import { openElsewhere } from "./snippets.js";
import { Stretch } from "./stretch.js";

const FOOTPRINT = { color: "#ffc35c", weight: 1.3, fillOpacity: 0, interactive: false };
const FILES = { cog: "Download the COG", item: "STAC item" };
const MOST_LISTED = 200;

export async function showRaster(view) {
  const { line, body } = view;
  const root = `rasters/${line.name}`;
  const { days } = await get(root, {}, view.signal);
  if (!days.length)
    return fill(body, el("p.blank", `No day is stored yet. Run: strandline run ${line.name}`));

  let date, day, tiles, picked, showPicked;
  let hasFootprints = true;
  const footprints = L.layerGroup();
  const stretch = new Stretch(view.project.scales, paint);
  const hint = () => section("Pixel", el("p.muted", "Click the map for a value through time."));
  const [pixel, granules, rest] = [el(".picked", hint()), el(""), el("")];
  const slider = daySlider(days, view, (chosen) => open(chosen));
  const node = el(".map");
  fill(
    body,
    el(".work", el(".stage", node, slider.node), el("aside", stretch.node, pixel, granules, rest)),
  );
  const mapView = new MapView(view, node, () => [`${root}/${date}/backdrop`]);
  const { map } = mapView;

  function paint() {
    const { grid, deepest, version, extent } = day;
    const path = `page/${root}/${date}/tiles`;
    const query = { ...stretch.query(), version };
    const options = { tileSize: 512, minZoom: -30, minNativeZoom: -deepest, maxNativeZoom: 0 };
    const layer = L.tileLayer("", { ...options, bounds: boundsOf(extent) });
    layer.getTileUrl = ({ x, y, z }) => address(`${path}/${-z}/${y}/${x}.png`, query);
    // The day before stays until this one is in, so that the map does not flash.
    const covered = tiles?.grid === JSON.stringify(grid) ? tiles : null;
    map.eachLayer((each) => each instanceof L.TileLayer && each !== covered && each.remove());
    layer.once("load", () => covered?.remove());
    layer.on("tileerror", () =>
      view.fail(new Error("A tile cannot be read. Run: strandline verify")),
    );
    tiles = Object.assign(layer.addTo(map), { grid: JSON.stringify(grid) });
    if (!layer.isLoading()) covered?.remove();
  }

  function listGranules() {
    footprints.clearLayers();
    const item = (granule) => {
      const dashArray = granule.status === "used" ? null : "4 5";
      const shape = L.polygon(latLngs(granule.outline), { ...FOOTPRINT, dashArray });
      if (granule.outline.length) shape.addTo(footprints);
      const light = (isOn) => () =>
        shape.setStyle({ weight: isOn ? 3 : 1.3, fillOpacity: isOn ? 0.2 : 0 });
      const what = [`${granule.start.slice(11, 16)} UTC`, granule.status, granule.reason].filter(
        Boolean,
      );
      const attributes = {
        title: granule.name,
        onmouseenter: light(true),
        onmouseleave: light(false),
      };
      return el("li", attributes, el("span", granule.name), el("small", what.join(" · ")));
    };
    const items = day.granules.map(item);
    const toggle = () => (hasFootprints ? footprints.addTo(map) : footprints.remove());
    const onchange = ({ target }) => toggle((hasFootprints = target.checked));
    const box = el(
      "label",
      el("input", { type: "checkbox", checked: hasFootprints, onchange }),
      "Footprints",
    );
    const more = items.length > MOST_LISTED && el("li.muted", "The STAC item lists the rest.");
    const list = el("ul.granules", items.slice(0, MOST_LISTED), more);
    fill(granules, items.length > 0 && section([counted(items.length, "granule"), box], list));
    toggle();
  }

  const open = latest(view, async (signal, chosen) => {
    const found = await get(`${root}/${chosen}`, {}, signal);
    if (day && found.grid.crs.text !== day.grid.crs.text) pick(null);
    [date, day] = [chosen, found];
    history.replaceState(null, "", linkTo(line, { day: date }));
    const { grid } = day;
    if (tiles && tiles.grid !== JSON.stringify(grid)) tiles.remove();
    mapView.use(grid, day.extent, 7);
    stretch.show(day);
    paint();
    listGranules();
    showPicked?.();
    const unit = grid.crs.metres ? " m" : "°";
    const cell = `${rounded(grid.cell_width * (grid.crs.metres ?? 1))}${unit}`;
    const size = `${whole(grid.width)} × ${whole(grid.height)} px`;
    fill(
      rest,
      openElsewhere(
        day.snippets,
        day.files.map((kind) => [FILES[kind], `page/${root}/${date}/files/${kind}`]),
      ),
      section(
        "Grid",
        facts([
          ["CRS", grid.crs.name],
          ["Pixel", cell],
          ["Size", size],
        ]),
      ),
    );
  });

  const pick = latest(view, async (signal, point) => {
    mapView.mark((picked = point));
    showPicked = null;
    fill(pixel, point ? section("Pixel", el("p.muted", "Reading…")) : hint());
    if (!point) return;
    const found = await get(`${root}/${date}/pixel`, { x: point.lng, y: point.lat }, signal);
    const [dates, reading, plot] = [Object.keys(found.values), el("p.reading"), el(".chart")];
    showPicked = () => {
      const value = found.values[date]?.[stretch.band];
      const shown =
        value == null
          ? "No data"
          : `${Number.isInteger(value) ? value : rounded(value, 6)} ${day.bands[stretch.band].unit}`;
      fill(reading, el("strong", shown.trim()), el("small", `on ${date}`));
    };
    showPicked();
    const lost = `Left out: ${counted(found.damaged.length, "damaged day")}. Run: strandline verify`;
    const below = [dates.length > 0 && plot, found.damaged.length > 0 && el("small.warn", lost)];
    fill(pixel, section(["Pixel", el("small", position(found))], reading, below));
    const values = [days, days.map((each) => found.values[each]?.[stretch.band] ?? null)];
    if (dates.length) await chart(plot, signal, { values, areDays: true, onPick: slider.go });
  });

  map.on("click", (event) => pick(event.latlng));
  stretch.node.addEventListener(
    "change",
    ({ target }) => target.ariaLabel === "Band" && pick(picked),
  );
  slider.go(
    days.includes(view.asked.get("day")) ? days.indexOf(view.asked.get("day")) : days.length - 1,
  );
}

function position({ longitude, latitude }) {
  if (longitude == null) return "Off the globe";
  const east = ((((longitude + 180) % 360) + 360) % 360) - 180;
  const degrees = (value, sides) => `${Math.abs(value).toFixed(4)}°${sides[+(value >= 0)]}`;
  return `${degrees(latitude, "SN")} ${degrees(east, "WE")}`;
}

function daySlider(days, view, open) {
  const last = days.length - 1;
  const oninput = () => go(+range.value);
  const range = el("input", { type: "range", min: 0, max: last, "aria-label": "Day", oninput });
  const step = (by, label, sign) =>
    el("button", { "aria-label": label, onclick: () => go(+range.value + by) }, sign);
  const [before, after] = [step(-1, "Previous day", "‹"), step(1, "Next day", "›")];
  const [shown, place] = [el("output"), el("small")];
  let waiting;
  function go(index) {
    range.value = index;
    range.ariaValueText = days[index];
    [before.disabled, after.disabled] = [index === 0, index === last];
    fill(shown, days[index]);
    fill(place, `${index + 1} of ${whole(days.length)}`);
    // A drag passes over many days, which the server need not open.
    clearTimeout(waiting);
    waiting = setTimeout(() => view.signal.aborted || open(days[index]), 40);
  }
  return { go, node: el(".days", before, shown, after, range, place) };
}
