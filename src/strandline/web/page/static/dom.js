// Elements, requests and formats. Text only ever enters the page as text nodes.

/** `el("a.link", {href}, "text")`. Attributes named `on...` are listeners. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag || "div");
  if (classes.length) node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...rest);
}

/** Replaces a node's children. If one had the focus, its like among the new ones takes it. */
export function fill(node, ...children) {
  const active = document.activeElement;
  const had = active !== node && node.contains(active) && identity(active);
  node.replaceChildren(...children.flat(Infinity).filter((each) => each || each === 0));
  if (had) {
    const candidates = [...node.querySelectorAll(active.localName)];
    const heir = candidates.find((each) => identity(each) === had) ?? node.closest("[tabindex]");
    heir?.focus({ preventScroll: true });
  }
  return node;
}

const identity = (node) =>
  node.ariaLabel ?? node.getAttribute("href") ?? node.dataset.name ?? node.textContent;

/** A button that keeps the focus when it has nowhere to go, which a disabled one would not. */
export function stepper(label, sign, step) {
  const onclick = () => node.ariaDisabled === "true" || step();
  const node = el("button", { "aria-label": label, onclick }, sign);
  return node;
}

export const checkbox = (label, checked, onchange) =>
  el(
    "label",
    el("input", {
      type: "checkbox",
      checked,
      "data-name": label,
      onchange: ({ target }) => onchange(target.checked),
    }),
    label,
  );

export const swatch = (background, text, count) =>
  el("span", el("i", { style: { background } }), text, count != null && el("small", whole(count)));

/** Numbers from an address, or null unless there are just so many. */
export function numbers(text, count) {
  const found = text?.split(",").map((each) => (each === "" ? NaN : Number(each))) ?? [];
  return found.length === count && found.every(Number.isFinite) ? found : null;
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export async function get(path, query, signal) {
  const reply = await fetch(address(`page/${path}`, query), { signal }).catch((error) => {
    const silence = new Error("The server does not answer. Is it still running?");
    throw signal?.aborted ? error : Object.assign(silence, { isCutOff: true });
  });
  if (reply.ok) return reply.json();
  const { detail } = await reply.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered ${reply.status}.`);
}

/** A `get` of one path, which asks again only when the query or the view's data have changed. */
export function lastAnswer(view, path) {
  let [asked, answer] = [];
  return async (query, signal) => {
    const key = JSON.stringify([query, view.revision]);
    if (key !== asked) [answer, asked] = [await get(path, query, signal), key];
    return answer;
  };
}

/** Wraps `work(signal, ...)` so that each call cancels the one before, as does leaving the view. */
export function latest(view, work) {
  let last;
  return async (...values) => {
    last?.abort();
    last = new AbortController();
    const signal = AbortSignal.any([view.signal, last.signal]);
    try {
      await work(signal, ...values);
      view.say(work, null);
    } catch (error) {
      view.wasCutOff ||= error.isCutOff;
      if (!signal.aborted) view.say(work, error.message);
    }
  };
}

export function select(label, options, chosen, onchange) {
  const attributes = { "aria-label": label, onchange: (event) => onchange(event.target.value) };
  const option = ([value, text]) => el("option", { value, selected: value === chosen }, text);
  return el("select", attributes, options.map(option));
}

export const section = (title, ...children) => el("section", el("h2", title), children);

export function facts(pairs) {
  const shown = (value) =>
    value == null ? el("dd.muted", "–") : el("dd", { title: value }, brief(value));
  return el(
    "dl",
    pairs.map(([name, value]) => [el("dt", name), shown(value)]),
  );
}

export const whole = (count) => count.toLocaleString("en");
export const rounded = (value, digits = 4) => Number(value.toPrecision(digits));
/** A value as it was given, unless it has the long tail of a calculation: over `most` digits. */
export function brief(value, most = 10) {
  if (typeof value !== "number") return String(value ?? "");
  if (Number.isInteger(value) || rounded(value, most) === value) return String(value);
  return String(rounded(value, Math.max(6, Math.ceil(Math.log10(Math.abs(value))) + 1)));
}
export const counted = (count, unit) =>
  `${whole(count)} ${unit}${count === 1 || unit.endsWith("s") ? "" : "s"}`;

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${rounded(size / 1000 ** power, 3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function ago(seconds) {
  const units = { year: 31557600, month: 2629800, day: 86400, hour: 3600, minute: 60 };
  const [unit, length] = Object.entries(units).find(([, each]) => seconds >= 2 * each) ?? [];
  return unit ? `${counted(Math.floor(seconds / length), unit)} ago` : "just now";
}

export const moment = (iso) => `${iso.slice(0, 16).replace("T", " ")} UTC`;

export const gradient = (colours) => `linear-gradient(to right, ${colours.join(",")})`;

const STATES = {
  ok: "OK",
  stale: "Stale",
  behind: "Behind",
  partial: "Partial",
  empty: "No data",
  failed: "Failed",
  unknown: "Unknown",
};
export const missing = ({ missing_sources: names }) =>
  names?.length > 0 && el("small.warn", `Missing source: ${names.join(", ")}`);
export const badge = ({ state, is_late }) =>
  state &&
  el(`span.badge.${state}`, STATES[state] + (is_late && state !== "stale" ? ", late" : ""));
export const dot = ({ state }) =>
  el(`span.dot.${state}`, { role: "img", "aria-label": STATES[state], title: STATES[state] });
export const freshness = (line) => (line.newest ? `Newest data ${ago(line.age_seconds)}` : null);
export const linkTo = (line, query) =>
  address(`#/${line.role}/${encodeURIComponent(line.name)}`, query);
