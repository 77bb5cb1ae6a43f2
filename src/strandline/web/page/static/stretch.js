// The controls that decide a raster's colours: band, scale and stretch.

import { el, fill, gradient, rounded, section, select } from "./dom.js";

export class Stretch {
  node = el("");
  band = 0;

  constructor(scales, onchange) {
    Object.assign(this, { scales, onchange });
  }

  /** The stretch of the first day shown is kept for the others, so that days compare. */
  show(day) {
    this.day = day;
    if (this.band >= day.bands.length) this.band = 0;
    if (!this.offered().includes(this.scale)) {
      this.scale = day.classes.length ? "palette" : day.is_colour ? "colour" : "grey";
      this.low = null;
    }
    if (this.low == null) this.stretchTo("low", "high");
    this.draw();
  }

  offered() {
    const own = [this.day.classes.length > 0 && "palette", this.day.colour && "colour"];
    return [...own.filter(Boolean), ...Object.keys(this.scales)];
  }

  spread() {
    return this.scale === "colour" ? this.day.colour : this.day.bands[this.band].spread;
  }

  stretchTo(from, to) {
    const spread = this.spread();
    if (!spread) return;
    const size = Math.max(Math.abs(spread[from]), Math.abs(spread[to]));
    const digits = Math.min(12, 3 + Math.ceil(Math.log10(size / (spread[to] - spread[from])) || 0));
    [this.low, this.high] = [spread[from], spread[to]].map((value) => rounded(value, digits));
  }

  query() {
    const { band, scale, low, high } = this;
    return { band, scale, low, high };
  }

  change(values, ends) {
    Object.assign(this, values);
    if (ends) this.stretchTo(...ends);
    this.draw();
    this.onchange();
  }

  draw() {
    const { bands, classes } = this.day;
    const usual = ["low", "high"];
    const names = bands.map((band, index) => [`${index}`, band.name || `Band ${index + 1}`]);
    const scales = this.offered().map((name) => [
      name,
      name === "colour" ? "red, green, blue" : name,
    ]);
    const onScale = (scale) =>
      this.change({ scale }, [scale, this.scale].includes("colour") && usual);
    const choices = el(
      ".row",
      bands.length > 1 &&
        select("Band", names, `${this.band}`, (band) => this.change({ band: +band }, usual)),
      select("Colour scale", scales, this.scale, onScale),
    );
    if (this.scale === "palette") {
      const swatch = ([value, rgb]) =>
        el("span", el("i", { style: { background: `rgb(${rgb})` } }), value);
      return fill(this.node, section("Colour", choices, el(".swatches", classes.map(swatch))));
    }
    const input = (end, label) => {
      const onchange = ({ target }) =>
        target.value !== "" && ((this[end] = +target.value), redraw());
      return el("input", {
        type: "number",
        step: "any",
        value: this[end],
        "aria-label": label,
        onchange,
      });
    };
    const figure = el(".spread", this.histogram());
    const redraw = () => (fill(figure, this.histogram()), this.onchange());
    choices.append(
      el("button", { onclick: () => this.change({}, usual) }, "2–98%"),
      el("button", { onclick: () => this.change({}, ["least", "most"]) }, "Min–max"),
    );
    const unit = el("small", bands[this.band].unit);
    const ends = el(
      ".row.ends",
      input("low", "Lowest value"),
      unit,
      input("high", "Highest value"),
    );
    fill(this.node, section("Colour", choices, figure, ends));
  }

  /** The day's values, over a bar whose ends are those of the stretch. */
  histogram() {
    const colours = this.scales[this.scale] ?? this.scales.grey;
    const bar = el(".ramp", { style: { background: gradient(colours) } });
    if (!this.spread() || this.low === this.high) return bar;
    const { counts, span } = this.spread();
    const [step, most] = [(span[1] - span[0]) / counts.length, Math.max(...counts)];
    const across = (value) => (value - this.low) / (this.high - this.low);
    const column = (count, index) => {
      const [a, b] = [index, index + 0.85].map((place) => across(span[0] + place * step));
      const height = count / most;
      return el("svg:rect", { x: Math.min(a, b), width: Math.abs(b - a), y: 1 - height, height });
    };
    return [
      el("svg:svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, counts.map(column)),
      bar,
    ];
  }
}
