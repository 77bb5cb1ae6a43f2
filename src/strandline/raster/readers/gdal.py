"""Scenes whose pixels GDAL decodes."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from strandline.errors import GranuleError
from strandline.formats.gdal_env import gdal_env
from strandline.raster.crs import Array
from strandline.raster.grid import Window
from strandline.raster.placement import ControlPoints, Placement, Regular
from strandline.raster.readers import deflated_tiles
from strandline.raster.readers.gdal_bands import READ_TAGS, fits, layout_of, valid_range
from strandline.raster.readers.small_tiffs import SmallTiff
from strandline.raster.scene import Scene, check_size
from strandline.raster.terrain.settings import DemChoice
from strandline.sources.remote_tiff import LISTED_NODATA_TAG, RemoteTiff

Opener = Callable[..., BinaryIO]
"""Opens a path that is not on disk, as `open` would."""

_NEAR_FLOAT32_LIMIT = 3.39e38

ALREADY_DECIBELS = "it is in dB already. Leave out 'scale'."

# We say this ourselves, as an error; and `catch_warnings` is not safe on threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def opened(
    path: Path | str, driver: str, opener: Opener | None = None, depth: int = 0, **options: str
) -> Iterator[Any]:
    """Open a dataset with one driver only: others, such as VRT, can point at any file or URL.

    `depth` is 0 for the full image, 1 for its first overview, and so on.
    """
    overview = {"overview_level": depth - 1} if depth else {}
    # `open` would set up the environment twice more, which costs as much as reading a small file.
    is_plain = isinstance(path, Path) and path.is_absolute() and not opener
    reader = (
        partial(rasterio.DatasetReader, sharing=False)
        if is_plain
        else partial(rasterio.open, opener=opener)
    )
    try:
        with (
            # Listing the folder for sidecars at every open would take quadratic time.
            gdal_env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE", **options),
            reader(path, driver=driver, **overview) as dataset,
        ):
            yield dataset
    except (RasterioError, CPLE_BaseError) as error:  # Some properties raise GDAL's own.
        cause = str(error.__cause__ or error).replace(str(path), Path(path).name).rstrip(".")
        raise GranuleError(f"it is damaged or not a {driver} file ({cause}).") from error


def gdal_window(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.top, window.bottom), (window.left, window.right)


class GdalScene(Scene):
    """Some bands of a GDAL dataset. Each read opens it anew, so threads share no handle."""

    depth = 0
    """0 for the full image, 1 for its first overview, and so on."""

    small: SmallTiff | None = None
    """How to decode it without GDAL, if it is small and of a usual kind."""

    def __init__(
        self,
        path: Path,
        driver: str,
        bands: Sequence[int] | None,
        nodata: float | None,
        opener: Opener | None = None,
        dem: DemChoice | None = None,
        placement: Placement | None = None,
    ) -> None:
        """Given a `placement`, the file's own is not looked up."""
        self._opened = partial(opened, path, driver, opener)
        self.remote = RemoteTiff.at(path)
        unplaced = {"GDAL_GEOREF_SOURCES": "NONE"} if self.remote or placement else {}
        with self._opened(0, **unplaced) as dataset:
            self.width, self.height = dataset.width, dataset.height
            if placement:
                self.placement = placement
            elif self.remote:
                self.placement = _placing_thread(os.getpid()).submit(self._placement, dem).result()
            else:
                self.placement = _placement(dataset, dem)
            if dem is not None and isinstance(self.placement, Regular | ControlPoints):
                self.remark = "has no RPCs, so 'dem' does not move it."
            if not set(bands or ()) <= set(dataset.indexes):
                raise GranuleError(f"it has {dataset.count} band(s), fewer than 'bands' asks for.")
            dtype = dataset.dtypes[0]
            if dtype.startswith("complex") or dtype.endswith("int64"):
                raise GranuleError(
                    f"its {dtype} values cannot be resampled. Convert them to float64."
                )
            together = dataset.count if dataset.interleaving == Interleaving.pixel else 1
            block = math.prod(dataset.block_shapes[0]) * np.dtype(dtype).itemsize
            check_size(self.width, self.height, block * together, len(bands or dataset.indexes))
            self.is_described_by_tags = ColorInterp.alpha not in dataset.colorinterp
            self._alpha = self._alpha_masks(dataset, bands or ())
            self._bands = list(bands or (i for i in dataset.indexes if i not in self._alpha))
            self._is_masked = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
            is_plain = dataset.count == 1 and not self._is_masked
            is_plain &= dtype in deflated_tiles.PREDICTORS
            self._path, self._dtype, self._count, self._image = path, dtype, dataset.count, None
            if is_plain and not opener and self.window.area >= deflated_tiles.LEAST_PIXELS:
                self._image = (
                    self.remote.images[0] if self.remote else deflated_tiles.image_of(path)
                )
            shared = dataset.tags() if dataset.count == 1 else {}
            tags = {
                index: {k: v for k, v in (shared | dataset.tags(index)).items() if k in READ_TAGS}
                for index in self._bands
            }
            self.layout, flagged = layout_of(dataset, self._bands, nodata, tags)
        self.titles = [
            f"{tags[index].get('standard_name', '')} {tags[index].get('long_name', '')}"
            for index in self._bands
        ]
        self.gap_values: set[float] = set()
        self._valid_min, self._valid_max = valid_range(list(tags.values()), self.layout)
        for value in (self.layout.nodata, nodata, *flagged):
            self.add_gaps(value)

    def lookalike(self, path: Path, shape: tuple[int, int], placement: Placement) -> GdalScene:
        """Return the scene of a small GeoTIFF that has this one's tags, but for size and place."""
        scene = copy(self)
        scene._opened, scene._path = partial(opened, path, "GTiff", None), path
        scene.height, scene.width = shape
        scene.placement, scene.gap_values, scene._image = placement, set(self.gap_values), None
        return scene

    def _placement(self, dem: DemChoice | None) -> Placement:
        with self._opened() as dataset:
            return _placement(dataset, dem)

    def _alpha_masks(self, dataset: Any, chosen: Sequence[int]) -> list[int]:
        """Return the alpha bands that really hold a mask. GDAL tags any fourth byte band alpha."""
        masks = []
        for index, colour in zip(dataset.indexes, dataset.colorinterp, strict=True):
            if colour == ColorInterp.alpha and index not in chosen and dataset.count > 1:
                share = _share_translucent(dataset, index, self.remote)
                if share <= 0.5:
                    masks.append(index)
                if 0 < share <= 0.5 and not chosen:
                    self.remark = (
                        f"has band {index} taken as an alpha mask, though it has values between "
                        "clear and opaque. To keep it as data, name all the bands in 'bands'."
                    )
                elif share > 0.5 and not chosen:
                    self.remark = (
                        f"has band {index} kept as data: it is tagged as alpha, but its values are "
                        "not those of a mask. To drop it, name the others in 'bands'."
                    )
        return masks

    def add_gaps(self, value: float | None, above: float = math.inf) -> None:
        """Treat one more value as nodata, and also all values greater than `above`."""
        self._valid_max = min(self._valid_max, above)
        if value is not None and not math.isnan(value):
            self.gap_values.add(value)
            # Writers round float32's limit differently in the tag and in the pixels.
            if self.layout.dtype == "float32" and value < -_NEAR_FLOAT32_LIMIT:
                self._valid_min = -_NEAR_FLOAT32_LIMIT
            elif self.layout.dtype == "float32" and value > _NEAR_FLOAT32_LIMIT:
                self._valid_max = min(self._valid_max, _NEAR_FLOAT32_LIMIT)
            if self.layout.nodata is None and fits(value, self.layout.dtype):
                self.layout = replace(self.layout, nodata=float(value))

    def overviews(self) -> list[tuple[int, GdalScene]]:
        """This scene as each of its overviews, with its factor, the coarsest first.

        There are none if their maker took for data what we take for gaps.
        """
        is_limited = self._valid_min > -_NEAR_FLOAT32_LIMIT or self._valid_max < _NEAR_FLOAT32_LIMIT
        if is_limited or self._alpha or not isinstance(self.placement, Regular):
            return []
        with self._opened(GDAL_GEOREF_SOURCES="NONE") as dataset:
            own = set() if LISTED_NODATA_TAG in dataset.tags() else {dataset.nodata}
            factors = [] if self.gap_values - own else dataset.overviews(1)
        levels = ((factor, self._level(depth)) for depth, factor in enumerate(factors, 1))
        return sorted((each for each in levels if each[1] is not self), key=lambda each: -each[0])

    def _level(self, depth: int) -> GdalScene:
        """This scene as one of its overviews; or itself, if that lacks the image's mask."""
        assert isinstance(self.placement, Regular)
        scene = copy(self)
        scene.depth = depth
        with self._opened(scene.depth, GDAL_GEOREF_SOURCES="NONE") as dataset:
            scene.height, scene.width = dataset.shape
            if self._is_masked and dataset.mask_flag_enums[0] != [MaskFlags.per_dataset]:
                return self
        across, down = self.width / scene.width, self.height / scene.height
        a, b, c, d, e, f = self.placement.transform
        transform = a * across, b * down, c, d * across, e * down, f
        scene.placement = Regular(self.placement.crs, transform, scene.width)
        return scene

    def blocks(self, windows: Iterable[Window]) -> set[range]:
        """The bytes of a remote file that reading these windows needs. Columns may wrap."""
        assert self.remote
        turns = (-self.width, 0, self.width)
        pieces = (w.shifted(0, turn).intersection(self.window) for w in windows for turn in turns)
        shape, bands = (self.height, self.width), [*self._bands, *self._alpha]
        return self.remote.blocks(shape, (piece for piece in pieces if piece.area), bands)

    def read(self, window: Window, depth: int = 0) -> Array:
        depth = depth or self.depth
        if self.remote:
            self.remote.fetch(self.blocks([window]))
        values = None if depth else self._decoded(window)
        if values is None:
            values = self._read_by_gdal(window, depth)
        if self.layout.decibel_floor is not None:
            some = values[:, ::8, ::8]  # Power can be negative after denoising, but only a little.
            if (some < -1).sum() > (some >= -1).sum():
                raise GranuleError(ALREADY_DECIBELS)
        return values

    def _decoded(self, window: Window) -> Array | None:
        """Read a window without GDAL, if the file is of the kind for which that is quicker."""
        if self.small and not (self._is_masked or self._alpha):
            if (whole := self.small.read(self._path, self._dtype, self._count)) is None:
                return None
            values = whole[:, *window.within(self.window)].take([at - 1 for at in self._bands], 0)
            return self._with_gaps(values.astype(self.layout.work_dtype, copy=False))
        image, is_limited = self._image, (self._valid_min, self._valid_max) != (-math.inf, math.inf)
        if not image or is_limited or len(self._bands) > 1:
            return None
        gap, *others = self.gap_values or [math.nan]
        dtype = self._dtype
        return None if others else deflated_tiles.decode(self._path, image, dtype, window, gap)

    def _read_by_gdal(self, window: Window, depth: int) -> Array:
        area = gdal_window(window)
        # Looking the CRS up again would take longer than reading a small file.
        with self._opened(depth, GDAL_GEOREF_SOURCES="NONE") as dataset:
            values: Array = dataset.read(self._bands, window=area, out_dtype=self.layout.work_dtype)
            if self._is_masked:
                np.copyto(values, np.nan, where=dataset.read_masks(1, window=area) == 0)
            for alpha in self._alpha:
                np.copyto(values, np.nan, where=dataset.read(alpha, window=area) == 0)
        return self._with_gaps(values)

    def _with_gaps(self, values: Array) -> Array:
        """Put NaN in place of the values that mean no data."""
        for nodata in self.gap_values:
            np.copyto(values, np.nan, where=values == nodata)
        if self._valid_max < math.inf:
            np.copyto(values, np.nan, where=values > self._valid_max)
        if self._valid_min > -math.inf:
            np.copyto(values, np.nan, where=values < self._valid_min)
        return values


@cache
def _placing_thread(_pid: int) -> ThreadPoolExecutor:
    """One thread for the CRSs of remote files, which many threads open at once.

    Each that looked one up would first spend 10 ms on PROJ's database. A fork needs its own.
    """
    return ThreadPoolExecutor(1, "place")


def _share_translucent(dataset: Any, index: int, remote: RemoteTiff | None) -> float:
    """Sample a band, and return the share of its non-zero values that are not opaque."""
    side = 64
    rows, cols = (
        sorted({max(0, size * sixths // 6 - side // 2) for sixths in (1, 3, 5)})
        if size > 3 * side
        else range(0, size, side)
        for size in (dataset.height, dataset.width)
    )
    whole = Window(0, 0, dataset.height, dataset.width)
    windows = [Window(r, c, r + side, c + side).intersection(whole) for r in rows for c in cols]
    if remote:
        remote.fetch(remote.blocks(dataset.shape, windows, [index]))
    sample = np.concatenate([dataset.read(index, window=gdal_window(w)).ravel() for w in windows])
    if not sample.any():
        if remote:
            shapes = {image.shape for image in remote.images}
            remote.fetch(span for each in shapes for span in remote.blocks(each, [whole], [index]))
        shape = min(dataset.height, 1024), min(dataset.width, 1024)
        sample = dataset.read(index, out_shape=shape)
    shown = sample[sample > 0]
    if not len(shown):
        return 0.0
    opaque = shown.max()
    return float((shown < opaque).mean()) if opaque in (1, 255, 32767, 65535) else 1.0


def _placement(dataset: Any, dem: DemChoice | None) -> Placement:
    """As in GDAL, RPCs come last, unless a DEM is declared: only they can use it."""
    if dem is not None and (by_rpcs := _by_rpcs(dataset, dem)):
        return by_rpcs
    # GDAL's own six numbers, since an Affine is slow to make and to take apart.
    west, a, b, north, d, e = dataset.get_transform()
    transform = a, b, west, d, e, north
    if (own := dataset.crs) and transform != (1, 0, 0, 0, 1, 0):
        return Regular(crs_text(own), transform, dataset.width)
    points, crs = dataset.gcps
    if points and crs:
        return ControlPoints(crs_text(crs), *np.array([(p.col, p.row, p.x, p.y) for p in points]).T)
    if by_rpcs := _by_rpcs(dataset, dem):
        return by_rpcs
    if dataset.crs:
        raise GranuleError("it has a CRS but no geotransform or control points. Georeference it.")
    raise GranuleError("it has no CRS. Give it one, for example with 'gdal_edit -a_srs'.")


def _by_rpcs(dataset: Any, dem: DemChoice | None) -> Placement | None:
    from strandline.raster.terrain.rpc import RationalPolynomials

    try:
        rpc = dataset.rpcs
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise GranuleError(f"its RPCs cannot be read ({error}). Fetch it again.") from error
    return RationalPolynomials(rpc, Window(0, 0, *dataset.shape), dem) if rpc else None


def crs_text(crs: Any) -> str:
    return str(crs.to_wkt(version="WKT2_2019"))
