"""The page's routes for the days, tiles and pixels of mosaics and cubes."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import date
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
from strandline.web.page import colours, snippets
from strandline.web.page.backdrop import backdrop
from strandline.web.page.rasters import Raster, RasterCache, raster_format
from strandline.web.page.replies import Number, Viewport, as_json
from strandline.web.page.view import View, describe_for_page

_PIECE = 8 << 20
_RGB = ("red", "green", "blue")

TileIndex = Annotated[int, Path(ge=0, le=MAX_SIDE)]


def raster_routes(context: Context) -> APIRouter:
    router, rasters = APIRouter(prefix="/rasters/{name}"), RasterCache(context)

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
        bands, palette = raster.layout.bands, raster.layout.palette
        classes = np.unique(raster.sample[0]).tolist() if palette else []
        if format_of(name) == "zarr":
            format_ = rasters.cube(name).format
            code = snippets.for_cube(href(cube_folder(name, format_)), format_)
        else:
            code = snippets.for_cog(href(DayKeys(name, day).cog), DayKeys(name, day).id)
        return as_json(
            {
                "grid": asdict(raster.grid) | {"crs": describe_for_page(raster.grid.crs)},
                "deepest": raster.deepest,
                "extent": list(raster.grid.cut(raster.occupied()).bounds),
                "version": fingerprint([raster.version, asdict(raster.grid)]),
                "bands": [
                    {"name": band.name, "unit": band.unit, "spread": colours.spread(values)}
                    for band, values in zip(bands, raster.sample, strict=True)
                ],
                "colour": colours.spread(raster.sample[_in_rgb(raster)])
                if len(bands) > 2
                else None,
                "is_colour": {band.colour for band in bands} >= set(_RGB),
                "classes": [
                    (int(each), palette[int(each)][:3])
                    for each in classes
                    if palette and 0 <= each < len(palette)
                ],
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
        elif scale == "palette" and raster.layout.palette:
            image = colours.in_palette(values[0], raster.layout.palette)
        elif scale == "colour" and len(values) > 2:
            image = colours.in_colour(values[_in_rgb(raster)], low, high)
        else:
            raise HTTPException(400, f"scale must be one of: {', '.join(colours.SCALES)}.")
        # The page puts the day's version in the address, so a rebuilt day has other addresses.
        kept = {"Cache-Control": "private, max-age=3600"} if version else None
        return Response(image, media_type="image/png", headers=kept)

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


def _in_rgb(raster: Raster) -> list[int]:
    hues = [band.colour for band in raster.layout.bands]
    return [hues.index(each) for each in _RGB] if set(hues) >= set(_RGB) else [0, 1, 2]
