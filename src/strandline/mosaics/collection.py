"""A product's STAC collection.

Each link to an item repeats its stamp, size, box and times, so that neither planning nor adding
a day has to read every item.
"""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from strandline.core import stac
from strandline.core.stac import STAMP
from strandline.mosaics.stored import StoredDay, product_folder, stored_days
from strandline.store import Store

if TYPE_CHECKING:
    from strandline.mosaics.product import Mosaic

Link = dict[str, Any]


def key_of(product: str) -> str:
    return f"{product_folder(product)}/collection.json"


def items_to_rewrite(store: Store, product: str, days: Mapping[date, StoredDay]) -> dict[date, str]:
    """Return why each day's item or thumbnail must be written, for COGs that are ours."""
    links = _links(store, product, days)
    reasons = {}
    for day, stored in days.items():
        if not stored.stamp:
            continue
        if stored.keys.item not in stored.files:
            reasons[day] = "its STAC item is missing"
        elif day not in links:
            reasons[day] = "its STAC item is out of date"
        elif stored.keys.thumbnail not in stored.files:
            reasons[day] = "its thumbnail is missing"
    return reasons


def why_rewrite(
    store: Store, name: str, product: Mosaic, days: Mapping[date, StoredDay]
) -> str | None:
    """Return why the collection must be written, or None if it is current."""
    written, links = store.get_json(key_of(name)), _links(store, name, days)
    if written is None and not links:
        return None
    if written != _document(name, product, list(links.values())):
        return "the collection is out of date" if written else "the collection is missing"
    return None if stac.is_in_root(store, key_of(name)) else "the root catalogue lacks it"


def rewrite(store: Store, name: str, product: Mosaic) -> int | None:
    """Bring the collection in line with the store, and return its number of days."""
    with store.lock(f"collection-{name}"):
        links = _links(store, name, stored_days(store, name))
        written = store.get_json(key_of(name))
        if written is None and not links:
            return None
        if (document := _document(name, product, list(links.values()))) != written:
            store.put_json(key_of(name), document)
    stac.add_to_root(store, "child", key_of(name), name)
    return len(links)


def _links(store: Store, product: str, days: Mapping[date, StoredDay]) -> dict[date, Link]:
    """A link for each day whose item describes its COG."""
    written = (store.get_json(key_of(product)) or {}).get("links", [])
    known = {(link.get("href"), link.get(STAMP)): link for link in written}

    def link_to(stored: StoredDay) -> Link | None:
        href = f"./{posixpath.relpath(stored.keys.item, product_folder(product))}"
        size = stored.files[stored.keys.item].size
        found: Link = known.get((href, stored.stamp), {})
        if found.get("strandline:size") == size:
            return found
        item = store.get_json(stored.keys.item) or {}
        properties = item.get("properties", {})
        if properties.get(STAMP) != stored.stamp:
            return None
        times = [properties["start_datetime"], properties["end_datetime"]]
        summary = {STAMP: stored.stamp, "strandline:bbox": item["bbox"], "strandline:times": times}
        return stac.link("item", href, title=str(stored.keys.day), **summary) | {
            "strandline:size": size
        }

    described = [each for each in days.values() if each.stamp and each.keys.item in each.files]
    links = zip(described, store.each(link_to, described), strict=True)
    return {stored.keys.day: link for stored, link in links if link}


def _document(name: str, product: Mosaic, links: Sequence[Link]) -> dict[str, Any]:
    """Return the collection's JSON."""
    times = sorted(
        (t for link in links for t in link["strandline:times"]), key=datetime.fromisoformat
    )
    return {
        "type": "Collection",
        "stac_version": stac.VERSION,
        "id": name,
        "title": name,
        "description": product.description or product.periods.title(name),
        "license": product.license,
        "extent": {
            "spatial": {"bbox": [stac.around([link["strandline:bbox"] for link in links])]},
            "temporal": {"interval": [[times[0], times[-1]] if times else [None, None]]},
        },
        "links": [
            stac.link("root", f"../../{stac.ROOT}"),
            stac.link("parent", f"../../{stac.ROOT}"),
            *links,
        ],
    }
