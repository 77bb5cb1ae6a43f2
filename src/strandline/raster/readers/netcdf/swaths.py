"""Reads where and when a swath's pixels were seen."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from strandline.errors import GranuleError
from strandline.formats.iso_times import parse_utc
from strandline.raster.crs import Array, Points
from strandline.raster.readers.netcdf.files import opened, text
from strandline.raster.readers.netcdf.packing import packing_of
from strandline.raster.readers.netcdf.times import decode, is_time
from strandline.raster.readers.netcdf.variables import (
    GridVariable,
    is_numeric,
    path_of,
    variables_near,
)
from strandline.raster.swath import Swath

_PASS, _DAY = timedelta(hours=12), timedelta(hours=25)


def swath_of(grid: GridVariable, path: Path) -> Swath:
    """Return the placement of a variable that has 2-D longitudes and latitudes."""
    assert grid.positions
    names = tuple(map(path_of, grid.positions))
    height, width = grid.positions[0].shape[-2:]
    return Swath((path, names), width, height, partial(_positions, path, names))


def _positions(path: Path, names: tuple[str, ...]) -> Points:
    with opened(path, check=False) as dataset:
        stored = [_Stored(dataset[name]) for name in names]
    lon, lat = (each.degrees(limit) for each, limit in zip(stored, (720, 90.0001), strict=True))
    dtype = np.result_type(lon, lat)
    return lon.astype(dtype, copy=False), lat.astype(dtype, copy=False)


class _Stored:
    """A variable's stored numbers, to be decoded once the library's lock is let go."""

    def __init__(self, variable: Any) -> None:
        self._raw, self._name = variable[...], variable.name
        self._packing = packing_of(variable, None, lambda: self._raw)

    def unpacked(self, work: np.dtype[Any]) -> Array:
        values, band = self._packing.decode(self._raw, work), self._packing.band
        return values * band.scale + band.offset if band.is_scaled else values

    def degrees(self, limit: float) -> Array:
        """Return angles in rows and columns. One past `limit` is a fill that was not declared."""
        values = self.unpacked(np.result_type(self._raw.dtype, np.float32))
        if self._packing.band.unit.lower().startswith("rad"):
            values = np.degrees(values)
        values[np.abs(values) > limit] = np.nan
        first, *others = values.reshape(-1, *values.shape[-2:])
        if not all(np.array_equal(first, other, equal_nan=True) for other in others):
            raise GranuleError(
                f"its '{self._name}' changes from step to step. Write each step to its own file."
            )
        return np.asarray(first)


def time_of(grid: GridVariable) -> list[datetime]:
    """Return the time that dates a swath with no time axis, if the file gives one.

    A pass belongs to the day on which it starts, and a day's analysis to the day of its middle.
    """
    ends = _pixel_times(grid) or _coverage(grid.data.group())
    if not ends or ends[-1] - ends[0] > _DAY:
        return []
    return [ends[0] if ends[-1] - ends[0] < _PASS else ends[0] + (ends[-1] - ends[0]) / 2]


def _pixel_times(grid: GridVariable) -> list[datetime]:
    """The first and last of the times of a swath's scans or pixels."""
    own = {grid.data.dimensions[at] for at in (grid.y_at, grid.x_at)}
    for each in variables_near(grid.data):
        if each.ndim and set(each.dimensions) <= own and is_numeric(each) and is_time(each):
            with suppress(GranuleError):
                numbers = _Stored(each).unpacked(np.dtype(float))
                if len(numbers := numbers[np.isfinite(numbers)]):
                    ends = decode(each, np.array([numbers.min(), numbers.max()]))
                    return [time for time in ends if time]
    return []


def _coverage(group: Any) -> list[datetime]:
    while group.parent:
        group = group.parent
    try:
        return [parse_utc(text(group, f"time_coverage_{end}")) for end in ("start", "end")]
    except ValueError:
        return []
