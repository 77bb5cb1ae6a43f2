"""A day's STAC item and thumbnail, made from its COG alone."""

from __future__ import annotations

import math
import posixpath
from dataclasses import asdict
from datetime import datetime
from typing import Any

import shapely

from strandline import stac
from strandline.mosaics.collection import STAMP, around
from strandline.mosaics.holdings import StoredDay
from strandline.mosaics.record import read_inputs
from strandline.raster.cog.reader import Cog
from strandline.raster.crs import describe
from strandline.raster.footprint import footprint
from strandline.raster.grid import Grid
from strandline.raster.preview import glance, picture
from strandline.raster.scene import Layout
from strandline.store import Store

COG_TYPE = "image/tiff; application=geotiff; profile=cloud-optimized"


def write_item(store: Store, stored: StoredDay) -> None:
    keys = stored.keys
    size = stored.files[keys.cog].size
    cog = Cog(store, keys.cog, size)
    grid, values = glance(cog)
    outline = footprint(grid, values, cog.grid.bounds)
    inputs = read_inputs(store, keys.cog)
    used = [each for each in inputs if each.status == "used"]
    start = min((each.start for each in used), key=datetime.fromisoformat)
    end = max((each.end for each in used), key=datetime.fromisoformat)
    assets = {
        "data": _asset(keys.cog, COG_TYPE, "data")
        | {"file:size": size, "bands": bands(cog.layout)},
        "thumbnail": _asset(keys.thumbnail, "image/png", "thumbnail"),
    }
    if stored.record and stored.record.settings.get("provenance"):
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
                stac.extension("projection", "2.0.0"),
                stac.extension("raster", "2.0.0"),
                stac.extension("file", "2.1.0"),
            ],
            "id": keys.id,
            "collection": keys.product,
            "geometry": shapely.geometry.mapping(outline),
            "bbox": around([part.bounds for part in shapely.get_parts(outline)]),
            "properties": {
                "datetime": start,
                "start_datetime": start,
                "end_datetime": end,
                **projection(cog.grid),
                STAMP: stored.stamp,
                "strandline:granules": [
                    {
                        key: value
                        for key, value in asdict(each).items()
                        if value and key != "version"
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


def projection(grid: Grid) -> dict[str, Any]:
    crs = describe(grid.crs)
    code = crs.to_json_dict().get("id")
    return {
        "proj:code": f"{code['authority']}:{code['code']}" if code else None,
        **({} if code else {"proj:wkt2": crs.to_wkt()}),
        "proj:shape": [grid.height, grid.width],
        "proj:transform": grid.transform,
        "proj:bbox": grid.bounds,
    }


def bands(layout: Layout) -> list[dict[str, Any]]:
    nodata = layout.nodata
    shared: dict[str, Any] = {"data_type": layout.dtype}
    if nodata is not None:
        shared["nodata"] = nodata if math.isfinite(nodata) else str(nodata)
    return [
        {
            "name": band.name or f"band {number}",
            **shared,
            **({"unit": band.unit} if band.unit else {}),
            "raster:scale": band.scale,
            "raster:offset": band.offset,
        }
        for number, band in enumerate(layout.bands, 1)
    ]
