"""Variables of a NetCDF or HDF5 file, as a scene."""

from __future__ import annotations

from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.crs import Array
from strandline.raster.grid import Window
from strandline.raster.readers.netcdf.axes import georeference_of
from strandline.raster.readers.netcdf.files import opened
from strandline.raster.readers.netcdf.packing import layout_of, packing_of
from strandline.raster.readers.netcdf.slices import indexes
from strandline.raster.readers.netcdf.steps import TimeSelector
from strandline.raster.readers.netcdf.variables import choose
from strandline.raster.scene import Scene
from strandline.raster.swath import Swath

if TYPE_CHECKING:
    from strandline.raster.readers.netcdf import NetCdf


class NetCdfScene(Scene):
    """One time step of some variables, one for each band. Others are in `later_steps`."""

    def __init__(self, reader: NetCdf, path: Path, when: TimeSelector | None) -> None:
        self._path = path
        with opened(path) as dataset:
            grids = choose(dataset, reader.variable)
            georeference = georeference_of(grids[0], reader.crs, path)
            for other in grids[1:]:
                if georeference_of(other, reader.crs, path) != georeference:
                    raise GranuleError(
                        f"its '{grids[0].name}' and '{other.name}' lie on different grids. "
                        "Give each a product of its own."
                    )
            steps, self.remark = indexes(grids, reader.picks, when)
            self._maps, *later = [
                [(g.name, fixed, g.y_at, g.x_at) for g, fixed in zip(grids, step, strict=True)]
                for step in steps
            ]
            self._packings = [
                packing_of(
                    grid.data,
                    reader,
                    partial(self._stored, dataset, band, slice(None), slice(None)),
                )
                for band, grid in enumerate(grids)
            ]
        self.placement, self._first_column = georeference.placement, georeference.first_column
        self.width, self.height = georeference.placement.width, georeference.height
        self.layout = layout_of(self._packings)
        self.later_steps = tuple(map(self._step, later))

    def prepare(self, scratch: Path) -> None:
        if isinstance(self.placement, Swath):
            self.placement.cells()

    def _step(self, maps: list[tuple[str, dict[int, int], int, int]]) -> NetCdfScene:
        step = copy(self)
        step._maps = maps
        return step

    def _stored(self, dataset: Any, band: int, rows: slice, cols: slice) -> Array:
        name, fixed, y_at, x_at = self._maps[band]
        index: dict[int, int | slice] = {**fixed, y_at: rows, x_at: cols}
        values: Array = dataset[name][tuple(index[at] for at in sorted(index))]
        return values if y_at < x_at else values.T

    def read(self, window: Window) -> Array:
        rows, left = (
            slice(window.top, window.bottom),
            (window.left + self._first_column) % self.width,
        )
        pieces = [slice(left, min(left + window.width, self.width))]
        if (beyond := left + window.width - self.width) > 0:
            pieces.append(slice(0, beyond))
        with opened(self._path, check=False) as dataset:
            stored = [
                np.hstack([self._stored(dataset, band, rows, cols) for cols in pieces])
                for band in range(len(self._maps))
            ]
        work = self.layout.work_dtype
        return np.stack(
            [p.decode(raw, work) for p, raw in zip(self._packings, stored, strict=True)]
        )
