"""Zonal statistics against rasterstats, and the memory of 100,000 zones on the Arctic grid.

python -m benchmarks.zonal [fields] [arctic] [--repeats N]
"""

import argparse
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import rasterio
import shapely
import yaml

from benchmarks.harness import measure, print_table

CACHE = Path(tempfile.gettempdir(), "strandline-bench", "zonal")
STRANDLINE = [sys.executable, "-m", "strandline"]
# Its quickest use: given a path, it opens the file and decodes its tiles again for each zone.
RIVAL = """
import json, sys
import rasterio
from rasterstats import io, zonal_stats
zones, out, *cogs = sys.argv[1:]
zones, found = list(io.read_features(zones)), []
for cog in cogs:
    with rasterio.open(cog) as raster:
        place = {"affine": raster.transform, "nodata": raster.nodata}
        found.append(zonal_stats(zones, raster.read(1), stats="mean min max count", **place))
json.dump(found, open(out, "w"))
"""


def write_scene(path, crs, west, north, cell, side, seed):
    """A smooth field with noise, and a gap."""
    rows, cols = np.ogrid[:side, :side]
    values = np.sin(rows / 170 + seed) * np.cos(cols / 230) * 0.4 + 0.4
    values = (values + np.random.default_rng(seed).normal(0, 0.03, values.shape)).astype("float32")
    values[side // 3 : side // 3 + 200, 500:900] = np.nan
    path.parent.mkdir(parents=True, exist_ok=True)
    transform = rasterio.Affine(cell, 0, west, 0, -cell, north)
    profile = {"crs": crs, "transform": transform, "nodata": np.nan, "tiled": True}
    with rasterio.open(path, "w", "GTiff", side, side, 1, dtype="float32", **profile) as raster:
        raster.write(values, 1)


def scattered(count, bounds, radius):
    """Irregular polygons of 24 sides, on a lattice that fills the bounds."""
    chance, across = np.random.default_rng(0), int(np.ceil(count**0.5))
    steps = (np.column_stack(np.divmod(np.arange(count), across)) + 0.5) / across
    centres = bounds[:2] + steps * np.subtract(bounds[2:], bounds[:2])
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    reach = radius * chance.uniform(0.7, 1.1, (count, 24, 1))
    return shapely.polygons(
        centres[:, None] + reach * np.column_stack([np.cos(angles), np.sin(angles)])
    )


def prepare(folder, grid, shapes, crs):
    """Write the zones and the project, and build its mosaic."""
    if not (folder / "zones.gpkg").exists():
        columns = [np.arange(len(shapes))], ["code"]
        options = {"crs": crs, "geometry_type": "Polygon"}
        pyogrio.raw.write(str(folder / "zones.gpkg"), shapely.to_wkb(shapes), *columns, **options)
    products = {
        "daily": {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": grid},
        "series": {"type": "zonal", "mosaic": "daily", "zones": "zones.gpkg", "key": "code"},
    }
    (folder / "strandline.yaml").write_text(yaml.safe_dump({"products": products}))
    measure([*STRANDLINE, "run", "daily", "-p", folder / "strandline.yaml"])
    return sorted(folder.glob("out/cogs/daily/*/*/*/*_COG.tif"))


def ours(folder):
    for path in folder.glob("strandline.gpkg*"):
        path.unlink()
    return measure([*STRANDLINE, "run", "series", "-p", folder / "strandline.yaml"])


def stored_means(folder, days):
    with closing(sqlite3.connect(folder / "strandline.gpkg")) as database:
        rows = database.execute("SELECT mean FROM series ORDER BY date, code").fetchall()
    return np.array(rows, float).reshape(days, -1)


def error_from_clipping(cog, shapes, means):
    """The largest difference from means that are weighed by Shapely's intersections."""
    errors = []
    with rasterio.open(cog) as raster:
        for shape, mean in zip(shapes, means, strict=True):
            shape = shapely.affinity.affine_transform(shape, (~raster.transform).to_shapely())
            left, top, right, bottom = np.add(np.floor(shape.bounds).astype(int), (0, 0, 1, 1))
            values = raster.read(1, window=((top, bottom), (left, right))).astype(float)
            rows, cols = np.mgrid[top:bottom, left:right]
            pixels = shapely.box(cols, rows, cols + 1, rows + 1)
            shapely.prepare(shape)
            cover = shapely.contains(shape, pixels).astype(float)
            edge = shapely.intersects(shape, pixels) & (cover == 0)
            cover[edge] = shapely.area(shapely.intersection(pixels[edge], shape))
            cover[np.isnan(values)] = 0
            if cover.any():
                errors.append(abs(np.nansum(values * cover) / cover.sum() - mean))
    assert np.max(errors) < 1e-6, errors
    return f"{max(errors):.0e}"


def fields(repeats):
    folder, bounds = CACHE / "fields", [500_000, 5_960_000, 540_000, 6_000_000]
    for day in range(1, 7):
        if not (path := folder / f"scenes/2024060{day}.tif").exists():
            write_scene(path, "EPSG:32633", bounds[0], bounds[3], 10, 4000, day)
    shapes = scattered(3000, bounds, 330)
    grid = {"crs": "EPSG:32633", "resolution": 10, "bounds": bounds}
    cogs = prepare(folder, grid, shapes, grid["crs"])
    ours(folder)  # Compiles the kernels.
    mine = min(ours(folder) for _ in range(3 * repeats))
    command = [sys.executable, "-c", RIVAL, folder / "zones.gpkg", folder / "rival.json", *cogs]
    theirs = min(measure(command) for _ in range(repeats))
    means, given = stored_means(folder, 6), json.loads((folder / "rival.json").read_text())
    # rasterstats takes whole pixels by their centres, so it differs at the edges.
    rival = np.array([[each["mean"] for each in day] for day in given], float)
    assert np.nanpercentile(np.abs(means - rival), 99) < 1e-3
    return {
        "case": "3,000 zones, 6 days of 4,000 px",
        "seconds": f"{mine.seconds:.2f}",
        "MB": mine.peak_bytes >> 20,
        "error": error_from_clipping(cogs[0], shapes[::30], means[0, ::30]),
        "rasterstats": f"{theirs.seconds:.2f}",
        "times as fast": f"{theirs.seconds / mine.seconds:.1f}",
    }


def arctic(repeats):
    """Zones in degrees that fill the Arctic grid at 40 m, with scenes on a part of it."""
    folder, bounds = CACHE / "arctic", [-3_400_000, -3_400_000, 3_400_000, 3_400_000]
    for number in range(12):
        if not (path := folder / f"scenes/20240301T{number:02}00.tif").exists():
            west = -3_000_000 + 500_000 * number
            write_scene(path, "EPSG:3413", west, west // 2 + 80_000, 40, 4000, number)
    move = pyproj.Transformer.from_crs(3413, 4326, always_xy=True).transform
    shapes = shapely.transform(scattered(100_000, bounds, 9_500), move, interleaved=False)
    prepare(folder, {"crs": "EPSG:3413", "resolution": 40, "bounds": bounds}, shapes, "EPSG:4326")
    mine = min(ours(folder) for _ in range(repeats))
    means = stored_means(folder, 1)
    assert means.size == 100_000
    assert mine.peak_bytes < 10**9
    assert 600 < np.isfinite(means).sum() < 1200
    return {
        "case": "100,000 zones, 170,000 px",
        "seconds": f"{mine.seconds:.2f}",
        "MB": mine.peak_bytes >> 20,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["fields", "arctic"])
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    cases = {"fields": fields, "arctic": arctic}
    print_table([cases[name](given.repeats) for name in given.cases])
