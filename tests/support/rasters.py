"""Small GeoTIFFs, and what GDAL makes of them."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

import strandline


def write_tif(path, values, crs="EPSG:32633", origin=(500_010, 6_000_000), cell=30, **profile):
    values = np.asarray(values)
    values = values[None] if values.ndim == 2 else values
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    after = {key: profile.pop(key) for key in ("scales", "offsets", "units") if key in profile}
    mask = profile.pop("mask", None)
    if "gcps" not in profile:
        profile.setdefault("transform", rasterio.Affine(cell, 0, origin[0], 0, -cell, origin[1]))
    count, height, width = values.shape
    profile = {"driver": "GTiff", "dtype": values.dtype, "crs": crs} | profile
    with rasterio.open(path, "w", width=width, height=height, count=count, **profile) as raster:
        raster.write(values)
        if mask is not None:
            raster.write_mask(mask)
        for key, value in after.items():
            setattr(raster, key, value)
    return path


def noise(shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).uniform(1, 100, shape).astype(dtype)


def flat(value, shape=(20, 20), dtype="float32"):
    return np.full(shape, value, dtype)


def read(path, **options):
    """All bands as floats, with NaN where GDAL sees no data."""
    with rasterio.open(path, **options) as raster:
        return raster.read(masked=True).astype("float64").filled(np.nan)


def mosaic(files, folder, **settings):
    output = Path(folder, "mosaic.tif")
    strandline.mosaic(files, output, **settings)
    return output


def exact_warp(source, like, resampling, nodata=None):
    """GDAL's warp of a file to another's grid, with every position computed, and NaN for gaps."""
    with rasterio.open(like) as target, rasterio.open(source) as raster:
        options = {"src_nodata": nodata} if raster.nodata is None and nodata is not None else {}
        if resampling == "bilinear":  # Or GDAL widens the kernel by a guess at the scale.
            options |= {"XSCALE": 1, "YSCALE": 1}
        with WarpedVRT(
            raster,
            crs=target.crs,
            transform=target.transform,
            width=target.width,
            height=target.height,
            resampling=Resampling[resampling],
            tolerance=1e-9,
            dtype="float64",
            nodata=np.nan,
            **options,
        ) as warped:
            return warped.read()


def last_on_top(layers):
    result = layers[0]
    for layer in layers[1:]:
        result = np.where(np.isnan(layer), result, layer)
    return result


def share_differing(ours, theirs, atol=0.0):
    """Of the pixels that either has, the share that differ or that only one has."""
    same = np.isclose(ours, theirs, rtol=1e-6, atol=atol, equal_nan=True)
    return (~same).sum() / (~np.isnan(ours) | ~np.isnan(theirs)).sum()
