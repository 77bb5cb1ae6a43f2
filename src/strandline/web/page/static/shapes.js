// The selected features on the map, coloured by a column.

import { counted, el, fill, get, lastAnswer, latest, section, select, whole } from "./dom.js";
import { legend, PLAIN } from "./legend.js";

/** How near the centre, in screen pixels, a point must be for Enter to choose it. */
const REACH = 60;

export function shapesOn(mapView, view, source, selection, pick) {
  const { map } = mapView;
  const { table, root, name, noun } = source;
  const kinds = new Map(table.columns);
  const asked = view.asked.get("colour") ?? table.colour_by;
  let column = kinds.has(asked) ? asked : null;
  let [known, drawn, group, chosen] = [new Map(), new Map()];
  const renderer = L.canvas({ padding: 0.1, tolerance: 3 });
  const [key, note] = [el(".legend"), el(".note", { role: "status" })];
  map.getContainer().append(note);
  if (asked && !column) view.say(key, `The column ${asked} is gone.`);

  function colourBy(value) {
    [column, known] = [value || null, new Map()];
    view.remember({ colour: value });
    view.say(key, null);
    refresh();
  }

  /** Ring a point, or whiten another shape. */
  function highlight(id, weight = 3.5, color = "#fff") {
    const shape = drawn.get(id);
    if (shape instanceof L.CircleMarker) return mapView.mark(shape.getLatLng());
    shape?.setStyle({ weight, color: color ?? shape.colour });
  }

  function choose(id, place, shouldPan) {
    highlight(chosen, 1.5, null);
    const point = place?.every(Number.isFinite) ? L.latLng(place[1], place[0]) : null;
    mapView.mark(drawn.has(id) ? null : point);
    highlight((chosen = id));
    const isInView = drawn.get(id)?.getBounds?.().intersects(map.getBounds());
    if (shouldPan && point && !isInView && !map.getBounds().contains(point)) map.panTo(point);
  }

  // A summary takes a pass over the table, and a pan does not change it.
  const summaryOf = lastAnswer(view, `${root}/summary`);
  const classesOf = lastAnswer(view, `${root}/summary`);

  async function colouring(wanted, signal) {
    const mixed = selection.facets.find((facet) => !facet.chosen && !facet.isDate);
    if (!column) return PLAIN;
    if (mixed && /int|float/.test(kinds.get(column)))
      return { ...PLAIN, node: el("small", `Choose one ${mixed.column}: they share no scale.`) };
    const isUsual = column === table.colour_by;
    const summary = await summaryOf(wanted, signal);
    return legend(summary, view.project.scales, isUsual ? table : {}, known);
  }

  function shapeOf(shape, colour, radius) {
    const edge = { stroke: radius > 3, color: "#0e1c2b", weight: 1 };
    const dot = { renderer, radius, fillColor: colour, fillOpacity: 0.95, ...edge };
    const pointToLayer = (_, point) => L.circleMarker(point, dot);
    if (Array.isArray(shape)) return pointToLayer(null, [shape[1], shape[0]]);
    const style = { renderer, color: colour, weight: 1.5, fillOpacity: 0.35 };
    return L.GeoJSON.geometryToLayer(shape, { ...style, pointToLayer });
  }

  const refresh = latest(view, async (signal) => {
    fill(note, "Loading…");
    if (table.classes && !view.asked.has("colour")) {
      const query = { name, ...selection.query(), within: null, column: table.classes };
      const { count, nulls } = await classesOf(query, signal);
      column = choice.value = nulls < count ? table.classes : table.colour_by;
    }
    const wanted = { name, ...selection.query(), column };
    const [{ features, total, is_sample }, colours] = await Promise.all([
      get(`${root}/shapes`, { ...wanted, within: null, ...mapView.frame(0.1) }, signal),
      colouring(wanted, signal),
    ]).catch((error) => (signal.aborted || fill(note), Promise.reject(error)));
    const radius = features.length > 3000 ? 2.2 : features.length > 300 ? 3.5 : 6;
    features.sort((one, other) => colours.rankOf(one[2]) - colours.rankOf(other[2]) || 0);
    drawn = new Map();
    for (const [id, shape, value] of features) {
      const colour = colours.colourOf(value);
      drawn.set(id, Object.assign(shapeOf(shape, colour, radius), { id, colour }));
    }
    group?.remove();
    group = L.featureGroup([...drawn.values()]).addTo(map);
    group.on("click", ({ propagatedFrom }) => pick(propagatedFrom.id ?? ownerOf(propagatedFrom)));
    fill(key, colours.node);
    const sample = `A sample of ${whole(features.length)} from ${whole(total)}. Zoom in to see all.`;
    // Those in the margin are drawn too, ready for a pan.
    const bounds = map.getBounds();
    const seen = [...drawn.values()].filter((each) =>
      each.getLatLng ? bounds.contains(each.getLatLng()) : bounds.intersects(each.getBounds()),
    );
    fill(note, is_sample ? sample : `${whole(seen.length)} of ${counted(table.count, noun)}`);
    highlight(chosen);
  });

  const partsOf = (shape) => shape.getLayers?.().flatMap(partsOf) ?? [shape];
  const ownerOf = (part) => [...drawn.values()].find((each) => partsOf(each).includes(part))?.id;

  /** The uppermost shape under a place, or else the nearest point or line. */
  function nearest({ latlng }) {
    const centre = map.latLngToLayerPoint(latlng);
    const distance = (part) => {
      if (part.getLatLng) return map.latLngToLayerPoint(part.getLatLng()).distanceTo(centre);
      return part._containsPoint(centre)
        ? 0
        : (part.closestLayerPoint(centre)?.distance ?? Infinity);
    };
    let [least, found] = [REACH];
    for (const [id, shape] of drawn) {
      const own = Math.min(...partsOf(shape).map(distance));
      if (own <= least) [least, found] = [own, id];
    }
    if (found) pick(found);
  }

  map.on("choose", nearest);
  const options = [["", "One colour"], ...[...kinds.keys()].map((each) => [each, each])];
  const choice = select("Colour by", options, column ?? "", colourBy);
  return { node: section("Colour by", choice, key), refresh, choose };
}
