// The selected rows, a page at a time. The server sorts them.

import { address, brief, el, fill, get, lastAnswer, latest, stepper, whole } from "./dom.js";

export function rowsOf(view, source, selection, pick) {
  const [head, body, place] = [el("thead"), el("tbody"), el("small", { role: "status" })];
  const download = el("a", { download: "" }, "Download CSV");
  const offset = () => Math.max(0, Number.parseInt(view.asked.get("offset")) || 0);
  const turn = (by) => () => {
    view.remember({ offset: Math.max(0, offset() + by * source.table.page_size) || null });
    load();
  };
  const [before, after] = [
    stepper("Previous rows", "‹", turn(-1)),
    stepper("Next rows", "›", turn(1)),
  ];
  const countOf = lastAnswer(view, `${source.root}/count`);
  let chosen;
  const sort = view.asked.get("sort");
  if (sort && !source.table.columns.some(([name]) => name === sort)) {
    view.say(head, `The column ${sort} is gone.`);
    view.remember({ sort: null, descending: null });
  }

  function header(name) {
    const isSorted = view.asked.get("sort") === name;
    const isDescending = isSorted && view.asked.has("descending");
    const onclick = () => {
      const descending = isSorted && !isDescending ? true : null;
      view.remember({ sort: isDescending ? null : name, descending, offset: null });
      view.say(head, null);
      load();
    };
    const order = isSorted && (isDescending ? "descending" : "ascending");
    return [{ scope: "col", "aria-sort": order }, el("button", { onclick }, name)];
  }

  function draw(rows, isWhole) {
    const shown = source.table.columns
      .map(([name, kind], index) => ({
        name,
        index,
        style: /int|float/.test(kind) ? ".number" : "",
      }))
      .filter(({ index }) => !isWhole || rows.some(({ values }) => values[index] != null));
    const row = ({ id, values }) => {
      const cell = ({ index, style }, position) => {
        const text = brief(values[index]);
        const isButton = id && !position;
        return el(`td${style}`, isButton ? el("button", { "data-name": id }, text || "–") : text);
      };
      return el("tr", id ? { "data-id": id, onclick: () => pick(id) } : {}, shown.map(cell));
    };
    fill(
      head,
      el(
        "tr",
        shown.map(({ name, style }) => el(`th${style}`, ...header(name))),
      ),
    );
    fill(body, rows.map(row));
    highlight(chosen);
  }

  function noRows() {
    const only = selection.facets.filter(({ chosen }) => chosen);
    return ["No rows", ...only.map(({ column, chosen }) => `${column} ${chosen}`)].join(" · ");
  }

  const load = latest(view, async (signal) => {
    const wanted = { name: source.name, ...selection.query() };
    const order = { sort: view.asked.get("sort"), descending: view.asked.get("descending") };
    const start = offset();
    download.href = address(`page/${source.root}/download`, { ...wanted, ...order });
    const { rows, has_more } = await get(
      `${source.root}/rows`,
      { ...wanted, ...order, offset: start },
      signal,
    );
    [before.ariaDisabled, after.ariaDisabled] = [start === 0, !has_more];
    draw(rows, rows.length > 0 && rows.length === source.table.count);
    const range = `Rows ${whole(start + 1)} to ${whole(start + rows.length)}`;
    fill(place, rows.length ? range : start ? "No rows this far on" : noRows());
    if (!rows.length) return;
    // The rows do not wait for their count, which takes a pass over the table.
    const count = has_more ? await countOf(wanted, signal) : start + rows.length;
    fill(place, `${range} of ${whole(count)}`);
  });

  function highlight(id) {
    chosen = id;
    for (const each of body.children)
      each.classList.toggle("chosen", id != null && each.dataset.id === id);
  }

  const scroll = el(
    ".scroll",
    { tabindex: 0, role: "group", "aria-label": "Rows" },
    el("table", head, body),
  );
  const pager = el(".row.pager", place, download, before, after);
  return { node: el(".rows", selection.node, scroll, pager), load, highlight };
}
