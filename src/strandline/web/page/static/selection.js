// Which of a table's rows are wanted: a search, filters, and one value of each facet.

import { checkbox, el, fill, select } from "./dom.js";

const OPERATORS = ["=", "!=", "<", "<=", ">", ">=", "contains", "empty", "not empty"];
const NOT_GIVEN = "not given";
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

  /**
   * Each facet that leaves a choice, with its values among the rows that the earlier ones leave.
   * The chosen one is at first the commonest, or the latest date. "" is all.
   */
  get facets() {
    const kinds = new Map(this.table.columns);
    let [left, isMixed] = [this.table.combinations, false];
    return this.table.facets.flatMap((column, index) => {
      const isDate = kinds.get(column) === "date";
      // Every parameter means every unit too.
      if (isMixed && !isDate) return [];
      const valueOf = (combination) => String(combination[index] ?? "") || NOT_GIVEN;
      const counts = new Map();
      for (const each of left)
        counts.set(valueOf(each), (counts.get(valueOf(each)) ?? 0) + each.at(-1));
      const values = [...counts.keys()].sort();
      const commonest = values.toSorted((a, b) => counts.get(b) - counts.get(a))[0];
      const usual = isDate ? values.findLast((each) => each !== NOT_GIVEN) : commonest;
      const chosen = this.view.asked.get(`only.${column}`) ?? usual;
      if (values.length < 2 && (!chosen || chosen === usual)) return [];
      if (chosen) left = left.filter((each) => valueOf(each) === chosen);
      else isMixed = true;
      return [{ column, values, chosen, isDate, isGone: Boolean(chosen) && !counts.has(chosen) }];
    });
  }

  #choose(column, value) {
    this.view.remember({ [`only.${column}`]: value });
    // A unit or a date that does not go with the new choice gives way to the usual one.
    for (const later of this.table.facets.slice(this.table.facets.indexOf(column) + 1))
      if (this.facets.some((facet) => facet.column === later && facet.isGone))
        this.view.remember({ [`only.${later}`]: null });
    this.set({});
  }

  query() {
    const only = this.facets
      .filter(({ chosen }) => chosen)
      .map(({ column, chosen }) => [column, ...(chosen === NOT_GIVEN ? ["empty"] : ["=", chosen])]);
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
    return el(".filter", column, operator, value, el("button", { onclick: add }, "Filter"));
  }

  draw() {
    const facet = ({ column, values, chosen, isGone }) => {
      const gone = isGone ? [[chosen, `${chosen} (gone)`]] : [];
      const options = [...gone, ...pairs(values), ["", `Every ${column}`]];
      const choice = select(`Shown ${column}`, options, chosen, (value) =>
        this.#choose(column, value),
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
