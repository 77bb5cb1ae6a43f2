"""The page's routes for the days, tiles and pixels of mosaics and cubes."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse

from strandline.core.context import Context
from strandline.cubes.state import cube_folder, item_key
from strandline.mosaics.stored import DayKeys
from strandline.raster.crs import LONLAT, transformer
from strandline.raster.grid import MAX_SIDE, Window
from strandline.settings import fingerprint
from strandline.web.page import colours, legends, snippets
from strandline.web.page.backdrop import backdrop
from strandline.web.page.rasters import Raster, RasterCache, raster_format
from strandline.web.page.replies import Number, Viewport, as_json
from strandline.web.page.view import View, describe_for_page

_PIECE = 8 << 20

TileIndex = Annotated[int, Path(ge=0, le=MAX_SIDE)]


def raster_routes(context: Context, rasters: RasterCache) -> APIRouter:
    router, exact = APIRouter(prefix="/rasters/{name}"), lru_cache(16)(legends.exact)

    def format_of(name: str) -> str:
        if (found := raster_format(context.project, name)) is None:
            raise HTTPException(404, f"This project has no mosaic or cube '{name}'.")
        return found

    def opened(name: str, day: date) -> Raster:
        format_of(name)
        if (raster := rasters.day(name, day)) is None:
            raise HTTPException(404, f"'{name}' has nothing for {day}.")
        return raster

    def files_of(name: str, day: date) -> dict[str, str]:
        if format_of(name) == "zarr":
            return {"item": item_key(name)}
        return {"cog": DayKeys(name, day).cog, "item": DayKeys(name, day).item}

    @router.get("")
    def days(name: str) -> Response:
        format_of(name)
        return as_json({"days": rasters.days(name)})

    @router.get("/{day}")
    def described(name: str, day: date) -> Response:
        raster, href = opened(name, day), context.store.href
        layout, rgb = raster.layout, legends.in_rgb(raster.layout)
        if format_of(name) == "zarr":
            format_ = rasters.cube(name).format
            code = snippets.for_cube(href(cube_folder(name, format_)), name, format_)
        else:
            code = snippets.for_cog(href(DayKeys(name, day).cog), DayKeys(name, day).id)
        return as_json(
            {
                "grid": asdict(raster.grid) | {"crs": describe_for_page(raster.grid.crs)},
                "deepest": raster.deepest,
                "extent": list(raster.grid.cut(raster.occupied()).bounds),
                "version": fingerprint([raster.version, asdict(raster.grid)]),
                "bands": legends.described(raster),
                "colour": colours.spread(raster.sample[rgb]) if len(layout.bands) > 2 else None,
                "rgb": rgb,
                "is_colour": legends.is_colour(layout),
                "granules": raster.granules(),
                "files": list(files_of(name, day)),
                "snippets": code,
            }
        )

    @router.get("/{day}/tiles/{depth}/{row}/{col}.png")
    def tile(
        name: str,
        day: date,
        depth: TileIndex,
        row: TileIndex,
        col: TileIndex,
        low: Number = 0,
        high: Number = 1,
        band: Annotated[int, Query(ge=0)] = 0,
        scale: str = "grey",
        version: str = "",
    ) -> Response:
        raster = opened(name, day)
        if depth > raster.deepest or band >= len(raster.layout.bands):
            raise HTTPException(404, f"'{name}' has no such zoom or band.")
        values = raster.read(depth, Window.of_tile(row, col))
        if scale in colours.SCALES:
            image = colours.in_scale(values[band], scale, low, high)
        elif scale == "classes":
            image = colours.in_classes(values[band], raster.layout.palette)
        elif scale == "colour" and len(values) > 2:
            image = colours.in_colour(values[legends.in_rgb(raster.layout)], low, high)
        else:
            raise HTTPException(400, f"scale must be one of: {', '.join(colours.SCALES)}.")
        # The page puts the day's version in the address, so a rebuilt day has other addresses.
        kept = {"Cache-Control": "private, max-age=3600"} if version else None
        return Response(image, media_type="image/png", headers=kept)

    @router.get("/{day}/statistics")
    def statistics(name: str, day: date) -> Response:
        return as_json(exact(opened(name, day)))

    @router.get("/{day}/granule")
    def granule(name: str, day: date, x: Number, y: Number) -> Response:
        format_of(name)
        return as_json(rasters.granule_at(name, day, x, y))

    @router.get("/{day}/backdrop")
    def orientation(name: str, day: date, viewport: Viewport) -> Response:
        return as_json(backdrop(View(opened(name, day).grid.crs, *viewport)))

    @router.get("/{day}/pixel")
    def pixel(name: str, day: date, x: Number, y: Number) -> Response:
        crs = opened(name, day).grid.crs
        lon, lat = transformer(crs, LONLAT)(np.array([x]), np.array([y]))
        values, damaged = rasters.through_time(name, crs, x, y)
        place = {"longitude": lon.item(), "latitude": lat.item()}
        return as_json(place | {"values": values, "damaged": damaged})

    @router.get("/{day}/files/{kind}")
    def file(name: str, day: date, kind: Literal["cog", "item"]) -> Response:
        key = files_of(name, day).get(kind)
        if key is None or (entry := context.store.stat(key)) is None:
            raise HTTPException(404, f"'{name}' has no such file for {day}.")

        def pieces() -> Iterator[bytes]:
            for offset in range(0, entry.size, _PIECE):
                piece = context.store.read(key, offset, _PIECE)
                if context.store.stat(key) != entry:
                    return  # It was rebuilt. A download that ends short is seen to have failed.
                yield piece

        how = "attachment" if kind == "cog" else "inline"
        headers = {
            "Content-Length": str(entry.size),
            "Content-Disposition": f'{how}; filename="{key.rpartition("/")[2]}"',
            "Content-Encoding": "identity",
        }
        media_type = "image/tiff" if kind == "cog" else "application/json"
        return StreamingResponse(pieces(), media_type=media_type, headers=headers)

    return router
