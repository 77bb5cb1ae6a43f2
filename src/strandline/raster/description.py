"""A raster's place, grid and bands as STAC fields."""

from __future__ import annotations

import math
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from strandline import stac
from strandline.raster.crs import describe
from strandline.raster.grid import Grid
from strandline.raster.scene import Layout

PROJECTION = stac.extension("projection", "2.0.0")


def place(outline: BaseGeometry) -> dict[str, Any]:
    boxes = [part.bounds for part in shapely.get_parts(outline)]
    return {"geometry": shapely.geometry.mapping(outline), "bbox": stac.around(boxes)}


def reference_system(grid: Grid) -> int | str:
    """An EPSG code if the CRS has one, and otherwise WKT2."""
    crs = describe(grid.crs)
    code = crs.to_json_dict().get("id", {})
    return int(code["code"]) if code.get("authority") == "EPSG" else crs.to_wkt()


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
