"""What a raster's bands hold: their range, and their classes with names and colours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from strandline.raster.scene import Band, Layout
from strandline.web.page import colours
from strandline.web.page.rasters import Raster

MOST_CLASSES = 256
_FEW_VALUES = 16
_RGB = ("red", "green", "blue")


def is_colour(layout: Layout) -> bool:
    return {band.colour for band in layout.bands} >= set(_RGB)


def in_rgb(layout: Layout) -> list[int]:
    """The bands to show as red, green and blue."""
    hues = [band.colour for band in layout.bands]
    return [hues.index(each) for each in _RGB] if is_colour(layout) else [0, 1, 2]


def _may_be_classes(band: Band, layout: Layout) -> bool:
    return band.is_categorical or (band.kind == "unknown" and layout.is_integer)


def described(raster: Raster) -> list[dict[str, Any]]:
    """Each band as an overview shows it."""
    layout, found = raster.layout, []
    for band, values in zip(layout.bands, raster.sample, strict=True):
        seen = np.unique(values[~np.isnan(values)]) if _may_be_classes(band, layout) else None
        is_few = seen is not None and len(seen) <= _FEW_VALUES and not is_colour(layout)
        found.append(
            {
                "name": band.name,
                "unit": "" if band.unit == "1" else band.unit,
                "spread": colours.spread(values),
                "classes": None if seen is None else _classes(seen.tolist(), band, layout),
                "is_classes": band.is_categorical or is_few,
            }
        )
    return found


def exact(raster: Raster) -> list[dict[str, Any]]:
    """Each band's extremes and classes, from every pixel. An overview loses the rare ones."""
    layout = raster.layout
    least, most = np.full((2, len(layout.bands)), np.nan, layout.work_dtype)
    seen: list[set[float]] = [set() for _ in layout.bands]
    for window in raster.stored_tiles():
        values = raster.read(0, window).reshape(len(layout.bands), -1)
        least, most = (
            np.fmin(least, np.fmin.reduce(values, 1)),
            np.fmax(most, np.fmax.reduce(values, 1)),
        )
        for band, each, own in zip(layout.bands, values, seen, strict=True):
            if _may_be_classes(band, layout) and len(own) <= MOST_CLASSES:
                own.update(np.unique(each[~np.isnan(each)]).tolist())
    return [
        {"least": float(str(low)), "most": float(str(high)), "classes": _classes(own, band, layout)}
        for band, low, high, own in zip(layout.bands, least, most, seen, strict=True)
    ]


def _classes(values: Iterable[float], band: Band, layout: Layout) -> list[Any] | None:
    """Each value with its colour and name, or None if there are too many to list."""
    if len(numbers := sorted(set(map(int, values)))) > MOST_CLASSES:
        return None
    shades = colours.of_classes(np.array(numbers, int), layout.palette)[:, :3].tolist()
    return [(each, shade, _name(each, band)) for each, shade in zip(numbers, shades, strict=True)]


def _name(value: int, band: Band) -> str:
    names = (e.name for e in band.labels if (value & e.mask if e.mask else value) == e.value)
    return ", ".join(names).replace("_", " ")
