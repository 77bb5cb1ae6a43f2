// Values through time. Plotly reads markup in its labels, so users' text stays in the caption.

import { brief, el } from "./dom.js";

/** Marks for what is not a plain value. Those with no true height lie along the foot. */
const MARKS = {
  non_detects: { sign: "▽", symbol: "triangle-down-open", says: "not detected, at its limit" },
  no_limit: {
    sign: "◇",
    symbol: "diamond-open",
    says: "not detected, no limit given",
    atFoot: true,
  },
  above: { sign: "△", symbol: "triangle-up-open", says: "greater than the value" },
  suspect: { sign: "○", symbol: "circle-open", says: "suspect", size: 13 },
  provisional: { sign: "•", symbol: "circle", says: "provisional", size: 6 },
  failed: {
    sign: "×",
    symbol: "x-thin-open",
    says: "failed or excluded",
    tone: "failed",
    atFoot: true,
  },
};
const MOST_DOTTED = 90;

let loading;

function plotly() {
  loading ??= new Promise((onload, reject) => {
    const onerror = () => ((loading = null), reject(new Error("The chart library did not load.")));
    document.head.append(el("script", { src: "page/static/plotly.js", onload, onerror }));
  });
  return loading;
}

/** A figure, and the function that draws in it once it is on the page. Series are [times, values]. */
export function figure(chart) {
  const entry = (sign, tone, text) =>
    el("span", el("b", { "aria-hidden": "true", style: { color: `var(--${tone})` } }, sign), text);
  const key = [
    ...marksOf(chart).map(([, { sign, tone = "stale", says }]) => entry(sign, tone, says)),
    ...(chart.limits ?? []).map(([name, value]) => entry("┄", "failed", `${name} ${brief(value)}`)),
    chart.trend && entry("╌", "text", "trend"),
    chart.range?.length > 0 && entry("▒", "accent", "least to greatest"),
    ...Object.entries(chart.names ?? {}).map(([value, name]) => el("span", `${value} ${name}`)),
    chart.is_downward && el("span", "depth runs downward"),
  ];
  const plot = el(".chart", { role: "img", "aria-label": inWords(chart) });
  const caption =
    chart.notes &&
    el("figcaption", el("strong", chart.parameter), el("small", chart.notes.join(" · ")));
  return {
    node: el("figure", caption, plot, el("small.marks", key)),
    draw: (signal, onPick) => draw(plot, chart, signal, onPick),
  };
}

const marksOf = (chart) => Object.entries(MARKS).filter(([name]) => chart[name]?.[0].length);
// As text, or Plotly would move times into the browser's zone.
const iso = (time) => new Date(time).toISOString();
const trace = ([times, y]) => ({ x: times.map(iso), y });

function inWords({ parameter, values: [times, values] }) {
  const [first, last] = ["findIndex", "findLastIndex"].map((find) =>
    values[find]((each) => each != null),
  );
  const on = (index) => `${brief(values[index])} on ${iso(times[index]).slice(0, 10)}`;
  return `Chart of ${parameter}: ${first < 0 ? "no measured value" : `from ${on(first)} to ${on(last)}`}`;
}

async function draw(node, chart, signal, onPick) {
  await plotly();
  if (signal.aborted) return;
  const colour = (name) => getComputedStyle(node).getPropertyValue(`--${name}`);
  const when = `%{x|${chart.are_days ? "%Y-%m-%d" : "%Y-%m-%d %H:%M UTC"}}`;
  const [times, values] = chart.values;
  // A line cannot show a value that has a gap on either side.
  const isAlone = (index) => values[index - 1] == null && values[index + 1] == null;
  const size = values.map((_, index) =>
    values.length <= MOST_DOTTED ? 6 : isAlone(index) ? 4 : 0,
  );
  const marked = ([name, { symbol, says, size = 9, tone = "stale", atFoot }]) => ({
    ...trace(chart[name]),
    ...(atFoot && { y: chart[name][1].map(() => 0.05), yaxis: "y2" }),
    name,
    mode: "markers",
    marker: { symbol, size, color: colour(tone) },
    text: chart[name][1].map((value) => brief(value)),
    hovertemplate: `${when}<br><b>%{text}</b> ${says}<extra></extra>`,
  });
  const guide = (name, series, line) => ({
    ...trace(series),
    name,
    mode: "lines",
    line,
    hoverinfo: "skip",
  });
  const all = [times, ...marksOf(chart).map(([name]) => chart[name][0])];
  const ends = all
    .flatMap((each) => (each.length ? [each[0], each.at(-1)] : []))
    .map(iso)
    .sort();
  const traces = [
    {
      ...trace(chart.values),
      name: "values",
      mode: "lines+markers",
      // There is nothing between two classes.
      line: { color: colour("accent"), width: 1.6, shape: chart.are_classes ? "hv" : "linear" },
      marker: { size, opacity: 1, line: { width: 0 } },
      error_y: chart.range?.length > 0 && {
        arrayminus: values.map((value, index) => value - chart.range[0][1][index]),
        array: values.map((value, index) => chart.range[1][1][index] - value),
        color: `${colour("accent")}55`,
        width: 0,
        thickness: 4,
      },
      hovertemplate: `${when}<br><b>%{y}</b><extra></extra>`,
    },
    ...marksOf(chart).map(marked),
    chart.trend && guide("trend", chart.trend, { color: colour("text"), width: 1.4, dash: "dash" }),
  ];
  const limit = ([, y]) => ({
    type: "line",
    ...{ xref: "paper", x0: 0, x1: 1, y0: y, y1: y },
    line: { color: colour("failed"), width: 1.4, dash: "dot" },
  });
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true };
  const isShort = chart.are_days && Date.parse(ends.at(-1)) - Date.parse(ends[0]) < 5 * 86400000;
  const layout = {
    height: 170,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    font: { family: getComputedStyle(node).fontFamily, size: 11, color: colour("muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: "closest",
    shapes: chart.limits?.map(limit),
    xaxis: {
      ...axis,
      type: "date",
      nticks: 5,
      showgrid: false,
      ...(isShort && { dtick: 86400000 }),
    },
    yaxis: {
      ...axis,
      fixedrange: true,
      autorange: chart.is_downward ? "reversed" : true,
      ...(chart.are_classes && {
        tickvals: [...new Set(values)].filter((each) => each != null),
        tickformat: "d",
      }),
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
  const options = { displayModeBar: false, responsive: true, showTips: false };
  await Plotly.newPlot(node, traces.filter(Boolean), layout, options);
  if (onPick) node.on("plotly_click", ({ points }) => onPick(points[0].pointIndex));
  signal.addEventListener("abort", () => Plotly.purge(node));
}
