"""A cube's STAC item."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from strandline.core import stac
from strandline.cubes.planning import item_stamp
from strandline.cubes.state import CubeState, item_key
from strandline.mosaics import stac_fields
from strandline.raster.footprint import footprint
from strandline.raster.grid import Grid
from strandline.store import Store

if TYPE_CHECKING:
    from strandline.cubes.product import Cube

_OUTLINE_CELLS = 64
_MEDIA_TYPES = {
    "zarr": "application/vnd.zarr; version=3",
    "icechunk": "application/vnd.zarr+icechunk",
}


def write_item(store: Store, name: str, cube: Cube, state: CubeState) -> None:
    grid, values, layout = state.grid, state.values, state.values.layout()
    west, south, east, north = grid.bounds
    cell = (east - west) / _OUTLINE_CELLS, (north - south) / _OUTLINE_CELLS
    coarse = Grid.covering(grid.crs, grid.bounds, cell)
    outline = footprint(coarse, np.ones((1, coarse.height, coarse.width)), grid.bounds)
    start, end = f"{state.shown[0].day}T00:00:00Z", f"{state.shown[-1].day}T23:59:59Z"
    projection = stac_fields.projection(grid)
    system = {"reference_system": stac_fields.reference_system(grid), "type": "spatial"}
    bands = [band or f"band {number}" for number, band in enumerate(values.bands, 1)]
    dimensions = {
        "time": {"type": "temporal", "extent": [start, end], "step": None},
        **({"band": {"type": "bands", "values": bands}} if len(bands) > 1 else {}),
        "y": {"axis": "y", "extent": [south, north], "step": -grid.cell_height, **system},
        "x": {"axis": "x", "extent": [west, east], "step": grid.cell_width, **system},
    }
    unit = {"unit": values.units[0]} if values.units[0] and len(set(values.units)) == 1 else {}
    item = {
        "type": "Feature",
        "stac_version": stac.VERSION,
        "stac_extensions": [
            stac_fields.PROJECTION,
            stac.extension("datacube", "2.2.0"),
            *stac_fields.band_extensions(layout),
        ],
        "id": name,
        **stac_fields.place(outline),
        "properties": {
            "description": cube.description or f"A daily time series of {cube.mosaic or name}.",
            "datetime": None,
            "start_datetime": start,
            "end_datetime": end,
            **projection,
            "cube:dimensions": dimensions,
            "cube:variables": {
                state.variable: {"type": "data", "dimensions": list(dimensions), **unit}
            },
            stac.STAMP: item_stamp(cube, state),
        },
        "assets": {
            "data": {
                "href": f"./{name}.{cube.format}",
                "type": _MEDIA_TYPES[cube.format],
                "roles": ["data"],
                "bands": stac_fields.bands(layout),
            }
        },
        "links": [stac.link(rel, f"../../{stac.ROOT}") for rel in ("root", "parent")],
    }
    store.put_json(item_key(name), item)
    stac.add_to_root(store, "item", item_key(name), name)
