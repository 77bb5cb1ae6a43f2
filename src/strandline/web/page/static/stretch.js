// The controls that decide a raster's colours: band, scale and stretch. The address holds them.

import { el, fill, gradient, latest, numbers, rounded, section, select, swatch } from "./dom.js";

const SCALE_NAMES = { colour: "red, green, blue" };
const CHANNELS = { Red: "#f00", Green: "#0f0", Blue: "#00f" };
const MOST_CLASSES = 256;
export const bandName = (band, index) => band.name || `Band ${index + 1}`;
/** Text that is the same for days whose values compare. */
export const bandsOf = (day) => JSON.stringify(day.bands.map(({ name, unit }) => [name, unit]));

export class Stretch {
  node = el("");
  /** The classes in the order first seen, which gives each its colour where there is no palette. */
  #order = [];

  /** `exact(date, signal)` gives each band's extremes and classes from all of a day's pixels. */
  constructor(view, exact, onchange) {
    Object.assign(this, { view, onchange, scales: view.project.scales });
    this.scale = view.asked.get("scale");
    [this.low, this.high] = numbers(view.asked.get("stretch"), 2) ?? [];
    this.toExtremes = latest(view, async (signal) => {
      const all = await exact(this.day.date, signal);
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
    this.findClasses = latest(view, async (signal, days) => {
      for (const day of days) {
        for (const [index, { classes }] of (await exact(day.date, signal)).entries())
          day.bands[index].classes &&= classes;
        day.isExact = true;
      }
      const known = String(this.#order);
      this.draw();
      if (String(this.#order) !== known) this.onchange();
    });
  }

  /** How the address names a band: by its own name, which lasts if the bands are reordered. */
  #keyOf(index) {
    const names = this.day.bands.map(({ name }) => name);
    const isOwn = names[index] && names.indexOf(names[index]) === names.lastIndexOf(names[index]);
    return isOwn ? names[index] : `${index + 1}`;
  }

  /** The index of the band that the address names, or -1 if it is gone. */
  #asked(name, usual) {
    const key = this.view.asked.get(name);
    if (key == null) return usual;
    const named = this.day.bands.findIndex((_, index) => this.#keyOf(index) === key);
    return named < 0 && this.day.bands[key - 1] ? key - 1 : named;
  }

  /** The stretch of the first day shown is kept for the others, so that days compare. */
  show(day, other) {
    const quantities = () => bandsOf({ bands: this.shownBands().map((at) => this.day.bands[at]) });
    const before = this.day && quantities();
    [this.day, this.days] = [day, [day, other].filter(Boolean)];
    const names = ["band", ...Object.keys(CHANNELS).map((each) => each.toLowerCase())];
    const usual = [0, ...(day.rgb ?? [0, 1, 2])];
    const found = names.map((name, at) => this.#asked(name, usual[at]));
    const gone = this.view.asked.get(names[found.indexOf(-1)]);
    [this.band, ...this.rgb] = found.map((index, at) => (index < 0 ? usual[at] : index));
    this.isStandIn = Boolean(gone);
    this.view.say(this, gone ? `Band ${gone} is gone, so another is shown.` : null);
    if (!this.offered().includes(this.scale)) {
      if (this.scale) this.low = null;
      this.scale = day.rgb ? "colour" : this.usualScale();
    }
    if (gone || (before != null && before !== quantities())) this.low = null;
    if (this.low == null && day.is_picture && this.scale === "colour")
      [this.low, this.high] = [0, 255];
    if (this.low == null) this.toUsual();
    this.draw();
  }

  usualScale() {
    const { is_classes, classes } = this.day.bands[this.band];
    return is_classes && classes ? "classes" : "grey";
  }

  offered() {
    const { bands } = this.day;
    const own = [bands[this.band].classes && "classes", bands.length > 2 && "colour"];
    return [...own.filter(Boolean), ...Object.keys(this.scales)];
  }

  shownBands() {
    return this.scale === "colour" ? this.rgb : [this.band];
  }

  toUsual() {
    const spreads = this.shownBands().flatMap((index) => this.day.bands[index].spread ?? []);
    if (!spreads.length) return;
    const [low, high] = [
      Math.min(...spreads.map((each) => each.low)),
      Math.max(...spreads.map((each) => each.high)),
    ];
    const size = Math.max(Math.abs(low), Math.abs(high));
    const digits = Math.min(12, 3 + Math.ceil(Math.log10(size / (high - low)) || 0));
    [this.low, this.high] = [low, high].map((value) => rounded(value, digits));
  }

  query() {
    const { scale, low, high } = this;
    const classes = scale === "classes" ? this.#order.join() : null;
    return { bands: this.shownBands().join(), scale, low, high, classes };
  }

  change(values, isUsual) {
    Object.assign(this, values, { isStandIn: false });
    this.view.say(this, null);
    const isOwn = this.scale === "classes" || this.usualScale() === "classes";
    if ("band" in values && isOwn) [this.scale, this.#order] = [this.usualScale(), []];
    if (isUsual) this.toUsual();
    this.draw();
    this.onchange();
  }

  remember() {
    const { scale, low, high } = this;
    const stretch = low == null || scale === "classes" ? null : `${low},${high}`;
    const band = scale !== "colour" && this.day.bands.length > 1 ? this.#keyOf(this.band) : null;
    const [red, green, blue] = scale === "colour" ? this.rgb.map((each) => this.#keyOf(each)) : [];
    // The address keeps a band that this day lacks, since the next day may have it.
    if (!this.isStandIn) this.view.remember({ band, red, green, blue, scale, stretch });
  }

  #bandMenu(label, chosen, onchange) {
    const names = this.day.bands.map((band, index) => [`${index}`, bandName(band, index)]);
    return select(label, names, `${chosen}`, (band) => onchange(+band));
  }

  draw() {
    this.remember();
    const { bands } = this.day;
    const scales = this.offered().map((name) => [name, SCALE_NAMES[name] ?? name]);
    const onScale = (scale) => this.change({ scale }, [scale, this.scale].includes("colour"));
    const choices = el(
      ".row",
      bands.length > 1 &&
        this.scale !== "colour" &&
        this.#bandMenu("Band", this.band, (band) => this.change({ band }, true)),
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
    const units = new Set(this.shownBands().map((index) => bands[index].unit));
    const unit = el("small", units.size > 1 ? "mixed units" : [...units]);
    const ends = el(
      ".row.ends",
      input("low", "Lowest value"),
      unit,
      input("high", "Highest value"),
    );
    fill(this.node, section("Colour", choices, figure, ends));
  }

  /** The classes of the days in view: their overviews' at once, and the rare ones when found. */
  classes() {
    const lists = this.days.map((day) => day.bands[this.band].classes);
    const all = lists.flatMap((list, at) => (list ?? []).map((each) => [...each, this.days[at]]));
    const values = [...new Set(all.map(([value]) => value))].sort((one, other) => one - other);
    this.#order = [...new Set([...this.#order, ...values])];
    if (this.#order.length > MOST_CLASSES) this.#order = values.slice(0, MOST_CLASSES);
    const unread = this.days.filter((day) => !day.isExact);
    if (unread.length) this.findClasses(unread);
    // Two days may give one value different colours or names. It is then listed for each.
    const one = (value) => {
      const usual = this.view.project.class_colours[this.#order.indexOf(value)];
      const looks = all
        .filter((each) => each[0] === value)
        .map(([, own, name, { date }]) => [
          `rgb(${own ?? usual})`,
          `${value} ${name}`.trim(),
          date,
        ]);
      if (looks.every(([colour, text]) => colour === looks[0][0] && text === looks[0][1]))
        return swatch(...looks[0].slice(0, 2));
      return looks.map(([colour, text, date]) => swatch(colour, `${text} (${date})`));
    };
    const isListed = lists.every(Boolean) && values.length <= MOST_CLASSES;
    return [
      isListed ? el(".swatches", values.map(one)) : el("small", "Too many classes to list."),
      unread.length > 0 && el("small", "Looking for rarer classes…"),
    ];
  }

  /** The day's values, over bars whose ends are those of the stretch. */
  histogram() {
    const ramp = (colours) => el(".ramp", { style: { background: gradient(colours) } });
    const channel = ([name, colour], place) => {
      const onchange = (band) => this.change({ rgb: this.rgb.with(place, band) }, true);
      const menu = this.#bandMenu(name, this.rgb[place], onchange);
      return el("label.channel", el("small", name), menu, ramp(["#000", colour]));
    };
    if (this.scale === "colour") return Object.entries(CHANNELS).map(channel);
    const [bar, { spread }] = [ramp(this.scales[this.scale]), this.day.bands[this.band]];
    if (!spread || this.low === this.high) return bar;
    const { counts, span } = spread;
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
