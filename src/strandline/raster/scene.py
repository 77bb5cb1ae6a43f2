"""An opened granule, as every reader hands it to the engine."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from strandline.errors import GranuleError
from strandline.formats.band_kinds import Kind, Label, kind_of
from strandline.raster.crs import Array
from strandline.raster.grid import MAX_PIXELS, MAX_SIDE, Window
from strandline.raster.placement import Placement

MAX_BLOCK_BYTES = 1 << 30
MAX_BANDS = 1024

CLASSES_BESIDE_FLOATS = (
    "its {} holds classes, which are stored as integers, and the others are floats. "
    "Give it a product of its own."
)


@dataclass(frozen=True, slots=True)
class Band:
    """One band's name and unit, its packing (scale and offset), and what its values mean."""

    name: str = ""
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    colour: str = "undefined"
    """GDAL's colour interpretation."""
    kind: Kind = "unknown"
    """Measure, classes or flags. If unknown, `Layout` infers it from the rest and the palette."""
    labels: tuple[Label, ...] = ()
    """The names of its classes or bit flags."""
    is_direction: bool = False
    """Whether values are angles, so that 359 and 1 must not average to 180. Not stored."""

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def is_categorical(self) -> bool:
        """Whether the band is known to hold classes or flags, which must never be averaged."""
        return self.kind in ("classes", "flags")


@dataclass(frozen=True, slots=True)
class Layout:
    """The bands, data type, nodata value and palette of a scene or a mosaic."""

    bands: tuple[Band, ...]
    dtype: str = "float32"
    nodata: float | None = math.nan
    """None where every value can be data; a mask then marks the gaps."""
    palette: tuple[tuple[int, ...], ...] | None = None
    decibel_floor: float | None = None
    """If set, the values are power and are stored in dB, as no less than this power."""

    def __post_init__(self) -> None:
        def decided(band: Band) -> Band:
            if band.kind != "unknown":
                return band
            kind = kind_of(band.unit, band.is_scaled, band.labels, bool(self.palette))
            return band if kind == "unknown" else replace(band, kind=kind)

        object.__setattr__(self, "bands", tuple(map(decided, self.bands)))

    @property
    def is_integer(self) -> bool:
        return np.dtype(self.dtype).kind in "iu"

    @property
    def work_dtype(self) -> np.dtype[Any]:
        """The smallest float that holds every value exactly. In it, NaN marks a gap."""
        return np.result_type(self.dtype, np.float32)

    def packing(self) -> tuple[object, ...]:
        """Return the type, nodata, scales and offsets. If equal, stored values can be mixed."""
        return self.dtype, repr(self.nodata), [(band.scale, band.offset) for band in self.bands]

    def unpacked(self, dtype: str) -> Layout:
        """The layout of the same values with scale and offset applied."""
        bands = tuple(replace(band, scale=1.0, offset=0.0) for band in self.bands)
        return replace(self, bands=bands, dtype=dtype, nodata=math.nan, palette=None)


def check_size(width: int, height: int, block_bytes: int = 0, bands: int = 1) -> None:
    """Refuse a file that claims a huge size, before memory or time is spent on it."""
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise GranuleError(
            f"it claims {width:,} x {height:,} pixels, past the limit of {MAX_SIDE:,} a side and "
            f"{MAX_PIXELS:,} in all. If that is right, cut it into parts."
        )
    if block_bytes > MAX_BLOCK_BYTES:
        raise GranuleError(
            f"it is stored in blocks of {block_bytes >> 20:,} MiB, past the limit of "
            f"{MAX_BLOCK_BYTES >> 20:,} MiB. Write it again with smaller tiles."
        )
    if bands > MAX_BANDS:
        raise GranuleError(
            f"it has {bands:,} bands, past the limit of {MAX_BANDS:,}. Choose some with 'bands'."
        )


def has_data(values: Array) -> Array:
    """Return a mask of the pixels that are valid in any band."""
    return np.asarray(~np.isnan(values).all(axis=0))


Spans = Callable[[], Array]
"""Returns each row's first needed column within a window, and the one after its last."""


def whole_rows(window: Window) -> Array:
    """Return the spans that leave nothing of a window out."""
    spans = np.zeros((window.height, 2), np.int64)
    spans[:, 1] = window.width
    return spans


class Scene(ABC):
    """A raster whose size, place and layout are known before any pixel is read.

    `read` and `values` are called from several threads at once.
    """

    width: int
    height: int
    placement: Placement
    layout: Layout
    remark = ""
    """A note for the user on this granule. It is shown after the granule's name."""
    later_steps: tuple[Scene, ...] = ()
    """The granule's further time steps, oldest first, with the same place and layout."""
    input_layouts: Mapping[str, Layout] = {}
    """If it is made of named inputs, their layouts. Each must hold one quantity in all granules."""

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def parts(self) -> tuple[Scene, ...]:
        """The scenes of single files that this one reads."""
        return (self,)

    def prepare(self, scratch: Path) -> None:  # noqa: B027
        """Do slow work, such as unpacking, while the scene before this one is being used.

        `scratch` is a folder to make if it is needed. It is deleted afterwards.
        """

    @abstractmethod
    def read(self, window: Window) -> Array:
        """Read a large window as bands, rows and columns, in whatever form `values` takes."""

    def values(self, block: Array, window: Window, spans: Spans | None = None) -> Array:
        """Turn a small part of what `read` gave into the work type, with NaN for gaps.

        Pixels outside `spans` will not be sampled, and may hold anything.
        """
        return block
