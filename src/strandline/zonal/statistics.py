"""Computes one COG's statistics for zones, a tile at a time."""

from __future__ import annotations

import json
import math
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from strandline.formats.tabular.arrays import from_numpy, strings
from strandline.raster.cog.reader import Cog
from strandline.raster.crs import Array
from strandline.raster.grid import TILE, Window
from strandline.raster.scene import Band
from strandline.raster.workers import usable_cores, workers
from strandline.zonal import kernels
from strandline.zonal.kernels import AREA, HIGH, LOW, MOMENT, PIXELS, SQUARES, SUM
from strandline.zonal.outlines import Outlines

Columns = dict[str, pa.Array]
_MERGES: tuple[np.ufunc, ...] = (*[np.add] * LOW, np.minimum, np.maximum)


class _TileTotals(NamedTuple):
    """What one tile adds to its zones."""

    zones: Array
    totals: Array
    classes: list[tuple[int, int, int, float]]
    """A zone, a band, a class and its area."""


def statistics(cog: Cog, outlines: Outlines, threads: int | None) -> Iterator[tuple[str, Columns]]:
    """Each band's name, and its columns with a value for each zone."""
    bands = cog.layout.bands
    planes = len(bands) + sum(2 if band.is_direction else _is_in_db(band) for band in bands)
    totals = np.zeros((HIGH + 1, outlines.count, planes))
    totals[LOW], totals[HIGH] = np.inf, -np.inf
    classes: dict[tuple[int, int], dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for tile in _tiles(cog, outlines, threads):
        for merge, whole, part in zip(_MERGES, totals, tile.totals, strict=True):
            merge.at(whole, tile.zones, part)
        for zone, number, value, area in tile.classes:
            classes[zone, number][value] += area
    derived = len(bands)  # The next of the planes that `_total` adds after the bands.
    names = [band.name for band in bands]
    for number, band in enumerate(bands):
        own = totals[:, :, number]
        with np.errstate(invalid="ignore", divide="ignore"):
            coverage = np.where(own[AREA] > 0, np.minimum(own[AREA] / outlines.areas, 1), 0)
            numbers = {} if band.is_categorical else _measures(own, band)
        if band.is_direction:
            sines, cosines = totals[MOMENT, :, derived : derived + 2].T
            mean = np.arctan2(sines, cosines) % math.tau / _radians(band)
            numbers = {"mean": np.where(own[AREA] > 0, mean, np.nan)}
            derived += 2
        elif _is_in_db(band):
            with np.errstate(invalid="ignore", divide="ignore"):
                mean = 10 * np.log10(totals[MOMENT, :, derived] / own[AREA])
            numbers["mean"] = np.clip(mean, numbers["min"], numbers["max"])
            del numbers["sum"]
            derived += 1
        numbers |= {"pixels": own[PIXELS].round(9), "coverage": coverage.round(9)}
        columns = {name: from_numpy(each, ~np.isnan(each)) for name, each in numbers.items()}
        if band.is_categorical:
            columns |= _shares([classes.get((z, number)) for z in range(outlines.count)], band)
        yield band.name if band.name and names.count(band.name) == 1 else str(number + 1), columns


def _tiles(cog: Cog, outlines: Outlines, threads: int | None) -> Iterator[_TileTotals]:
    """The tiles' totals in a fixed order, so that sums do not depend on the threads."""
    level, ahead = cog.levels[0], 4 * (threads or usable_cores())
    pending: deque[Future[_TileTotals]] = deque()
    with workers(threads) as pools:
        for window, pieces in outlines.tiles():
            is_aligned = level.is_plain and level.tile_shape == (TILE, TILE)
            if is_aligned and not level.sizes[window.top // TILE, window.left // TILE]:
                continue
            pending.append(pools.readers.submit(_total, cog, outlines, window, pieces))
            if len(pending) > ahead:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


def _total(cog: Cog, outlines: Outlines, window: Window, chosen: Array) -> _TileTotals:
    values, bands = cog.read(cog.levels[0], window), cog.layout.bands
    pieces, zones = outlines.pieces[chosen], outlines.owners[chosen]
    codes: dict[int, Array] = {}
    for number, band in enumerate(bands):
        if band.is_direction:
            angles = (values[number].astype(float) * band.scale + band.offset) * _radians(band)
            values = np.concatenate([values, [np.sin(angles), np.cos(angles)]])
        elif _is_in_db(band):
            logs = (values[number] * band.scale + band.offset) * (math.log(10) / 10)
            values = np.concatenate([values, [np.exp(logs)]])
        elif band.is_categorical:
            plane = values[number]
            codes[number] = np.unique(plane[valid := ~np.isnan(plane)])
            plane[valid] = np.searchsorted(codes[number], plane[valid])
    sizes = np.minimum(pieces[:, 2:4], window[2:]) - np.maximum(pieces[:, :2], window[:2])
    room = sum(np.minimum(sizes.prod(axis=1), len(each)).sum() for each in codes.values())
    found, areas = np.empty((room, 3), np.int64), np.empty(room)
    is_class = np.array([number in codes for number in range(len(values))])
    totals = np.zeros((HIGH + 1, len(pieces), len(values)))
    count = kernels.add_up(
        np.ascontiguousarray(values),
        (window.top, window.left),
        outlines.weights[window.top : window.bottom],
        outlines.edges,
        pieces,
        outlines.measures[chosen],
        np.empty(window.height * (window.width + 1)),
        totals,
        (is_class, np.zeros(max(map(len, codes.values()), default=0)), found, areas),
    )
    classes = [
        (int(zones[piece]), number, int(codes[number][code]), area)
        for (piece, number, code), area in zip(found[:count].tolist(), areas.tolist(), strict=False)
    ]
    return _TileTotals(zones, totals, classes)


def _is_in_db(band: Band) -> bool:
    """Whether a band's mean is taken in power, as the mosaic's own means are."""
    return band.unit.lower() in ("db", "decibel", "decibels") and not band.is_categorical


def _radians(band: Band) -> float:
    """The size of a direction's unit."""
    return 1.0 if band.unit.lower().startswith("rad") else math.pi / 180


def _measures(totals: Array, band: Band) -> dict[str, Array]:
    """The statistics of a measure, unpacked. They are NaN for a zone with no valid pixel."""
    low, high, total = (np.where(totals[AREA] > 0, totals[e], np.nan) for e in (LOW, HIGH, SUM))
    mean = np.clip(totals[MOMENT] / totals[AREA], low, high)
    variance = np.where(low == high, 0, np.maximum(totals[SQUARES] / totals[AREA] - mean**2, 0))
    ends = low * band.scale + band.offset, high * band.scale + band.offset
    return {
        "mean": mean * band.scale + band.offset,
        "min": np.minimum(*ends),
        "max": np.maximum(*ends),
        "std": np.sqrt(variance) * abs(band.scale),
        "sum": total * band.scale + totals[PIXELS] * band.offset,
    }


def _shares(zones: list[dict[int, float] | None], band: Band) -> Columns:
    """Each zone's commonest value, and the share of its valid area that each class or flag has."""
    flags = [each for each in band.labels if each.mask]
    names = {each.value: each.name for each in band.labels}

    def shares(areas: dict[int, float]) -> str:
        whole, parts = sum(areas.values()), defaultdict[str, float](float)
        for value, area in sorted(areas.items()):
            held = [each.name for each in flags if value & each.mask == each.value]
            for name in held if flags else [names.get(value, str(value))]:
                parts[name] += area
        return json.dumps({name: round(area / whole, 9) for name, area in parts.items()})

    commonest = [max(sorted(each), key=each.__getitem__) if each else 0 for each in zones]
    return {
        "majority": from_numpy(np.array(commonest, np.int64), np.array(list(map(bool, zones)))),
        "shares": strings([shares(each) if each else None for each in zones]),
    }
