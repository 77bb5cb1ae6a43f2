"""The rivals of many small days: loops of rasterio and zarr, in one process.

`cogs` warps each file to a COG. `described` also writes its thumbnail, and a STAC item with the
outline of its pixels. `cube` stacks COGs. None flushes to disk or keeps a record, as a run does.
"""

import json
import sys
from pathlib import Path

import numpy as np
import rasterio
from rasterio import features, warp


def cogs(inputs, outputs, crs, resolution, *bounds, describe=None):
    (west, south, east, north), cell = map(float, bounds), float(resolution)
    profile = {
        "crs": rasterio.CRS.from_string(crs),
        "transform": rasterio.Affine(cell, 0, west, 0, -cell, north),
        "width": round((east - west) / cell),
        "height": round((north - south) / cell),
    }
    coding = {"driver": "COG", "compress": "zstd", "level": 1, "resampling": "average"}
    layout = {"count": 1, "dtype": "float32", "nodata": np.nan}
    Path(outputs).mkdir()
    for path in sorted(Path(inputs).glob("*.tif")):
        values = np.empty((profile["height"], profile["width"]), "float32")
        with rasterio.open(path) as source:
            warp.reproject(
                rasterio.band(source, 1),
                values,
                dst_transform=profile["transform"],
                dst_crs=profile["crs"],
                dst_nodata=np.nan,
                resampling=warp.Resampling.bilinear,
            )
        with rasterio.open(Path(outputs, path.name), "w", **profile, **coding, **layout) as cog:
            cog.write(values, 1)
        if describe:
            describe(Path(outputs, path.name), values, profile)


def described(*arguments):
    import shapely

    def describe(cog, values, profile):
        valid = ~np.isnan(values)
        low, high = np.percentile(values[valid], (2, 98))
        grey = np.nan_to_num((values - low) / (high - low)).clip(0, 1)
        size = {key: profile[key] for key in ("width", "height")}
        png = {"driver": "PNG", "count": 2, "dtype": "uint8", "zlevel": 1}
        with rasterio.open(cog.with_suffix(".png"), "w", **png, **size) as thumbnail:
            thumbnail.write((255 * np.array([grey, valid])).astype("uint8"))
        traced = features.shapes(valid.view("uint8"), valid, transform=profile["transform"])
        area = shapely.union_all([shapely.geometry.shape(each) for each, _ in traced])
        outline = area.simplify(2 * profile["transform"].a)
        geometry = warp.transform_geom(profile["crs"], "EPSG:4326", outline)
        item = {"type": "Feature", "id": cog.stem, "geometry": geometry}
        item |= {"bbox": features.bounds(geometry), "assets": {"data": {"href": cog.name}}}
        cog.with_suffix(".json").write_text(json.dumps(item))

    cogs(*arguments, describe=describe)


def cube(inputs, store):
    import zarr
    from zarr.codecs import ZstdCodec

    paths, data = sorted(Path(inputs).rglob("*.tif")), None
    for slot, path in enumerate(paths):
        with rasterio.open(path) as cog:
            if data is None:
                data = zarr.create_array(
                    store,
                    shape=(len(paths), *cog.shape),
                    chunks=(1, *np.minimum(cog.shape, 512).tolist()),
                    dtype=cog.dtypes[0],
                    fill_value=np.nan,
                    compressors=ZstdCodec(level=1),
                )
            data[slot] = cog.read(1)


if __name__ == "__main__":
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
        {"cogs": cogs, "described": described, "cube": cube}[sys.argv[1]](*sys.argv[2:])
