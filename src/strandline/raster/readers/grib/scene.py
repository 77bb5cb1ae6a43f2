"""Messages of a GRIB file, as a scene."""

from __future__ import annotations

import mmap
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio

from strandline.errors import GranuleError
from strandline.formats.band_kinds import label
from strandline.formats.gdal_env import gdal_env
from strandline.raster.crs import Array
from strandline.raster.grid import Window
from strandline.raster.placement import Regular
from strandline.raster.readers.gdal import crs_text
from strandline.raster.readers.grib.messages import Message, choose, messages_in, opened
from strandline.raster.scene import CLASSES_BESIDE_FLOATS, Band, Layout, Scene, check_size

if TYPE_CHECKING:
    from strandline.raster.readers.grib import Grib

_GRID, _PACKING = 3, 5


@dataclass(frozen=True, slots=True)
class _Field:
    """Where one of GDAL's bands lies in the file."""

    message: range
    first_in_message: int
    """The band number of its message's first field."""
    grid: bytes
    packing_at: int


def _fields(path: Path) -> Iterator[_Field]:
    """Walk the sections of each GRIB2 message, for what GDAL does not tell."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end, count = 0, 0
        while (start := data.find(b"GRIB", end)) >= 0:
            if data[start + 7 : start + 8] != b"\2":
                raise GranuleError(
                    "it is not GRIB edition 2. Convert it with 'grib_set -s edition=2'."
                )
            end = start + max(16, int.from_bytes(data[start + 8 : start + 16]))
            if data[end - 4 : end] != b"7777":
                raise GranuleError("it is cut short. Fetch it again.")
            at, first, grid = start + 16, count + 1, b""
            while at < end - 5:
                length, section = max(5, int.from_bytes(data[at : at + 4])), data[at + 4]
                if section == _GRID:
                    grid = data[at : at + length]
                elif section == _PACKING:
                    count += 1
                    yield _Field(range(start, end), first, grid, at)
                at += length


def _band(name: str, message: Message) -> Band:
    if not message.is_classes:
        return Band(name, message.unit)
    # GDAL spells a short code table out: "0=No; 1=Yes; 2-191=Reserved".
    entries = re.findall(r"(?:^|[;,] ?)(\d+) ?= ?([^;,]+)", message.unit)
    return Band(name, kind="classes", labels=tuple(label(int(n), text) for n, text in entries))


class GribScene(Scene):
    """The chosen messages of a GRIB2 file, one for each band."""

    def __init__(self, reader: Grib, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._values: Array | None = None
        self._fields = list(_fields(path)) if path.stat().st_size else []
        with opened(path) as dataset:
            messages = messages_in(dataset)
            names: list[str | None] = [*reader.variable] if reader.variable else [None]
            chosen = [choose(messages, name, reader) for name in names]
            if not dataset.crs or len(messages) != len(self._fields):
                raise GranuleError("its grid is of a kind that cannot be read. Regrid it first.")
            self.width, self.height = dataset.width, dataset.height
            # A message is decoded whole, as doubles.
            check_size(self.width, self.height, self.window.area * 8)
            self.placement = Regular(crs_text(dataset.crs), dataset.transform[:6], dataset.width)
        self._numbers = [message.number for message in chosen]
        # GDAL would lay every message on the grid of the first.
        if any(self._fields[number - 1].grid != self._fields[0].grid for number in self._numbers):
            raise GranuleError("its messages lie on different grids. Split it with 'grib_copy'.")
        bands = tuple(
            reader.declared(_band(name or each.name, each), each.description)
            for name, each in zip(names, chosen, strict=True)
        )
        classes = [each.name for each in chosen if each.is_classes and reader.kind != "measure"]
        if 0 < len(classes) < len(chosen):
            raise GranuleError(CLASSES_BESIDE_FLOATS.format(classes[0]))
        self.layout = Layout(bands, "int16", -32768) if classes else Layout(bands)

    def read(self, window: Window) -> Array:
        with self._lock:  # A message can only be decoded whole, so that is done once.
            if self._values is None:
                with opened(self._path) as dataset:
                    self._values = np.stack([self._decode(dataset, n) for n in self._numbers])
        return self._values[:, *window.within(self.window)].copy()

    def _decode(self, dataset: Any, number: int) -> Array:
        values, nodata = dataset.read(number), dataset.nodatavals[number - 1]
        if nodata is not None:
            gaps = values == nodata
            if gaps.any() and (values > nodata).any() and (values < nodata).any():
                gaps = self._true_gaps(number, nodata)
            values[gaps] = np.nan
        decoded: Array = values.astype(np.float32)
        return decoded

    def _true_gaps(self, number: int, nodata: float) -> Array:
        """Return a mask of the real gaps, where data may equal GDAL's nodata value.

        GDAL writes 9999 in a gap, which a height or a visibility can be too. So a copy of the
        message is decoded with a decimal scale that makes every value tiny: only gaps stay 9999.
        """
        field = self._fields[number - 1]
        with self._path.open("rb") as file:
            file.seek(field.message.start)
            copy = bytearray(file.read(len(field.message)))
        scale_at = field.packing_at - field.message.start + 17
        copy[scale_at : scale_at + 2] = (20).to_bytes(2)
        with (
            gdal_env(),
            rasterio.MemoryFile(bytes(copy)) as memory,
            memory.open(driver="GRIB") as dataset,
        ):
            gaps: Array = dataset.read(number - field.first_in_message + 1) == nodata
        return gaps
