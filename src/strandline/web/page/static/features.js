// A table, or a source's sites: on a map and as rows, with a feature's attributes and charts.

import { figure } from "./chart.js";
import { counted, el, facts, fill, get, latest, linkTo, section, select } from "./dom.js";
import { MapView } from "./map.js";
import { pickedPanel } from "./picked.js";
import { rowsOf } from "./rows.js";
import { Selection } from "./selection.js";
import { shapesOn } from "./shapes.js";
import { openElsewhere } from "./snippets.js";

/** The padding, in pixels, that keeps a point from opening under a button, label or scale. */
const CLEAR_OF_CONTROLS = [66, 40];

function tablesOf({ line, project }) {
  const own = project.tables.filter(([, owner]) => owner === line.name).map(([table]) => table);
  return line.role === "product" ? own.sort() : [line.name];
}

export async function showFeatures(view) {
  const { line, body, project } = view;
  const [names, asked] = [tablesOf(view), view.asked.get("table")];
  const name = asked ?? names[0];
  const choose = (table) => (location.hash = linkTo(line, { table }));
  const options = names.map((each) => [each, each]);
  if (asked && !names.includes(asked)) {
    const others = select("Table", [["", "Choose another"], ...options], "", choose);
    return void fill(body, el(".blank", el("p", `The table ${asked} is gone.`), others));
  }
  const root = `features/${line.view}`;
  const table = name && (await get(root, { name }, view.signal));
  if (!table || (line.view === "sites" && !table.count)) {
    const why =
      line.unit === "file" && line.count
        ? `It holds ${counted(line.count, "file")} in the store, and no table or raster to draw.`
        : `Nothing is stored yet. Run: strandline run ${line.name}`;
    return void fill(body, el("p.blank", project.trouble ?? why));
  }

  if (names.length > 1) view.remember({ table: name });
  const noun = line.view === "sites" ? "site" : table.extent ? "feature" : "row";
  const source = { root, name, noun, table };
  const hint = `Choose a ${noun} for its ${noun === "site" ? "readings" : "attributes"}.`;
  const picked = pickedPanel(noun[0].toUpperCase() + noun.slice(1), hint, () => pick(null));
  const frame = table.extent && (() => mapView.frame(0).bbox);
  const selection = new Selection(view, table, frame, () => (rows.load(), layer?.refresh()));
  const rows = rowsOf(view, source, selection, (id) => pick({ id }));
  const [node, aside] = [el(".map"), el("aside")];
  fill(body, el(".work", el(".stage", table.extent && node, rows.node), aside));
  const backdrop = () => [`${root}/backdrop`, { name }];
  const mapView = table.extent && new MapView(view, node, backdrop, CLEAR_OF_CONTROLS);
  const layer = mapView && shapesOn(mapView, view, source, selection, (id) => pick({ id }));
  fill(
    aside,
    names.length > 1 && section("Table", select("Table", options, name, choose)),
    layer?.node,
    picked.node,
    openElsewhere(table.snippets, table.api ? [["OGC API Features", table.api]] : []),
  );

  /** `which` is the `id` of a row in view, or the `key` that the address holds. */
  const pick = latest(view, async (signal, which) => {
    const found = which && (await get(`${root}/feature`, { name, ...which }, signal));
    rows.highlight(found?.id);
    layer?.choose(found?.id, found?.place, Boolean(which?.id));
    if (found?.gone) return picked.show("", el("p.trouble", found.gone));
    view.remember({ feature: found && JSON.stringify(found.key) });
    if (!found) return picked.clear();
    const attributes = table.columns.map(([column], index) => [column, found.values[index]]);
    const named = new Map(attributes);
    const label = ["site", "name", "id"].map((column) => named.get(column)).find(Boolean);
    const figures = found.charts.map(figure);
    const nodes = (areAside) =>
      figures.filter((_, at) => Boolean(found.charts[at].is_aside) === areAside).map((e) => e.node);
    const title = String(label ?? Object.values(found.key)[0]);
    picked.show(title, nodes(false), facts(attributes), nodes(true));
    await Promise.all(figures.map((each) => each.draw(signal)));
  });
  const pickAsked = () => view.asked.has("feature") && pick({ key: view.asked.get("feature") });

  if (mapView) {
    mapView.use(...gridFor(table), 3);
    mapView.map.on("moveend", () => (selection.isWithinMap ? selection.set({}) : layer.refresh()));
  }
  selection.onchange();
  pickAsked();

  return async () => {
    const shape = ({ columns, crs }) => JSON.stringify([columns, crs]);
    const isThere = String(tablesOf(view)) === String(names);
    const now = isThere && (await get(root, { name }));
    if (view.signal.aborted) return;
    if (!now || shape(now) !== shape(table)) return dispatchEvent(new Event("hashchange"));
    Object.assign(table, now);
    if (mapView) mapView.use(mapView.grid, gridFor(table)[1], 3);
    selection.draw();
    selection.onchange();
    pickAsked();
  };
}

/** A grid of metres for the map, and the extent to show. A lone point gets a few kilometres. */
function gridFor({ crs, extent: [west, south, east, north] }) {
  const metre = 1 / (crs.metres ?? 111000);
  // A GeoPackage's index rounds outward, so even one point spans a metre or so.
  const side = Math.max(east - west, north - south);
  const margin = side > 5 * metre ? side * 0.03 : 2500 * metre;
  const [width, height] = [(east - west) / metre, (north - south) / metre];
  return [
    { crs, west, north, cell_width: metre, cell_height: metre, width, height },
    [west - margin, south - margin, east + margin, north + margin],
  ];
}
