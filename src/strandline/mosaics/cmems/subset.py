"""Some variables of a Zarr store at one depth and within a box, written a time at once as NetCDF.

Values and attributes are copied as they are stored, so the `netcdf` reader decides what they mean.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from strandline.errors import SourceError
from strandline.raster.crs import Array
from strandline.raster.readers.netcdf.files import created
from strandline.raster.readers.netcdf.times import decode
from strandline.settings import fingerprint, suggest
from strandline.sources.catalogues.base import Box
from strandline.sources.catalogues.marine import DatasetVersion
from strandline.sources.zarr import ZarrArray, ZarrStore

_AXES = ("time", "latitude", "longitude")
_VERTICAL = ("elevation", "depth")
_MARGIN = 3
"""Cells kept around the box, for resampling at its edge."""


class Selection(NamedTuple):
    """What is wanted of a dataset."""

    dataset: str
    variables: tuple[str, ...]
    depth: float | None
    bbox: Box | None


class Subset:
    """A selection within one version of a dataset."""

    def __init__(self, wanted: Selection, store: ZarrStore, version: DatasetVersion) -> None:
        self._store, self._wanted, self._label = store, wanted, version.label
        self._arrays = [self._variable(name) for name in dict.fromkeys(wanted.variables)]
        self._axes = {name: store.arrays[name].read() for name in _AXES}
        self._spans = self._area() | self._layer()
        with created(None) as dataset:
            times = decode(_add(dataset, store.arrays["time"], self._axes["time"], ["time"]))
        # A day that is being rewritten would be part old and part new.
        busy = version.updating_from
        self.times: dict[datetime, int] = {
            time: index
            for index, time in enumerate(times)
            if time and not (busy and time.date() >= busy.date())
        }

    def _variable(self, name: str) -> ZarrArray:
        maps = {
            key: array
            for key, array in self._store.arrays.items()
            if set(array.dimensions) - set(_VERTICAL) == set(_AXES)
        }
        if name not in maps:
            raise SourceError(
                f"{self._wanted.dataset} has no variable '{name}' by time, latitude and longitude. "
                f"{suggest(name, list(maps))}"
            )
        return maps[name]

    def _area(self) -> dict[str, range]:
        spans = {name: range(len(self._axes[name])) for name in _AXES[1:]}
        if not (box := self._wanted.bbox):
            return spans
        west, south, east, north = box
        longitude, latitude = self._axes["longitude"], self._axes["latitude"]
        width = (east - west) % 360 or 360
        for name, values, low, size in (
            ("longitude", longitude, west, width),
            ("latitude", latitude, south, north - south),
        ):
            margin = _MARGIN * float(np.abs(np.diff(values)).max(initial=0))
            # Across the seam of a global grid this takes both ends, and so every column.
            inside = np.flatnonzero((values - low + margin) % 360 <= size + 2 * margin)
            if not len(inside):
                raise SourceError(
                    f"{self._wanted.dataset} lies outside 'bbox': its {name} runs from "
                    f"{values.min():g} to {values.max():g}."
                )
            spans[name] = range(int(inside[0]), int(inside[-1]) + 1)
        return spans

    def _layer(self) -> dict[str, range]:
        names = {name for each in self._arrays for name in each.dimensions if name in _VERTICAL}
        wanted, spans = self._wanted.depth, {}
        if wanted and not names:
            raise SourceError(f"{self._wanted.dataset} has no layers. Leave out 'depth'.")
        for name in names:
            depths = np.abs(self._store.arrays[name].read())
            index = int(np.abs(depths - (wanted or 0)).argmin())
            if wanted and abs(depths[index] - wanted) > 0.02 * wanted:
                known = ", ".join(f"{each:.4g}" for each in sorted(depths))
                raise SourceError(
                    f"{self._wanted.dataset} has no depth {wanted:g}. It has: {known}."
                )
            spans[name] = range(index, index + 1)
        return spans

    def _spans_of(self, array: ZarrArray, time: datetime) -> list[range]:
        spans = self._spans | {"time": range(self.times[time], self.times[time] + 1)}
        return [spans[name] for name in array.dimensions]

    def version(self, time: datetime) -> str | None:
        """What changes when a step is revised, as an analysis replaces a forecast.

        A step's chunks are written together, so the first that each variable has stands for them
        all. None if no variable has any.
        """
        stamps = [_first_version(each, self._spans_of(each, time)) for each in self._arrays]
        if all(stamp is None for stamp in stamps):
            return None
        spans = {name: [span.start, span.stop] for name, span in sorted(self._spans.items())}
        return fingerprint([self._label, stamps, spans])

    def write(self, time: datetime, path: Path) -> None:
        """Fetch one step, a variable at a time, and write it as a NetCDF file."""
        at = self.times[time]
        with created(path) as dataset:
            for name in _AXES:
                span = range(at, at + 1) if name == "time" else self._spans[name]
                values = self._axes[name][span.start : span.stop]
                _add(dataset, self._store.arrays[name], values, [name])
        for array in self._arrays:
            values, names = array.read(self._spans_of(array, time)), array.dimensions
            layers = tuple(at for at, name in enumerate(names) if name in _VERTICAL)
            with created(path, "a") as dataset:
                _add(dataset, array, values.squeeze(layers), [n for n in names if n in _AXES])


def _first_version(array: ZarrArray, spans: Sequence[range]) -> str | None:
    versions = map(array.version, array.chunks(spans))
    return next((each for each in versions if each is not None), None)


def _add(dataset: Any, array: ZarrArray, values: Array, dimensions: Sequence[str]) -> Any:
    """Add values as a NetCDF variable with an array's name and attributes."""
    for name, length in zip(dimensions, values.shape, strict=True):
        if name not in dataset.dimensions:
            dataset.createDimension(name, length)
    # Zarr has a fill value for everything, and xarray gives axes 0, which is a real coordinate.
    fill = None if array.name in _AXES else array.fill
    variable = dataset.createVariable(array.name, values.dtype, dimensions, fill_value=fill)
    variable.set_auto_maskandscale(False)
    variable[...] = values
    variable.setncatts(_attributes(array.attributes))
    return variable


def _attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that NetCDF can hold: text, numbers, and lists of numbers."""
    return {
        key: value
        for key, value in attributes.items()
        if not key.startswith("_") or key == "_Unsigned"
        if isinstance(value, str) or _are_numbers(value)
    }


def _are_numbers(value: Any) -> bool:
    values = value if isinstance(value, list) else [value]
    return bool(values) and all(type(each) in (int, float) for each in values)
