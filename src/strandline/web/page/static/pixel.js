// The chosen pixel: its values on the days in view, its granule, and its chart through time.

import { figure } from "./chart.js";
import { brief, counted, el, fill, get, latest, numbers } from "./dom.js";
import { pickedPanel } from "./picked.js";
import { bandName } from "./stretch.js";

/** `shown` is the view's state: its `days`, the `date` in view, and any `other` beside it. */
export function pixelPanel(view, root, mapView, stretch, shown, goTo) {
  const panel = pickedPanel("Pixel", "Choose a place on the map for its value through time.", () =>
    pick(null),
  );
  const [reading, granule] = [el("", { role: "status" }), el("p.granule")];
  let found, charted;
  const point = () => {
    const [x, y] = numbers(view.asked.get("pixel"), 2) ?? [];
    return x == null ? null : { x, y };
  };

  function valueOn(date) {
    const { bands } = stretch.day;
    const indexes = stretch.shownBands();
    const hasOneUnit = new Set(indexes.map((index) => bands[index].unit)).size === 1;
    const spelled = (index, place) => {
      const value = found.values[date]?.[index];
      const unit = hasOneUnit && place < indexes.length - 1 ? "" : bands[index].unit;
      return `${brief(value ?? "–", 6)} ${found.names[index][value] || unit}`.trim();
    };
    const hasData = indexes.some((index) => found.values[date]?.[index] != null);
    const text = hasData ? indexes.map(spelled).join(", ") : "No data";
    return el("p.reading", el("strong", text), el("small", shown.named(date)));
  }

  const trace = latest(view, async (signal) => {
    fill(granule);
    const given = await get(`${root}/${shown.date}/granule`, point(), signal);
    if (!given) return;
    // Provenance is stored for the first band, and another may be from another granule.
    const { bands } = stretch.day;
    const whose = bands.length > 1 ? `${bandName(bands[0], 0)} is from` : "From";
    fill(granule, el("small", `${given.is_mean ? "A mean. Its latest is" : whose} ${given.name}`));
  });

  const chart = latest(view, async (signal) => {
    // A day that is missing breaks the line, as one with no value here does.
    const dates = [...new Set([...shown.days, ...view.line.gaps])].sort();
    // The one period of `all` has no place in time.
    const isDated = Object.keys(found.values).length > 0 && shown.ends[0];
    const indexes = isDated ? stretch.shownBands() : [];
    const figures = indexes.map((index) =>
      figure({
        parameter: bandName(stretch.day.bands[index], index),
        notes: indexes.length > 1 && [],
        are_days: true,
        are_classes: indexes.length === 1 && stretch.day.bands[index].is_classes,
        names: found.names[index],
        values: [dates, dates.map((date) => found.values[date]?.[index] ?? null)],
      }),
    );
    const leftOut = (days, why) =>
      days.length > 0 && el("small.warn", `Left out: ${counted(days.length, "day")} ${why}`);
    const unlike = new Set(stretch.shownBands().flatMap((index) => found.unlike[index]));
    const warning = [
      leftOut(found.damaged, "with a damaged file. Run: strandline verify"),
      leftOut([...unlike], "with other bands or units."),
    ];
    panel.show(
      position(found),
      reading,
      figures.map((each) => each.node),
      warning,
    );
    await Promise.all(figures.map((each) => each.draw(signal, (index) => goTo(dates[index]))));
  });

  /** Draw again, since the day or the bands in view have changed. */
  function draw() {
    if (!found) return;
    fill(reading, valueOn(shown.date), granule, shown.other && valueOn(shown.other));
    if (charted !== String(stretch.shownBands())) chart();
    charted = String(stretch.shownBands());
  }

  const read = latest(view, async (signal) => {
    const place = point();
    mapView.mark(place && [place.y, place.x]);
    found = charted = null;
    if (!place) return panel.clear();
    panel.show("", el("p.muted", "Reading…"));
    found = await get(`${root}/${shown.date}/pixel`, place, signal);
    draw();
    trace();
  });

  function pick(latlng) {
    const digits = Math.min(20, Math.max(0, 3 - Math.floor(Math.log10(mapView.grid.cell_width))));
    view.remember({
      pixel: latlng && [latlng.lng, latlng.lat].map((each) => each.toFixed(digits)).join(),
    });
    read();
  }

  mapView.map.on("click choose", ({ latlng }) => pick(latlng));
  return { node: panel.node, draw, read, pick, onDay: () => found && (draw(), trace()) };
}

function position({ longitude, latitude }) {
  if (longitude == null) return "Off the globe";
  const east = ((((longitude + 180) % 360) + 360) % 360) - 180;
  const degrees = (value, sides) => `${Math.abs(value).toFixed(4)}°${sides[+(value >= 0)]}`;
  return `${degrees(latitude, "SN")} ${degrees(east, "WE")}`;
}
