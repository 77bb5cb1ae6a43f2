"""What a raster's bands hold: their range, and their classes with names and colours."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from strandline.raster.scene import Band, Layout
from strandline.web.page import colours
from strandline.web.page.rasters import Raster

MOST_CLASSES = 256
_FEW_VALUES = 16
_RGB = ("red", "green", "blue")


def in_rgb(layout: Layout) -> list[int] | None:
    """The bands that are red, green and blue, by their names or by what the file says."""
    for hues in ([e.name.lower() for e in layout.bands], [e.colour for e in layout.bands]):
        if set(hues) >= set(_RGB):
            return [hues.index(each) for each in _RGB]
    return None


def _may_be_classes(band: Band, layout: Layout) -> bool:
    return band.is_categorical or (band.kind == "unknown" and layout.is_integer)


def described(raster: Raster) -> list[dict[str, Any]]:
    """Each band as an overview shows it."""
    layout, found = raster.layout, []
    for band, values in zip(layout.bands, raster.sample, strict=True):
        seen = np.unique(values[~np.isnan(values)]) if _may_be_classes(band, layout) else None
        is_few = seen is not None and len(seen) <= _FEW_VALUES and not in_rgb(layout)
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
    """Each value with its palette's colour and its name, or None if there are too many to list."""
    if len(numbers := sorted(set(map(int, values)))) > MOST_CLASSES:
        return None
    return [(e, colours.of_palette(e, layout.palette), _name(e, band)) for e in numbers]


def names_of(pixels: Collection[list[float]], layout: Layout) -> list[dict[int, str]]:
    """For each band, the names of the classes among some pixels' values."""
    return [
        {int(v): _name(int(v), band) for v in {each[at] for each in pixels} if math.isfinite(v)}
        if band.labels
        else {}
        for at, band in enumerate(layout.bands)
    ]


def _name(value: int, band: Band) -> str:
    names = (e.name for e in band.labels if (value & e.mask if e.mask else value) == e.value)
    return ", ".join(names).replace("_", " ")
