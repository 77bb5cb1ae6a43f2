// A table, or a source's sites: on a map and as rows, with a feature's attributes and readings.

import { chart } from "./chart.js";
import { counted, el, facts, fill, get, latest, linkTo, section, select, whole } from "./dom.js";
import { legend, PLAIN } from "./legend.js";
import { MapView } from "./map.js";
import { openElsewhere } from "./snippets.js";

/** The column that says most about a derived product, if it has one of these. */
const TELLING = [
  ...["trend_category", "any_exceedance", "status", "water_type", "wqi_class"],
  ...["match_method", "wells_per_sq_km", "mean", "parameter_value"],
];

export async function showFeatures(view) {
  const { line, body, project } = view;
  const own = project.tables.filter(([, owner]) => owner === line.name).map(([table]) => table);
  const names = line.role === "product" ? own.sort() : [line.name];
  const name = names.includes(view.asked.get("table")) ? view.asked.get("table") : names[0];
  const root = line.role === "source" ? "features/sites" : "features/table";
  const table = name && (await get(root, { name }, view.signal));
  if (!table || (line.role === "source" && !table.count)) {
    const why =
      line.unit === "file" && line.count
        ? `It holds ${counted(line.count, "file")} in the store, and no table or raster to draw.`
        : `Nothing is stored yet. Run: strandline run ${line.name}`;
    return fill(body, el("p.blank", project.trouble ?? why));
  }

  const ask = (path, query, signal) => get(`${root}/${path}`, { name, ...query }, signal);
  const columns = table.columns.map(([column]) => column);
  const noun = line.role === "source" ? "site" : table.extent ? "feature" : "row";
  const title = noun[0].toUpperCase() + noun.slice(1);
  const hint = `Click a ${noun} for its ${noun === "site" ? "readings" : "attributes"}.`;
  const picked = el(".picked", section(title, el("p.muted", hint)));
  const [node, colouring] = [el(".map"), el("")];
  const rows = rowsOf(view, table, ask, (id) => pick(id));
  const choose = (chosen) => (location.hash = linkTo(line, { table: chosen }));
  const aside = el(
    "aside",
    names.length > 1 &&
      section(
        "Table",
        select(
          "Table",
          names.map((each) => [each, each]),
          name,
          choose,
        ),
      ),
    colouring,
    picked,
    openElsewhere(table.snippets, table.api ? [["OGC API Features", table.api]] : []),
  );
  fill(body, el(".work", el(".stage", table.extent && node, rows.node), aside));
  const mapView = table.extent && new MapView(view, node, () => [`${root}/backdrop`, { name }]);
  const layer = mapView && shapesOn(mapView, view, table, noun, colouring, ask, (id) => pick(id));

  const pick = latest(view, async (signal, id) => {
    rows.highlight(id);
    const { values, charts, place } = await ask(`rows/${id}`, {}, signal);
    layer?.choose(id, place);
    const plots = charts.map(() => el(".chart"));
    const label = ["site", "name", "id"]
      .map((column) => values[columns.indexOf(column)])
      .find(Boolean);
    fill(
      picked,
      section(
        [title, el("small", String(label ?? id))],
        charts.map((each, index) => el("figure", caption(each), plots[index])),
        facts(columns.map((column, index) => [column, values[index]])),
      ),
    );
    const draw = (each, index) =>
      chart(plots[index], signal, { values: each.values, nonDetects: each.non_detects });
    await Promise.all(charts.map(draw));
  });
}

function caption({ parameter, unit, datum, fraction, depth, count, is_thinned }) {
  const notes = [
    unit,
    datum && `from ${datum}`,
    fraction,
    depth && `at ${depth}`,
    counted(count, "reading"),
    is_thinned && "highs and lows shown",
  ];
  return el("figcaption", el("strong", parameter), el("small", notes.filter(Boolean).join(" · ")));
}

function shapesOn(mapView, view, table, noun, colouring, ask, pick) {
  const { map } = mapView;
  const kinds = new Map(table.columns);
  let column = TELLING.find((each) => kinds.has(each)) ?? null;
  let [known, drawn, group, chosen] = [{}, new Map()];
  const renderer = L.canvas({ padding: 0.1, tolerance: 3 });
  const [key, note] = [el(".legend"), el(".note", { role: "status" })];
  map.getContainer().append(note);
  const options = [["", "One colour"], ...[...kinds.keys()].map((each) => [each, each])];
  const onchange = (value) => refresh(([column, known] = [value || null, {}]));
  fill(colouring, section("Colour by", select("Colour by", options, column ?? "", onchange), key));

  /** Ring a point, or whiten another shape. */
  function highlight(id, weight = 3.5, color = "#fff") {
    const shape = drawn.get(id);
    if (shape instanceof L.CircleMarker) return mapView.mark(shape.getLatLng());
    shape?.setStyle({ weight, color: color ?? shape.colour }).bringToFront();
  }

  function choose(id, place) {
    highlight(chosen, 1.5, null);
    const point = place?.every(Number.isFinite) ? L.latLng(place[1], place[0]) : null;
    mapView.mark(drawn.has(id) ? null : point);
    highlight((chosen = id));
    const isInView = drawn.get(id)?.getBounds?.().intersects(map.getBounds());
    if (point && !isInView && !map.getBounds().contains(point)) map.panTo(point);
  }

  const refresh = latest(view, async (signal) => {
    fill(note, "Loading…");
    const { features, total, is_sample } = await ask(
      "shapes",
      { ...mapView.frame(0.1), column },
      signal,
    );
    const isNumber = ["int", "float"].includes(kinds.get(column));
    const values = features.map(([, , value]) => value);
    const colours = column ? legend(values, isNumber, view.project.scales, known) : PLAIN;
    const radius = features.length > 3000 ? 2.2 : features.length > 300 ? 3.5 : 6;
    drawn = new Map();
    for (const [id, shape, value] of features) {
      const colour = colours.colourOf(value);
      const dot = {
        renderer,
        radius,
        fillColor: colour,
        fillOpacity: 0.95,
        stroke: radius > 3,
        color: "#0e1c2b",
        weight: 1,
      };
      const style = { renderer, color: colour, weight: 1.5, fillOpacity: 0.35 };
      const pointToLayer = (_, point) => L.circleMarker(point, dot);
      const each = Array.isArray(shape)
        ? pointToLayer(null, [shape[1], shape[0]])
        : L.GeoJSON.geometryToLayer(shape, { ...style, pointToLayer });
      drawn.set(id, Object.assign(each, { id, colour }));
    }
    group?.remove();
    group = L.featureGroup([...drawn.values()]).addTo(map);
    group.on("click", (event) => pick(event.propagatedFrom.id));
    fill(key, colours.node);
    const sample = `A sample of ${whole(features.length)} from ${whole(total)}. Zoom in to see all.`;
    fill(note, is_sample ? sample : `${whole(features.length)} of ${counted(table.count, noun)}`);
    highlight(chosen);
  });
  map.on("moveend", refresh);

  // A lone point has no extent, and gets a few kilometres around it.
  const [west, south, east, north] = table.extent;
  const metre = 1 / (table.crs.metres ?? 111000);
  const margin = Math.max(east - west, north - south) > 0 ? 0 : 2500 * metre;
  const [width, height] = [(east - west) / metre, (north - south) / metre];
  const cell = { cell_width: metre, cell_height: metre, width, height };
  const extent = [west - margin, south - margin, east + margin, north + margin];
  mapView.use({ crs: table.crs, west, north, ...cell }, extent, 3);
  return { choose };
}

function rowsOf(view, table, ask, pick) {
  const size = table.page_size;
  const isNumber = table.columns.map(([, kind]) => kind === "int" || kind === "float");
  let isEmpty = [];
  const cell = (tag, text, index) =>
    !isEmpty[index] && el(isNumber[index] ? `${tag}.number` : tag, text);
  const [head, rows, place] = [el("thead"), el("tbody"), el("small")];
  let offset = 0;
  const turn = (by, label, sign) =>
    el("button", { "aria-label": label, onclick: () => load((offset += by)) }, sign);
  const [before, after] = [turn(-size, "Previous rows", "‹"), turn(size, "Next rows", "›")];
  const brief = (value) =>
    typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(7) : value;
  const row = ({ id, values }) => {
    const onkeydown = (event) => event.key === "Enter" && pick(id);
    const attributes = id ? { "data-id": id, tabindex: 0, onclick: () => pick(id), onkeydown } : {};
    return el(
      "tr",
      attributes,
      values.map((value, index) => cell("td", String(brief(value) ?? ""), index)),
    );
  };
  const load = latest(view, async (signal) => {
    [before.disabled, after.disabled] = [offset === 0, offset + size >= table.count];
    const found = await ask("rows", { offset }, signal);
    const isWhole = found.length > 0 && found.length === table.count;
    isEmpty = isNumber.map(
      (_, index) => isWhole && found.every(({ values }) => values[index] == null),
    );
    fill(
      head,
      el(
        "tr",
        table.columns.map(([name], index) => cell("th", name, index)),
      ),
    );
    fill(rows, found.map(row));
    const range = `Rows ${whole(offset + 1)} to ${whole(offset + found.length)} of ${whole(table.count)}`;
    fill(place, found.length ? range : "No rows");
  });
  load();
  const pager = el(".row.pager", place, table.count > size && [before, after]);
  return {
    node: el(".rows", el(".scroll", el("table", head, rows)), pager),
    highlight(id) {
      for (const each of rows.children) each.classList.toggle("chosen", each.dataset.id === id);
    },
  };
}
