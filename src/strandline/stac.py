"""The root of a store's STAC catalogue, which every kind of product shares."""

from __future__ import annotations

from typing import Any

from strandline.store import Store

VERSION = "1.1.0"
ROOT = "catalog.json"


def link(rel: str, href: str, **more: Any) -> dict[str, Any]:
    kind = "application/geo+json" if rel == "item" else "application/json"
    return {"rel": rel, "href": href, "type": kind, **more}


def extension(name: str, version: str) -> str:
    return f"https://stac-extensions.github.io/{name}/v{version}/schema.json"


def is_in_root(store: Store, key: str) -> bool:
    links = (store.get_json(ROOT) or {}).get("links", [])
    return any(each.get("href") == f"./{key}" for each in links)


def add_to_root(store: Store, rel: str, key: str, title: str) -> None:
    """Link to a collection or item, keeping whatever else other projects or people have added."""
    with store.lock("catalog"):
        if is_in_root(store, key):
            return
        root = store.get_json(ROOT) or {
            "type": "Catalog",
            "stac_version": VERSION,
            "id": "strandline",
            "description": "Products kept up to date by Strandline.",
            "links": [link("root", f"./{ROOT}")],
        }
        root.setdefault("links", []).append(link(rel, f"./{key}", title=title))
        store.put_json(ROOT, root)
