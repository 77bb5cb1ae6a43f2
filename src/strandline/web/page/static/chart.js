// Values through time. Plotly reads markup in its labels, so it is given only numbers and times.

import { el } from "./dom.js";

let loading;

function plotly() {
  loading ??= new Promise((onload, reject) => {
    const onerror = () => ((loading = null), reject(new Error("The chart library did not load.")));
    document.head.append(el("script", { src: "page/static/plotly.js", onload, onerror }));
  });
  return loading;
}

/** `values` and `nonDetects` are each [times, numbers]. `onPick` is given a clicked point's index. */
export async function chart(node, signal, { values, nonDetects, areDays, onPick }) {
  await plotly();
  if (signal.aborted) return;
  const colour = (name) => getComputedStyle(node).getPropertyValue(`--${name}`);
  // As text, or Plotly would move them into the browser's time zone.
  const trace = ([times, y]) => ({ x: times.map((time) => new Date(time).toISOString()), y });
  const when = areDays ? "%Y-%m-%d" : "%Y-%m-%d %H:%M UTC";
  const traces = [
    {
      ...trace(values),
      mode: values[0].length > 90 ? "lines" : "lines+markers",
      line: { color: colour("accent"), width: 1.6 },
      marker: { size: 6 },
      hovertemplate: `%{x|${when}}<br><b>%{y}</b><extra></extra>`,
    },
    nonDetects && {
      ...trace(nonDetects),
      mode: "markers",
      marker: { symbol: "triangle-down-open", size: 8, color: colour("stale") },
      hovertemplate: `%{x|${when}}<br>not detected, under <b>%{y}</b><extra></extra>`,
    },
  ];
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true };
  const isShort = areDays && Date.parse(values[0].at(-1)) - Date.parse(values[0][0]) < 5 * 86400000;
  const layout = {
    height: 170,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    font: { family: getComputedStyle(node).fontFamily, size: 11, color: colour("muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: "x",
    xaxis: {
      ...axis,
      type: "date",
      nticks: 5,
      showgrid: false,
      ...(isShort && { dtick: 86400000 }),
    },
    yaxis: { ...axis, fixedrange: true },
  };
  const options = { displayModeBar: false, responsive: true, showTips: false };
  await Plotly.newPlot(node, traces.filter(Boolean), layout, options);
  if (onPick) node.on("plotly_click", ({ points }) => onPick(points[0].pointIndex));
  signal.addEventListener("abort", () => Plotly.purge(node));
}
