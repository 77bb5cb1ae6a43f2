// A day's tiles in one pane of the map.

import { address } from "./dom.js";
import { boundsOf } from "./map.js";

const plain = L.TileLayer.prototype;

/** Tiles counted from `options.corner`, since two days side by side may have other extents. */
const Layer = L.TileLayer.extend({
  shift(zoom) {
    return this._map.project(this.options.corner, zoom);
  },
  _getTilePos(place) {
    return plain._getTilePos.call(this, place).add(this.shift(place.z));
  },
  _getTiledPixelBounds(centre) {
    const { min, max } = plain._getTiledPixelBounds.call(this, centre);
    return L.bounds([min, max].map((each) => each.subtract(this.shift(this._tileZoom))));
  },
  _tileCoordsToNwSe(place) {
    const first = place.scaleBy(this.getTileSize()).add(this.shift(place.z));
    return [first, first.add(this.getTileSize())].map((each) => this._map.unproject(each, place.z));
  },
  // Leaflet asks for tiles that only touch the bounds, and those can lie off the grid.
  _isValidTile(place) {
    return place.x >= 0 && place.y >= 0 && plain._isValidTile.call(this, place);
  },
});

export class Tiles {
  #layers = [];

  constructor(view, map, name, zIndex) {
    Object.assign(this, { view, map, name, pane: map.createPane(name) });
    this.pane.style.zIndex = zIndex;
  }

  clear(kept) {
    for (const layer of this.#layers) if (layer !== kept) layer.remove();
    this.#layers = kept ? [kept] : [];
    this.view.say(this, null);
  }

  paint(path, { grid, deepest, version, extent }, style) {
    const zooms = { minZoom: -30, minNativeZoom: -deepest, maxNativeZoom: 0 };
    const layer = new Layer("", {
      ...zooms,
      tileSize: 512,
      pane: this.name,
      bounds: boundsOf(extent),
      corner: L.latLng(grid.north, grid.west),
    });
    layer.getTileUrl = ({ x, y, z }) =>
      address(`page/${path}/tiles/${-z}/${y}/${x}.png`, { ...style, version });
    layer.grid = JSON.stringify(grid);
    // The day before stays until this one is in, so that the map does not flash.
    const covered = this.#layers.findLast((each) => each.grid === layer.grid);
    this.clear(covered);
    this.#layers.push(layer);
    layer.once("load", () => covered?.remove());
    layer.on("loading", () => this.view.say(this, null));
    layer.on(
      "tileerror",
      () =>
        this.map.hasLayer(layer) &&
        this.view.say(this, "A tile cannot be read. Run: strandline verify"),
    );
    if (!layer.addTo(this.map).isLoading()) covered?.remove();
  }

  /** Show only what lies between two shares of the map's width. */
  clip(from, to) {
    const { x, y } = this.map.getSize();
    const [a, b] = [
      [from * x, 0],
      [to * x, y],
    ].map((each) => this.map.containerPointToLayerPoint(each));
    const corners = [
      [a.x, a.y],
      [b.x, a.y],
      [b.x, b.y],
      [a.x, b.y],
    ].map(([x, y]) => `${x}px ${y}px`);
    this.pane.style.clipPath = to - from < 1 ? `polygon(${corners})` : "";
  }
}
