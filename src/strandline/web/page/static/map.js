// A Leaflet map of plain x and y in a product's own CRS. The server does all the projecting.

import { el, fill, get, latest, numbers, rounded } from "./dom.js";

export const boundsOf = ([west, south, east, north]) =>
  L.latLngBounds([south, west], [north, east]);
export const latLngs = (points) => points.map(([x, y]) => [y, x]);

const LINES = {
  land: { pane: "land", stroke: false, fillColor: "#27394a", fillOpacity: 1, fillRule: "nonzero" },
  lakes: { pane: "land", stroke: false, fillColor: "#0e1c2b", fillOpacity: 1 },
  borders: { pane: "lines", color: "#8fa6ba", weight: 0.8, opacity: 0.5 },
  coast: { pane: "lines", color: "#a9c3d6", weight: 0.8, opacity: 0.75 },
  graticule: { pane: "lines", color: "#8fb4d1", weight: 0.6, opacity: 0.3 },
};

export class MapView {
  /** `backdrop()` gives the path and the query at which land and graticule are found. */
  constructor(view, node, backdrop, padding = [12, 12]) {
    Object.assign(this, { view, padding });
    const options = { zoomSnap: 0, attributionControl: false };
    this.map = L.map(node, { crs: L.CRS.Simple, ...options });
    node.role = "application";
    node.ariaLabel = "Map. Arrow keys move it, plus and minus zoom, and Enter chooses its centre.";
    // Leaflet focuses the map on a click, which a browser can take for the keyboard's doing.
    node.addEventListener("pointerdown", () => node.classList.add("pointed"));
    node.addEventListener("blur", () => node.classList.remove("pointed"));
    node.addEventListener("keydown", ({ key, target }) => {
      node.classList.remove("pointed");
      if (key === "Enter" && target === node && this.grid)
        this.map.fire("choose", { latlng: this.map.getCenter() });
    });
    this.renderers = {};
    for (const [pane, zIndex] of Object.entries({ land: 150, lines: 300 })) {
      Object.assign(this.map.createPane(pane).style, { zIndex, pointerEvents: "none" });
      this.renderers[pane] = L.canvas({ pane, padding: 0.25 });
    }
    this.lines = L.layerGroup().addTo(this.map);
    this.labels = el(".graticule");
    this.scale = el(".scale");
    node.append(this.labels, this.scale, el(".crosshair"));
    const home = el(
      "a",
      { role: "button", href: "#", title: "Show all", "aria-label": "Show all" },
      "⤢",
    );
    L.DomEvent.on(home, "click", L.DomEvent.stop).on(home, "click", () => this.fit());
    this.map.zoomControl.getContainer().append(home);

    const orient = latest(view, async (signal) => {
      const [path, query] = backdrop();
      this.draw(await get(path, { ...query, ...this.frame(0.25) }, signal));
    });
    this.map.on("movestart zoomstart", () => fill(this.labels));
    this.map.on("moveend", () => (this.measure(), orient(), this.remember()));
    const watcher = new ResizeObserver(() => this.map.invalidateSize());
    watcher.observe(node);
    view.signal.addEventListener("abort", () => {
      watcher.disconnect();
      // Leaflet ends a zoom on a timer, which fails once the map is gone.
      setTimeout(() => this.map.off().remove(), 500);
    });
  }

  /** At zoom 0 a screen pixel is one cell of `grid`. The place in view is kept if it can be. */
  use(grid, extent, maxZoom) {
    const { map, grid: old } = this;
    this.extent = boundsOf(extent);
    if (JSON.stringify(grid) === JSON.stringify(old)) return;
    const isKept = old?.crs.text === grid.crs.text && map.getBounds().intersects(this.extent);
    const kept = isKept && [
      map.getCenter(),
      map.getZoom() + Math.log2(grid.cell_width / old.cell_width),
    ];
    const [across, down] = [1 / grid.cell_width, 1 / grid.cell_height];
    const transformation = new L.Transformation(
      across,
      -grid.west * across,
      -down,
      grid.north * down,
    );
    this.grid = grid;
    map.options.crs = L.extend({}, L.CRS.Simple, { transformation });
    // However small the grid, one can zoom out far enough to know the region.
    const region = 1e6 / (grid.crs.metres ?? 111000) / grid.cell_width;
    const side = Math.max(grid.width, grid.height, region);
    Object.assign(map.options, {
      minZoom: Math.min(0, Math.floor(Math.log2(160 / side))),
      maxZoom,
    });
    this.#keepToCrs(!old);
    const [x, y, pixel] = (!old && numbers(this.view.asked.get("at"), 3)) || [];
    if (kept) map.setView(...kept, { reset: true });
    else if (pixel > 0 && this.isInReach(x, y))
      map.setView([y, x], Math.log2(grid.cell_width / pixel), { reset: true });
    else this.fit({ reset: true });
    map.fire("zoomlevelschange");
  }

  /** An address's coordinates mean another place in another CRS, so it names theirs. */
  #keepToCrs(isOpening) {
    const [former, crs] = [this.view.asked.get("crs"), this.grid.crs.name];
    const isStale = isOpening && former && former !== crs;
    this.view.remember({ crs, ...(isStale && { at: null, pixel: null }) });
    if (!isStale) return;
    this.view.say(
      this,
      `The place in the address is gone: it was in ${former}, and this is ${crs}.`,
    );
    this.map.once("click choose dragstart", () => this.view.say(this, null));
  }

  /** Whether the data can be seen from a centre, zoomed right out. One in another CRS seldom can. */
  isInReach(x, y) {
    const { x: width, y: height } = this.map.getSize();
    const reach = (Math.max(width, height) * this.grid.cell_width) / 2 ** this.map.getMinZoom();
    return boundsOf([x - reach, y - reach, x + reach, y + reach]).intersects(this.extent);
  }

  fit(options) {
    this.map.fitBounds(this.extent, { padding: this.padding, ...options });
  }

  /** Put the centre, and the side of a screen pixel, in the address. */
  remember() {
    const [{ lng, lat }, pixel] = [this.map.getCenter(), this.pixel()];
    const digits = Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(pixel))));
    this.view.remember({
      at: [lng.toFixed(digits), lat.toFixed(digits), rounded(pixel, 6)].join(),
    });
  }

  pixel() {
    return this.grid.cell_width / 2 ** this.map.getZoom();
  }

  /** What is in view and a margin around it, as the server asks for it. */
  frame(margin) {
    return { bbox: this.map.getBounds().pad(margin).toBBoxString(), pixel: this.pixel() };
  }

  draw(backdrop) {
    this.lines.clearLayers();
    for (const [name, style] of Object.entries(LINES)) {
      const paths = backdrop[name].map((path) => latLngs(path.line ?? path));
      const options = { ...style, renderer: this.renderers[style.pane], interactive: false };
      if (paths.length)
        (style.fillColor ? L.polygon : L.polyline)(paths, options).addTo(this.lines);
    }
    this.label(backdrop.graticule);
  }

  /** Name each line where it crosses the top edge, or else the right one. */
  label(graticule) {
    const placed = [];
    const { x: width, y: height } = this.map.getSize();
    const onScreen = (line) => latLngs(line).map((point) => this.map.latLngToContainerPoint(point));
    const isUpright = (points) => Math.abs(points[0].x - points.at(-1).x) < 2;
    const isCylindrical = graticule.every(
      ({ label, line }) => !/[EW]/.test(label) || isUpright(onScreen(line)),
    );
    for (const { label, line } of graticule) {
      const points = onScreen(line);
      const crossing = (axis, at, isInside) =>
        points
          .slice(1)
          .flatMap((end, index) => {
            const start = points[index];
            const share = (at - start[axis]) / (end[axis] - start[axis]);
            return share >= 0 && share <= 1 ? start.add(end.subtract(start).multiplyBy(share)) : [];
          })
          .find(isInside);
      // On a map of the world, a meridian ends below the top edge.
      const end = isCylindrical && !/[NS]/.test(label) ? Math.min(...points.map(({ y }) => y)) : 0;
      const edge = Math.max(0, end) + 11;
      const top = () => crossing("y", edge, ({ x, y }) => x > 70 && x < width - 50 && y < height);
      const right = () => crossing("x", width - 34, ({ y }) => y > 30 && y < height - 20);
      const at = /[NS]/.test(label) ? (right() ?? top()) : (top() ?? right());
      if (
        at &&
        placed.every(([other]) => Math.abs(other.x - at.x) > 84 || Math.abs(other.y - at.y) > 44)
      )
        placed.push([at, label]);
    }
    const span = ([{ x, y }, label]) =>
      el("span", { style: { left: `${x}px`, top: `${y}px` } }, label);
    fill(this.labels, placed.map(span));
  }

  measure() {
    const { name, metres } = this.grid.crs;
    let pixel = this.pixel() * metres;
    // Mercator's metres are true only at the equator.
    if (["EPSG:3857", "EPSG:3832"].includes(name))
      pixel /= Math.cosh(this.map.getCenter().lat / 6378137);
    const power = 10 ** Math.floor(Math.log10(110 * pixel));
    const length = power * ([5, 2].find((step) => step * power <= 110 * pixel) ?? 1);
    const text = length < 1000 ? `${rounded(length)} m` : `${length / 1000} km`;
    fill(this.scale, metres && el("b", { style: { width: `${length / pixel}px` } }, text), name);
  }

  mark(point) {
    this.marker?.remove();
    const icon = L.divIcon({ className: "mark", iconSize: [18, 18] });
    this.marker =
      point && L.marker(point, { icon, interactive: false, keyboard: false }).addTo(this.map);
  }
}
