"""Finds a dataset's Zarr store in Copernicus Marine's static catalogue."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urljoin

from strandline.errors import SourceError
from strandline.formats.iso_times import parse_utc
from strandline.net.session import Request, Session, read_json
from strandline.settings import suggest

CONFIG_URL = "https://stac.marine.copernicus.eu/clients-config-v1"


class DatasetVersion(NamedTuple):
    """One version of a dataset, and the store that is chunked for maps."""

    label: str
    store_url: str
    updating_from: datetime | None
    """The time from which its steps are being rewritten, while an update is under way."""


def find_version(session: Session, url: str, dataset: str, label: str | None) -> DatasetVersion:
    """Look up a version of a dataset: the one with `label`, or else the newest that is released."""
    items = dict(_item_urls(session, url, dataset))
    if label and label not in items:
        raise SourceError(f"{dataset} has no version '{label}'. {suggest(label, sorted(items))}")
    now = datetime.now(UTC)
    for each in [label] if label else sorted(items, reverse=True):
        # A product can still link to a version that is gone.
        request = Request(items[each], accept=(403, 404))
        item = session.call(request, lambda reply: reply.is_success and read_json(reply))
        if not item or "timeChunked" not in item["assets"]:
            continue
        released, retired, updating = (
            _time(item, f"admp_{key}_date") for key in ("released", "retired", "updating_start")
        )
        if label or ((released or now) <= now <= (retired or now)):
            store_url = urljoin(items[each], item["assets"]["timeChunked"]["href"])
            return DatasetVersion(each, store_url, updating)
    raise SourceError(f"{dataset} has no current version with a Zarr store of maps. Check it.")


def _time(item: dict[str, Any], key: str) -> datetime | None:
    return parse_utc(text) if (text := item.get("properties", {}).get(key)) else None


def _item_urls(session: Session, url: str, dataset: str) -> Iterator[tuple[str, str]]:
    """Yield each version's label and the address of its STAC item, from the first catalogue."""
    known: list[str] = []
    for catalogue in session.json(Request(url))["catalogues"]:
        mapping = session.json(Request(catalogue["idMapping"]))
        known += mapping
        products = mapping.get(dataset) or []
        for name in products.split(",") if isinstance(products, str) else products:
            address = f"{catalogue['stacRoot'].rstrip('/')}/{name}/product.stac.json"
            for link in session.json(Request(address))["links"]:
                found = re.search(rf"(?:^|/){re.escape(dataset)}(?:_(\d{{6}}))?/", link["href"])
                if link["rel"] == "item" and found:
                    yield found[1] or "", urljoin(address, link["href"])
        if products:
            return
    raise SourceError(f"Copernicus Marine has no dataset '{dataset}'. {suggest(dataset, known)}")
