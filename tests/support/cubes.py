"""Cubes as their readers see them: through xarray and zarr, with no code of ours."""

import os

import numpy as np
import xarray
import zarr
from zarr.storage import ObjectStore

from tests.support.rasters import write_tif

CUBE = "zarrs/series/series.zarr"
GRID = {"crs": "EPSG:32633", "resolution": 30, "bounds": [0, -18_000, 33_000, 0]}
SHAPE = (600, 1100)


def zarr_store(location):
    if not str(location).startswith("s3://"):
        return zarr.storage.LocalStore(f"{location}/{CUBE}", read_only=True)
    from obstore.store import from_url

    return ObjectStore(
        from_url(f"{location}/{CUBE}", client_options={"allow_http": True}), read_only=True
    )


def open_cube(location, **options):
    return xarray.open_zarr(zarr_store(location), chunks=None, **options)


def repository(location, name="series"):
    import icechunk

    href = f"{location}/zarrs/{name}/{name}.icechunk"
    if not href.startswith("s3://"):
        return icechunk.Repository.open(icechunk.local_filesystem_storage(href))
    bucket, _, prefix = href.removeprefix("s3://").partition("/")
    place = {"endpoint_url": os.environ["AWS_ENDPOINT_URL"], "region": "us-east-1"}
    options = {"allow_http": True, "force_path_style": True, "from_env": True}
    return icechunk.Repository.open(
        icechunk.s3_storage(bucket=bucket, prefix=prefix, **place, **options)
    )


def open_icechunk(location, name="series", **snapshot):
    session = repository(location, name).readonly_session(**snapshot or {"branch": "main"})
    return xarray.open_zarr(session.store, chunks=None, consolidated=False)


def days_of(cube):
    return np.datetime_as_string(cube.time.values, "D").tolist()


def patchy(seed, shape=SHAPE):
    """Noise in a random rectangle, so that days differ in which chunks they have."""
    random = np.random.default_rng(seed)
    values = np.full(shape, np.nan, "float32")
    top, left = (random.integers(size - 40) for size in shape)
    part = values[top : top + 40, left : left + 150]
    part[...] = random.random(part.shape)
    return values


def write_cog(path, values, **profile):
    defaults = {"driver": "COG", "compress": "zstd", "origin": (0, 0), "nodata": np.nan}
    return write_tif(path, values, **defaults | {"overviews": "none"} | profile)
