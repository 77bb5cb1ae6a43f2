// The controls that decide a raster's colours: band, scale and stretch. The address holds them.

import { el, fill, gradient, latest, numbers, rounded, section, select, swatch } from "./dom.js";

const SCALE_NAMES = { colour: "red, green, blue" };
export const bandName = (band, index) => band.name || `Band ${index + 1}`;

export class Stretch {
  node = el("");

  /** `exact(signal)` gives each band's extremes and classes from all of the day's pixels. */
  constructor(view, exact, onchange) {
    Object.assign(this, { view, exact, onchange, scales: view.project.scales });
    this.band = Number(view.asked.get("band") ?? 1) - 1;
    this.scale = view.asked.get("scale");
    [this.low, this.high] = numbers(view.asked.get("stretch"), 2) ?? [];
    this.toExtremes = latest(view, async (signal) => {
      const all = await exact(signal);
      const bands = this.shownBands()
        .map((index) => all[index])
        .filter((e) => e.least != null);
      if (!bands.length) return;
      const [low, high] = [
        Math.min(...bands.map((e) => e.least)),
        Math.max(...bands.map((e) => e.most)),
      ];
      this.change({ low, high });
    });
    this.findClasses = latest(view, async (signal, day) => {
      for (const [index, { classes }] of (await exact(signal)).entries())
        day.bands[index].classes &&= classes;
      day.isExact = true;
      if (day === this.day) (this.draw(), this.onclasses?.());
    });
  }

  /** The stretch of the first day shown is kept for the others, so that days compare. */
  show(day) {
    this.day = day;
    const isGone = !day.bands[this.band];
    this.view.say(this, isGone ? `Band ${this.band + 1} is gone. This is the first.` : null);
    if (isGone) [this.band, this.low] = [0, null];
    if (!this.offered().includes(this.scale)) {
      if (this.scale) this.low = null;
      this.scale = day.is_colour ? "colour" : this.usualScale();
    }
    if (this.low == null) this.toUsual();
    this.draw();
  }

  usualScale() {
    const { is_classes, classes } = this.day.bands[this.band];
    return is_classes && classes ? "classes" : "grey";
  }

  offered() {
    const own = [this.day.bands[this.band].classes && "classes", this.day.colour && "colour"];
    return [...own.filter(Boolean), ...Object.keys(this.scales)];
  }

  shownBands() {
    return this.scale === "colour" ? this.day.rgb : [this.band];
  }

  spread() {
    return this.scale === "colour" ? this.day.colour : this.day.bands[this.band].spread;
  }

  toUsual() {
    if (!this.spread()) return;
    const { low, high } = this.spread();
    const size = Math.max(Math.abs(low), Math.abs(high));
    const digits = Math.min(12, 3 + Math.ceil(Math.log10(size / (high - low)) || 0));
    [this.low, this.high] = [low, high].map((value) => rounded(value, digits));
  }

  query() {
    const { band, scale, low, high } = this;
    return { band, scale, low, high };
  }

  change(values, isUsual) {
    Object.assign(this, values);
    this.view.say(this, null);
    const isOwn = this.scale === "classes" || this.usualScale() === "classes";
    if ("band" in values && isOwn) this.scale = this.usualScale();
    if (isUsual) this.toUsual();
    this.draw();
    this.onchange();
  }

  remember() {
    const { band, scale, low, high } = this;
    const stretch = low == null || scale === "classes" ? null : `${low},${high}`;
    this.view.remember({ band: band ? band + 1 : null, scale, stretch });
  }

  draw() {
    this.remember();
    const { bands } = this.day;
    const names = bands.map((band, index) => [`${index}`, bandName(band, index)]);
    const scales = this.offered().map((name) => [name, SCALE_NAMES[name] ?? name]);
    const onScale = (scale) => this.change({ scale }, [scale, this.scale].includes("colour"));
    const choices = el(
      ".row",
      bands.length > 1 &&
        this.scale !== "colour" &&
        select("Band", names, `${this.band}`, (band) => this.change({ band: +band }, true)),
      select("Colour scale", scales, this.scale, onScale),
    );
    if (this.scale === "classes")
      return fill(this.node, section("Colour", choices, this.classes()));
    const figure = el(".spread", this.histogram());
    const input = (end, label) => {
      const onchange = ({ target }) => {
        if (target.value === "") return;
        this[end] = +target.value;
        this.remember();
        fill(figure, this.histogram());
        this.onchange();
      };
      return el("input", {
        type: "number",
        step: "any",
        value: this[end],
        "aria-label": label,
        onchange,
      });
    };
    const toExtremes = ({ target }) => {
      fill(target, "Reading…");
      this.toExtremes().then(() => fill(target, "Min–max"));
    };
    choices.append(
      el("button", { onclick: () => this.change({}, true) }, "2–98%"),
      el("button", { "data-name": "extremes", onclick: toExtremes }, "Min–max"),
    );
    const unit = el("small", bands[this.shownBands()[0]].unit);
    const ends = el(
      ".row.ends",
      input("low", "Lowest value"),
      unit,
      input("high", "Highest value"),
    );
    fill(this.node, section("Colour", choices, figure, ends));
  }

  /** An overview's classes at once, and the rare ones when every pixel has been read. */
  classes() {
    const { bands, isExact } = this.day;
    const { classes } = bands[this.band];
    if (!isExact) this.findClasses(this.day);
    const one = ([value, rgb, name]) => swatch(`rgb(${rgb})`, `${value} ${name}`.trim());
    return [
      classes ? el(".swatches", classes.map(one)) : el("small", "Too many classes to list."),
      !isExact && el("small", "Looking for rarer classes…"),
    ];
  }

  /** The day's values, over bars whose ends are those of the stretch. */
  histogram() {
    const ramp = (colours) => el(".ramp", { style: { background: gradient(colours) } });
    const channel = (index, place) => [
      el("small", `${["Red", "Green", "Blue"][place]}: ${bandName(this.day.bands[index], index)}`),
      ramp(["#000", ["#f00", "#0f0", "#00f"][place]]),
    ];
    if (this.scale === "colour") return this.day.rgb.map(channel);
    const bar = ramp(this.scales[this.scale]);
    if (!this.spread() || this.low === this.high) return bar;
    const { counts, span } = this.spread();
    const [step, most] = [(span[1] - span[0]) / counts.length, Math.max(...counts)];
    const across = (value) => (value - this.low) / (this.high - this.low);
    const column = (count, index) => {
      const [a, b] = [index, index + 0.85].map((place) => across(span[0] + place * step));
      const height = count / most;
      return el("svg:rect", { x: Math.min(a, b), width: Math.abs(b - a), y: 1 - height, height });
    };
    const box = { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" };
    return [el("svg:svg", box, counts.map(column)), bar];
  }
}
