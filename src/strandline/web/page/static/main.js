// The navigation, which view an address shows, and following a run.

import { address, ago, dot, el, fill, get, linkTo } from "./dom.js";
import { showFeatures } from "./features.js";
import { heading } from "./health.js";
import { showOverview } from "./overview.js";
import { showRaster } from "./raster.js";

/** Each draws a view, and may return a function that draws new data into it. */
const VIEWS = { raster: showRaster, table: showFeatures, sites: showFeatures };
const SHORTEST_WAIT = 2000;
const EDITED =
  "The project file has changed or moved, so this page may be wrong. Restart strandline serve.";

const main = document.querySelector("main");
let project, current;

/** One visit to an address. `asked` is its query, which holds all that the user has chosen. */
class View {
  #leaving = new AbortController();
  #messages = new Map();
  signal = this.#leaving.signal;
  header = el("header.heading");
  alert = el(".alert", { role: "alert" });
  body = el(".body", el("p.blank", "Loading…"));

  constructor(hash) {
    const [path, ...query] = hash.split("?");
    this.path = path.length < 3 ? "#/" : path;
    this.asked = new URLSearchParams(query.join("?"));
  }

  get project() {
    return project;
  }

  get line() {
    return project.lines.find((line) => line.view && linkTo(line) === this.path);
  }

  /** Set some of the address's values. Null removes one. */
  remember(values) {
    for (const [name, value] of Object.entries(values)) {
      if (value == null) this.asked.delete(name);
      else this.asked.set(name, value);
    }
    if (this.signal.aborted || location.hash.split("?")[0] !== this.path) return;
    history.replaceState(null, "", address(this.path, Object.fromEntries(this.asked)));
  }

  /** Show what is wrong with something, until null says that it is well again. */
  say(subject, message) {
    if ((this.#messages.get(subject) ?? null) === message) return;
    this.#messages.set(subject, message);
    const all = [...new Set(this.#messages.values())].filter(Boolean);
    fill(
      this.alert,
      all.map((each) => el("p", each)),
    );
  }

  leave() {
    this.#leaving.abort();
  }
}

function drawFrame(view) {
  const link = (href, ...children) =>
    el("a", { href, "aria-current": href === view.path && "page" }, children);
  const group = (role, title) => {
    const lines = project.lines.filter((line) => line.role === role && line.view);
    const item = (line) =>
      link(linkTo(line), dot(line), el("span", line.name), el("small", line.type));
    return lines.length ? [el("h2", title), lines.map(item)] : null;
  };
  fill(
    document.getElementById("links"),
    link("#/", el("span", "Overview")),
    group("product", "Products"),
    group("source", "Readings"),
    group("table", "Tables"),
  );
  fill(document.getElementById("version"), `Version ${project.version} · read-only`);
  document.title = [view.line?.name ?? project.name, "Strandline"].filter(Boolean).join(" · ");
  view.say(drawFrame, project.is_edited ? EDITED : null);
  if (view.line) fill(view.header, heading(view.line));
}

function showGone({ body, path }) {
  const name = new URLSearchParams(`name=${path.split("/").at(-1)}`).get("name");
  fill(
    body,
    el(".blank", el("h1", name), el("p", "It is gone: this project has nothing of that name.")),
  );
}

async function route() {
  current?.leave();
  const view = (current = new View(location.hash));
  fill(main, view.alert, view.body);
  try {
    project ??= await get("project");
    if (view.signal.aborted) return;
    drawFrame(view);
    document
      .querySelector("[aria-current]")
      ?.scrollIntoView({ block: "nearest", inline: "nearest" });
    if (view.line) main.prepend(view.header);
    view.revision = view.line?.revision;
    const show = VIEWS[view.line?.view] ?? (view.path === "#/" ? showOverview : showGone);
    view.update = await show(view);
  } catch (error) {
    view.wasCutOff ||= error.isCutOff;
    if (!view.signal.aborted) fill(view.body, el("p.blank", { role: "alert" }, error.message));
  }
  view.isDrawn = true;
}

/** A project's text, less the seconds that pass without changing what is shown. */
const digest = (each) =>
  JSON.stringify(each, (name, value) => (name === "age_seconds" ? ago(value) : value));

async function catchUp() {
  const before = digest(project);
  project = await get("project");
  const view = current;
  const hasChanged = digest(project) !== before;
  view.say(catchUp, null);
  if (hasChanged) drawFrame(view);
  const isBehind = view.path === "#/" ? hasChanged : view.revision !== view.line?.revision;
  if (!view.isDrawn || !(isBehind || view.wasCutOff)) return;
  view.revision = view.line?.revision;
  // Any request may have been lost while the server was away, so the view is drawn anew.
  if (view.update && !view.wasCutOff && (view.line || view.path === "#/")) await view.update();
  else await route();
}

/** Asks for the status, leaving the server idle four fifths of the time. */
async function follow() {
  const start = performance.now();
  try {
    if (!document.hidden) await catchUp();
  } catch (error) {
    current.wasCutOff = true;
    current.say(catchUp, error.message);
  }
  setTimeout(follow, Math.max(SHORTEST_WAIT, 4 * (performance.now() - start)));
}

document.querySelector(".skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", route);
route().then(() => setTimeout(follow, SHORTEST_WAIT));
