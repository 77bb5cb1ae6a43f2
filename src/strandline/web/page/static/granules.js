// A day's granules: a list to search, and their footprints.

import { checkbox, counted, el, fill, section } from "./dom.js";
import { latLngs } from "./map.js";

const FOOTPRINT = { color: "#ffc35c", weight: 1.3, fillOpacity: 0, interactive: false };

export function granuleList(view, map) {
  const [node, footprints] = [el(""), L.layerGroup()];
  const list = el("ul.granules", { tabindex: 0, "aria-label": "Granules" });
  const oninput = () => {
    const wanted = search.value.toLowerCase();
    for (const item of list.children)
      item.hidden = !item.textContent.toLowerCase().includes(wanted);
  };
  const search = el("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": "Find a granule",
    oninput,
  });

  function toggle(isOn) {
    view.remember({ footprints: isOn ? null : "off" });
    if (isOn) footprints.addTo(map);
    else footprints.remove();
  }

  function item({ name, start, status, reason, outline }) {
    const shape = L.polygon(latLngs(outline), {
      ...FOOTPRINT,
      dashArray: status === "used" ? null : "4 5",
    });
    if (outline.length) shape.addTo(footprints);
    const light = (isOn) => () =>
      shape.setStyle({ weight: isOn ? 3 : 1.3, fillOpacity: isOn ? 0.2 : 0 });
    const when = start.slice(view.line.unit === "day" ? 11 : 0, 16).replace("T", " ");
    const what = [`${when} UTC`, status, reason].filter(Boolean).join(" · ");
    const attributes = { title: name, onmouseenter: light(true), onmouseleave: light(false) };
    return el("li", attributes, el("span", name), el("small", what));
  }

  function show(granules) {
    footprints.clearLayers();
    fill(list, granules.map(item));
    oninput();
    const isOn = !view.asked.has("footprints");
    const title = [counted(granules.length, "granule"), checkbox("Footprints", isOn, toggle)];
    fill(
      node,
      granules.length > 0 && section(title, (granules.length > 8 || search.value) && search, list),
    );
    toggle(isOn);
  }
  return { node, show };
}
