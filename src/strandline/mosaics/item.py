"""A day's STAC item and thumbnail, made from its COG alone."""

from __future__ import annotations

import posixpath
from datetime import datetime
from typing import Any

from strandline.core import stac
from strandline.mosaics import stac_fields
from strandline.mosaics.cog_metadata import read_inputs
from strandline.mosaics.periods import UNDATED, Periods
from strandline.mosaics.stored import StoredDay
from strandline.raster.cog.reader import Cog
from strandline.raster.footprint import footprint
from strandline.raster.preview import picture, read_preview
from strandline.store import Store

COG_TYPE = "image/tiff; application=geotiff; profile=cloud-optimized"


def write_item(store: Store, stored: StoredDay) -> None:
    keys = stored.keys
    size = stored.files[keys.cog].size
    cog = Cog(store, keys.cog, size)
    grid, values = read_preview(cog)
    outline = footprint(grid, values, cog.grid.bounds)
    inputs = read_inputs(store, keys.cog)
    used = [each for each in inputs if each.status == "used"]
    used = [each for each in used if datetime.fromisoformat(each.start) != UNDATED] or used
    start = min((each.start for each in used), key=datetime.fromisoformat)
    end = max((each.end for each in used), key=datetime.fromisoformat)
    periods = Periods.of_settings(stored.metadata.settings if stored.metadata else {})
    if periods.length not in ("day", "all"):
        days = periods.around(keys.day)
        start, end = f"{days.first}T00:00:00Z", f"{days.last}T23:59:59Z"
    assets = {
        "data": _asset(keys.cog, COG_TYPE, "data")
        | {"file:size": size, "bands": stac_fields.bands(cog.layout)},
        "thumbnail": _asset(keys.thumbnail, "image/png", "thumbnail"),
    }
    if stored.metadata and stored.metadata.settings.get("provenance"):
        meaning = "Each pixel's granule: its place, from 1, in strandline:granules."
        assets["provenance"] = _asset(keys.provenance, COG_TYPE, "metadata") | {"title": meaning}
    collection = "../../../collection.json"
    store.put(keys.thumbnail, picture(values, cog.layout))
    store.put_json(
        keys.item,
        {
            "type": "Feature",
            "stac_version": stac.VERSION,
            "stac_extensions": [
                stac_fields.PROJECTION,
                *stac_fields.band_extensions(cog.layout),
                stac.extension("file", "2.1.0"),
            ],
            "id": keys.id,
            "collection": keys.product,
            **stac_fields.place(outline),
            "properties": {
                "datetime": start,
                "start_datetime": start,
                "end_datetime": end,
                **stac_fields.projection(cog.grid),
                stac.STAMP: stored.stamp,
                "strandline:granules": [
                    {
                        key: value
                        for key, value in each.row().items()
                        if value and key not in ("version", "outline")
                    }
                    for each in inputs
                ],
            },
            "assets": assets,
            "links": [
                stac.link("root", f"../../../../../{stac.ROOT}"),
                stac.link("parent", collection),
                stac.link("collection", collection),
            ],
        },
    )


def _asset(key: str, media_type: str, role: str) -> dict[str, Any]:
    return {"href": f"./{posixpath.basename(key)}", "type": media_type, "roles": [role]}
