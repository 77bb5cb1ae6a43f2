// Which of a table's rows are wanted: a search, filters, and one value of each facet.

import { checkbox, el, fill, select } from "./dom.js";

const OPERATORS = ["=", "!=", "<", "<=", ">", ">=", "contains", "empty", "not empty"];
const pairs = (names) => names.map((name) => [name, name]);

export class Selection {
  #facets = el(".row");
  #chips = el(".row");

  /** `frame()` gives the bounds of the map, if there is one. */
  constructor(view, table, frame, onchange) {
    Object.assign(this, { view, table, frame, onchange });
    let typing;
    const oninput = ({ target }) => {
      clearTimeout(typing);
      typing = setTimeout(() => this.set({ search: target.value || null }), 200);
    };
    const search = el("input", {
      ...{ type: "search", maxlength: 200, placeholder: "Search", "aria-label": "Search" },
      value: view.asked.get("search"),
      oninput,
    });
    const inView = (isOn) => this.set({ within: isOn ? "map" : null });
    this.node = el(
      ".row.tools",
      search,
      this.#facets,
      this.#form(),
      frame && checkbox("In view", this.isWithinMap, inView),
      this.#chips,
    );
    this.draw();
  }

  get isWithinMap() {
    return Boolean(this.frame) && this.view.asked.has("within");
  }

  /** Each is a column, an operator and a value. */
  get filters() {
    try {
      return JSON.parse(this.view.asked.get("filters") ?? "[]").map((each) =>
        [...each].map(String),
      );
    } catch {
      this.view.say(this, "The address has damaged filters, which are left out.");
      return [];
    }
  }

  /** Each facet with its chosen value: at first the commonest, or the latest date. "" is all. */
  get facets() {
    const kinds = new Map(this.table.columns);
    return this.table.facets.flatMap(([column, tally]) => {
      const values = tally.map(([value]) => String(value));
      const usual = kinds.get(column) === "date" ? values.toSorted().at(-1) : values[0];
      const asked = this.view.asked.get(`only.${column}`);
      const isChoice = values.length > 1 || (asked && asked !== usual);
      return isChoice ? [{ column, values: values.toSorted(), chosen: asked ?? usual }] : [];
    });
  }

  query() {
    const only = this.facets
      .filter(({ chosen }) => chosen)
      .map(({ column, chosen }) => [column, "=", chosen]);
    const filters = [...only, ...this.filters];
    return {
      search: this.view.asked.get("search"),
      filters: filters.length ? JSON.stringify(filters) : null,
      within: this.isWithinMap ? this.frame() : null,
    };
  }

  set(values) {
    this.view.remember({ ...values, offset: null });
    this.view.say(this, null);
    this.draw();
    this.onchange();
  }

  #setFilters(filters) {
    this.set({ filters: filters.length ? JSON.stringify(filters) : null });
  }

  #form() {
    const columns = this.table.columns.map(([name]) => name);
    const column = select("Filter column", pairs(columns), columns[0], () => {});
    const operator = select("Filter operator", pairs(OPERATORS), "=", () => {});
    const add = () => {
      const given = operator.value.endsWith("empty") ? "" : value.value;
      this.#setFilters([...this.filters, [column.value, operator.value, given]]);
      value.value = "";
    };
    const onkeydown = ({ key }) => key === "Enter" && add();
    const value = el("input", {
      type: "text",
      placeholder: "Value",
      "aria-label": "Filter value",
      onkeydown,
    });
    return el(".row", column, operator, value, el("button", { onclick: add }, "Filter"));
  }

  draw() {
    const facet = ({ column, values, chosen }) => {
      const gone = chosen && !values.includes(chosen) ? [[chosen, `${chosen} (gone)`]] : [];
      const options = [...gone, ...pairs(values), ["", `Every ${column}`]];
      const choice = select(`Shown ${column}`, options, chosen, (value) =>
        this.set({ [`only.${column}`]: value }),
      );
      return el("label", `Shown ${column}`, choice);
    };
    const chip = (filter, index, all) => {
      const text = filter.join(" ").trim();
      const onclick = () => this.#setFilters(all.toSpliced(index, 1));
      return el("button.chip", { "aria-label": `Remove ${text}`, onclick }, `${text} ×`);
    };
    // Or the address would show another date, or parameter, after the next run.
    for (const { column, chosen } of this.facets)
      this.view.remember({ [`only.${column}`]: chosen });
    fill(this.#facets, this.facets.map(facet));
    fill(this.#chips, this.filters.map(chip));
  }
}
