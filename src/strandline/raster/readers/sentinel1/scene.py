"""One channel of a GRD product, as calibrated power."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import numpy as np
import tifffile
from numpy.lib.stride_tricks import as_strided

from strandline.errors import GranuleError
from strandline.formats.band_kinds import label
from strandline.raster.crs import Array
from strandline.raster.grid import Window
from strandline.raster.placement import Placement
from strandline.raster.readers.sentinel1 import annotation
from strandline.raster.readers.sentinel1.border import Border, find_border
from strandline.raster.readers.sentinel1.container import Container
from strandline.raster.readers.sentinel1.members import MEMBER
from strandline.raster.readers.sentinel1.orbit import ORBIT, RangeDoppler
from strandline.raster.scene import Band, Layout, Scene, Spans, whole_rows

if TYPE_CHECKING:
    from strandline.raster.readers.sentinel1 import Sentinel1

MAX_PIXELS = 1 << 32
_FIRST_CLEAN_DAY = "2018-03-13"
"""The day that processor 2.90, which leaves no border noise, took over."""

_PARTS = {
    "annotation/": "annotation",
    "annotation/calibration/calibration-": "calibration",
    "annotation/calibration/noise-": "noise",
    "measurement/": "measurement",
}

_CLASSES = ("seen", "shadow", "layover", "layover and shadow")
_LAYOVER_SHADOW = Layout(
    (Band("layover_shadow", kind="classes", labels=tuple(map(label, range(4), _CLASSES))),),
    "uint8",
    255,
)


class Sentinel1Scene(Scene):
    """One polarisation's image. `read` gives digital numbers, and `values` calibrates them."""

    def __init__(self, reader: Sentinel1, files: Mapping[str, Path]) -> None:
        self._reader, self._container = reader, Container(files)
        self._names = _channel(self._container, reader.polarization)
        for part in _PARTS.values():
            if part not in self._names and (reader.denoise or part != "noise"):
                raise GranuleError(f"it has no {part} file for {reader.polarization}.")
        product = self._container.xml(self._names["annotation"])
        _require_grd(product.findtext("adsHeader/productType"))
        _, _, self.height, self.width = annotation.image_window(product)
        if not 0 < self.window.area <= MAX_PIXELS:
            raise GranuleError(f"it claims {self.width:,} x {self.height:,} pixels.")
        self.placement = self._place(product)
        self._start = product.findtext("adsHeader/startTime", "")
        self._border: Border | None = None
        in_decibels = reader.scale == "db"
        name = f"{reader.calibration} {reader.polarization}"
        band = Band(name, "dB" if in_decibels else "1", kind="measure")
        # Noise removal leaves values at or below zero, which have no logarithm.
        floor = 1e-5 if reader.denoise else 1e-10
        self.layout = Layout((band,), decibel_floor=floor if in_decibels else None)
        if reader.band == "layover_shadow":
            self.layout = _LAYOVER_SHADOW

    def _place(self, product: Element) -> Placement:
        if product.find(ORBIT) is not None:
            return RangeDoppler(product, self._reader)
        if self._reader.dem is not None or self._reader.needs_slopes:
            raise GranuleError("its annotation has no orbit, without which a DEM cannot be used.")
        self.remark = "has no orbit in its annotation, so it is placed by its tie points alone."
        return annotation.geolocation(product)

    def prepare(self, scratch: Path) -> None:
        container, names = self._container, self._names
        calibration = container.xml(names["calibration"])
        # Flattening turns beta0 into gamma0 as the scene is painted.
        coefficient = "beta0" if self._reader.flatten else self._reader.calibration
        self._factor = annotation.power_factor(calibration, coefficient, self.window)
        self._noise = annotation.NO_NOISE
        if self._reader.denoise:
            self._noise = annotation.thermal_noise(container.xml(names["noise"]), self.window)
        if container.size(names["measurement"]) > 4 * self.window.area + (64 << 20):
            raise GranuleError("its measurement file is far larger than its image can be.")
        self._tiff = container.plain(names["measurement"], scratch)
        self._pixels_at = self._locate_pixels()
        if self._has_border_noise():
            first, second = self._reader.polarization[0], self._reader.polarization[1]
            factor = float(self._factor[0].mean())
            self._border = find_border(self.read, self.window, factor, first != second)

    def _has_border_noise(self) -> bool:
        manifest = self._container.manifest(self._names["annotation"])
        if found := re.search(rb'name="Sentinel-1 IPF"\s+version="(\d+\.\d+)"', manifest):
            return float(found[1]) < 2.9
        return "" < self._start < _FIRST_CLEAN_DAY

    def _locate_pixels(self) -> int | None:
        """Return the image's offset in its file, or None if it cannot be memory-mapped."""
        path, offset, size = self._tiff
        try:
            with tifffile.TiffFile(path, offset=offset, size=size) as tiff:
                page = tiff.pages.first
                is_plain = page.is_final and tiff.byteorder == "<"
                end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        except (ValueError, IndexError) as error:
            raise GranuleError(f"its measurement file is damaged ({error}).") from error
        if end > size:
            raise GranuleError("its measurement file is truncated. Fetch it again.")
        if page.shape != (self.height, self.width) or page.dtype != np.uint16:
            raise GranuleError(
                f"its measurement is {page.dtype} of shape {page.shape}, and its annotation says "
                f"uint16 of shape {(self.height, self.width)}."
            )
        return offset + page.dataoffsets[0] if is_plain else None

    def read(self, window: Window) -> Array:
        path, offset, size = self._tiff
        if self._pixels_at is None:
            from strandline.raster.readers.gdal import gdal_window, opened

            with opened(f"/vsisubfile/{offset}_{size},{path}", "GTiff") as dataset:
                numbers: Array = dataset.read(window=gdal_window(window))
            return numbers
        # Mapped a batch at a time, so that pages leave resident memory as the work moves on.
        start = self._pixels_at + window.top * self.width * 2
        rows = np.memmap(path, "<u2", "r", start, (1, window.height, self.width))
        return np.asarray(rows)[:, :, window.left : window.right]

    def values(self, block: Array, window: Window, spans: Spans | None = None) -> Array:
        from strandline.raster.kernels.calibrate import calibrate

        # A flat view spares a copy, and still lets the compiler see that a row is contiguous.
        stride = block.strides[1] // block.itemsize
        length = (window.height - 1) * stride + window.width
        numbers = as_strided(block, (length,), (block.itemsize,), writeable=False)
        power = np.empty(block.shape, np.float32)
        corner, needed = (window.top, window.left), spans() if spans else whole_rows(window)
        calibrate(numbers, stride, corner, needed, self._factor, *self._noise, power[0])
        if self._border:
            self._border.blank(power[0], window)
        return power


def _channel(container: Container, polarization: str) -> dict[str, str]:
    """Return the names of one polarisation's files, keyed by part, such as `measurement`."""
    members = {name: found for name in container.names() if (found := MEMBER.search(name))}
    if not members:
        raise GranuleError("it holds no Sentinel-1 product. Narrow the source's 'match'.")
    for found in members.values():
        _require_grd(found["product"])
    ours = [name for name in members if members[name]["polarization"] == polarization.lower()]
    if not ours:
        held = " and ".join(sorted({found["polarization"].upper() for found in members.values()}))
        raise GranuleError(
            f"it has no {polarization} channel, only {held}. "
            "Change 'polarization', or narrow the source's 'match'."
        )
    names = {_PARTS[members[name]["part"]]: name for name in ours}
    if len(names) < len(ours):
        raise GranuleError("it holds several products. Give each its own zip or folder.")
    return names


def _require_grd(product: str | None) -> None:
    if product and product.upper() != "GRD":
        raise GranuleError(
            f"it is an {product.upper()} product, and only GRD can be read. "
            "Narrow the source's 'match'."
        )
