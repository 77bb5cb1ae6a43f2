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
from strandline.raster.crs import LONLAT, transformer
from strandline.raster.grid import MAX_SIDE, Window
from strandline.settings import fingerprint
from strandline.web.page import colours, legends
from strandline.web.page.backdrop import backdrop
from strandline.web.page.rasters import Raster
from strandline.web.page.replies import Number, Viewport, as_json
from strandline.web.page.timelines import Timeline, Timelines
from strandline.web.page.view import View, describe_for_page

_PIECE = 8 << 20

TileIndex = Annotated[int, Path(ge=0, le=MAX_SIDE)]
Numbers = Annotated[str, Query(pattern=r"^(-?[0-9]{1,18}(,-?[0-9]{1,18})*)?$")]


def _numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",") if each]


def raster_routes(context: Context, timelines: Timelines) -> APIRouter:
    router, exact = APIRouter(prefix="/rasters/{name}"), lru_cache(16)(legends.exact)

    def timeline_of(name: str) -> Timeline:
        if name not in context.project.products or not (found := timelines.of(name)):
            raise HTTPException(404, f"This project has no mosaic or cube '{name}'.")
        return found

    def opened(name: str, day: date) -> Raster:
        if (raster := timeline_of(name).day(day)) is None:
            raise HTTPException(404, f"'{name}' has nothing for {day}.")
        return raster

    @router.get("")
    def days(name: str) -> Response:
        """The days, and the last day of each one's period. The one period of `all` has none."""
        timeline = timeline_of(name)
        held, periods = timeline.days(), timeline.periods
        ends = [None if periods.length == "all" else periods.around(day).last for day in held]
        return as_json({"days": held, "ends": ends, "unit": periods.noun})

    @router.get("/{day}")
    def described(name: str, day: date) -> Response:
        timeline, raster = timeline_of(name), opened(name, day)
        layout, grid = raster.layout, raster.grid
        return as_json(
            {
                "date": day,
                "grid": asdict(grid) | {"crs": describe_for_page(grid.crs)},
                "deepest": raster.deepest,
                "extent": list(grid.cut(raster.occupied()).bounds),
                "focus": list(grid.cut(raster.focus()).bounds),
                "version": fingerprint([raster.version, asdict(grid)]),
                "bands": legends.described(raster),
                "rgb": legends.in_rgb(layout),
                "is_picture": raster.is_8_bit and bool(legends.in_rgb(layout)),
                "granules": raster.granules(),
                "files": [k for k, key in timeline.files(day).items() if context.store.stat(key)],
                "snippets": timeline.snippets(day),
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
        bands: Numbers = "0",
        scale: str = "grey",
        classes: Numbers = "",
        version: str = "",
    ) -> Response:
        raster = opened(name, day)
        shown = _numbers(bands) or [0]
        if depth > raster.deepest or not all(0 <= e < len(raster.layout.bands) for e in shown):
            raise HTTPException(404, f"'{name}' has no such zoom or band.")
        values = raster.read(depth, Window.of_tile(row, col))
        if scale in colours.SCALES:
            image = colours.in_scale(values[shown[0]], scale, low, high)
        elif scale == "classes":
            image = colours.in_classes(values[shown[0]], raster.layout.palette, _numbers(classes))
        elif scale == "colour" and len(shown) == 3:
            image = colours.in_colour(values[shown], low, high)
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
        return as_json(timeline_of(name).provenance(day, x, y))

    @router.get("/{day}/backdrop")
    def orientation(name: str, day: date, viewport: Viewport) -> Response:
        return as_json(backdrop(View(opened(name, day).grid.crs, *viewport)))

    @router.get("/{day}/pixel")
    def pixel(name: str, day: date, x: Number, y: Number) -> Response:
        raster = opened(name, day)
        lon, lat = transformer(raster.grid.crs, LONLAT)(np.array([x]), np.array([y]))
        history = timeline_of(name).history(raster, x, y)
        place = {"longitude": lon.item(), "latitude": lat.item()}
        names = legends.names_of(history.values.values(), raster.layout)
        return as_json(place | history._asdict() | {"names": names})

    @router.get("/{day}/files/{kind}")
    def file(name: str, day: date, kind: Literal["cog", "item"]) -> Response:
        key = timeline_of(name).files(day).get(kind)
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
