"""A masked median NDVI COG by odc-stac: the rival in `benchmarks.composite`.

Usage: composite_by_odc.py API_URL GRID_JSON OUTPUT

It is tuned well past the usual script: chunks that match the files' tiles, one fused float32
function for each, a median by sorting in place of `nanmedian`, and light compression.
"""

import json
import os
import sys

import dask.array
import numpy as np
import odc.stac
import pystac_client
import rasterio
from odc.geo.geobox import GeoBox

CLEAR = ~np.isin(np.arange(256), [0, 3, 8, 9, 10])
CHUNK = 1024


def median_ndvi(red, nir, scl):
    is_valid = CLEAR[scl] & (red > 0) & (nir > 0)
    red, nir = red.astype("float32"), nir.astype("float32")
    with np.errstate(all="ignore"):
        ndvi = (nir - red) / (nir + red - 2000)  # Each is 0.0001 x - 0.1.
    ndvi[~is_valid] = np.nan
    ndvi.sort(axis=0)
    count = is_valid.sum(axis=0, dtype="int16")[None]
    low, high = (np.take_along_axis(ndvi, at, 0)[0] for at in ((count - 1) // 2, count // 2))
    return (low + high) / 2


def main(url, grid, output):
    grid = json.loads(grid)
    geobox = GeoBox.from_bbox(
        grid["bounds"], grid["crs"], resolution=grid["resolution"], tight=True
    )
    odc.stac.configure_rio(cloud_defaults=True, GDAL_HTTP_MERGE_CONSECUTIVE_RANGES="YES")
    search = pystac_client.ItemSearch(
        f"{url}/search",
        collections=["scenes"],
        bbox=tuple(geobox.geographic_extent.boundingbox),
        datetime="2024-06",
        limit=200,
    )
    is_small = max(geobox.shape) <= CHUNK
    data = odc.stac.load(
        list(search.items()),
        ["red", "nir", "scl"],
        geobox=geobox,
        resampling={"scl": "nearest", "*": "bilinear"},
        **({"pool": 24} if is_small else {"chunks": {"x": CHUNK, "y": CHUNK, "time": 1}}),
    )
    if is_small:
        median = median_ndvi(data.red.data, data.nir.data, data.scl.data)
    else:
        bands = (data[name].data.rechunk({0: -1}) for name in ("red", "nir", "scl"))
        lazy = dask.array.map_blocks(median_ndvi, *bands, drop_axis=0, dtype="float32")
        # More threads than cores, since each waits for the server.
        median = lazy.compute(scheduler="threads", num_workers=4 * os.cpu_count())
    profile = {"crs": grid["crs"], "transform": geobox.transform, "nodata": np.nan, "count": 1}
    profile |= {"height": geobox.height, "width": geobox.width, "dtype": "float32"}
    options = {"compress": "zstd", "level": 1, "num_threads": "all_cpus", "resampling": "average"}
    with rasterio.open(output, "w", driver="COG", **profile, **options) as raster:
        raster.write(median, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
