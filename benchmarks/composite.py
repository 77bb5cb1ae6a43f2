"""A masked monthly median NDVI from a loopback STAC API, against odc-stac.

python -m benchmarks.composite [whole] [square] [reprojected] [many] [many-whole] [--runs N]

`many` is a strip of 150 scenes, and `many-whole` all of them, which is done in parts. Those two
are for memory, and have no rival. Exits 1 if a result differs from odc-stac's or NumPy's.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import rasterio
from pyproj import Transformer
from rasterio.warp import transform_bounds

from benchmarks.harness import measure, print_table
from tests.standins.stac import Stac

FOLDER = Path(tempfile.gettempdir(), "strandline-bench", "composite")
SIDE, SCENES, LATENCY = 5490, 8, 0.03
CRS, WEST, NORTH = "EPSG:32613", 300_000, 4_000_020
BOUNDS = [WEST, NORTH - 10 * SIDE, WEST + 10 * SIDE, NORTH]
CLOUDY = [0, 3, 8, 9, 10]
SQUARE = rasterio.windows.Window(2500, 2500, 400, 400)


def square(crs):
    x, y = Transformer.from_crs(CRS, crs, always_xy=True).transform(WEST + 25_000, NORTH - 25_000)
    x, y = round(x, -1), round(y, -1)
    return {"crs": crs, "resolution": 10, "bounds": [x, y - 4000, x + 4000, y]}


WHOLE = {"crs": CRS, "resolution": 10, "bounds": BOUNDS}
CASES = {
    "whole": (WHOLE, SCENES),
    "square": (square(CRS), SCENES),
    "reprojected": (square("EPSG:5070"), SCENES),
    "many": (WHOLE | {"bounds": [WEST, NORTH - 30_720, WEST + 10 * SIDE, NORTH - 20_480]}, 150),
    "many-whole": (WHOLE, 150),
}


def smooth(random, side, cell):
    """Values from 0 to 1 that change over about `cell` pixels."""
    coarse = random.random((side // cell + 2,) * 2, "float32")
    at, share = np.divmod(np.arange(side), cell)
    share = (share / cell).astype("float32")
    rows = coarse[at] * (1 - share[:, None]) + coarse[at + 1] * share[:, None]
    return rows[:, at] * (1 - share) + rows[:, at + 1] * share


def make_scene(number):
    """Write a scene as Earth Search would, a third of it under cloud."""
    paths = {name: FOLDER / f"{number}_{name}.tif" for name in ("red", "nir", "scl")}
    if all(path.exists() for path in paths.values()):
        return paths
    random, green = np.random.default_rng(number), smooth(np.random.default_rng(99), SIDE, 60)
    sky = smooth(random, SIDE // 2, 120)
    classes = np.array([4, 5, 3, 8, 9], "uint8")[np.digitize(sky, [0.4, 0.6, 0.65, 0.75])]
    layers = {"scl": classes}
    for name, level in (("red", 2800 - 1200 * green), ("nir", 3000 + 2500 * green)):
        layers[name] = (level + random.integers(0, 120, level.shape, "uint16")).astype("uint16")
        layers[name][:, : 40 * number] = 0
    for name, values in layers.items():
        cell, draft = 10 * SIDE // len(values), paths[name].with_suffix(".part")
        profile = {"crs": CRS, "transform": rasterio.Affine(cell, 0, WEST, 0, -cell, NORTH)}
        profile |= {"width": len(values), "height": len(values), "dtype": values.dtype, "count": 1}
        options = {"compress": "deflate", "predictor": 2, "blocksize": 10_240 // cell, "nodata": 0}
        with rasterio.open(draft, "w", "COG", resampling="nearest", **profile, **options) as raster:
            raster.write(values, 1)
        draft.rename(paths[name])
    return paths


def publish(api, scenes, count):
    """List `count` acquisitions in June. Past the eighth, the files repeat."""
    for number in range(count):
        start = datetime(2024, 6, 1, 17, tzinfo=UTC) + number * timedelta(days=29) / count
        name, assets = f"S2A_T13SCV_{start:%Y%m%dT%H%M%S}_L2A", {}
        for key, file in zip(("red", "nir", "scl"), ("B04", "B08", "SCL"), strict=True):
            path, cell = scenes[number % SCENES][key], 20 if key == "scl" else 10
            band = {"nodata": 0, "data_type": "uint8" if key == "scl" else "uint16"}
            api.files[f"/{name}/{file}.tif"] = path
            assets[key] = {
                "href": f"{api.storage.url}/{name}/{file}.tif",
                "type": "image/tiff; application=geotiff; profile=cloud-optimized",
                "roles": ["data"],
                "file:size": path.stat().st_size,
                "proj:shape": [10 * SIDE // cell] * 2,
                "proj:transform": [cell, 0, WEST, 0, -cell, NORTH],
                "raster:bands": [band | ({} if key == "scl" else {"scale": 1e-4, "offset": -0.1})],
            }
        box = transform_bounds(CRS, "EPSG:4326", *BOUNDS)
        api.add(name, assets, box=box, **{"proj:code": CRS})
        held = api.held[f"scenes/{name}"]
        extensions = [
            f"https://stac-extensions.github.io/{each}/schema.json"
            for each in ("projection/v2.0.0", "raster/v1.1.0")
        ]
        more = {"stac_version": "1.1.0", "stac_extensions": extensions, "bbox": box}
        held.text = json.dumps(json.loads(held.text) | more)


def project(api, grid):
    read = {
        "type": "geotiff",
        "inputs": {"red": "red/*", "nir": "nir/*", "scl": "scl/*"},
        "mask": {"scl": {"exclude": CLOUDY}},
        "compute": {"ndvi": "(nir - red) / (nir + red)"},
    }
    ndvi = {"type": "mosaic", "source": api.source(), "read": read, "grid": grid}
    ndvi |= {"period": "month", "overlap": "median"}
    return {"products": {"ndvi": ndvi | {"days": {"from": "2024-06-01", "to": "2024-06-30"}}}}


def bytes_sent(api):
    """What the storage has sent since this was last called."""
    total = 0
    for call in api.storage.calls("^GET"):
        size = api.files[call.path].stat().st_size if call.status in (200, 206) else 0
        first, last = re.findall(r"(\d+)-(\d*)", call.headers.get("range", "0-"))[0]
        total += min(int(last or size) + 1, size) - int(first) if size else 0
    api.storage.log.clear()
    return total


def by_numpy(scenes, count):
    """The median in the square, the plain way, in float64."""
    stack = []
    for paths in scenes:
        bands = {}
        for name, path in paths.items():
            with rasterio.open(path) as raster:
                whole = raster.read(1) if name == "scl" else raster.read(1, window=SQUARE)
            bands[name] = (
                whole.repeat(2, 0).repeat(2, 1)[SQUARE.toslices()] if name == "scl" else whole
            )
        red, nir = (np.where(bands[n], bands[n] * 1e-4 - 0.1, np.nan) for n in ("red", "nir"))
        stack.append(np.where(np.isin(bands["scl"], CLOUDY), np.nan, (nir - red) / (nir + red)))
    with warnings.catch_warnings(action="ignore"):
        return np.nanmedian([stack[number % SCENES] for number in range(count)], axis=0)


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1)


def compare(ours, theirs, is_same_grid=True):
    """Return how two results differ, in words, and whether that is close enough."""
    errors, lone = np.abs(ours - theirs), (np.isnan(ours) != np.isnan(theirs)).mean()
    if is_same_grid:
        return f"{np.nanmax(errors):.1e} at most", np.nanmax(errors) < 1e-4 and not lone
    return f"{np.nanmean(errors):.1e} on average", np.nanmean(errors) < 2e-3 and lone < 1e-3


def run_case(name, scenes, runs, with_rival):
    grid, count = CASES[name]
    work, is_same_grid = FOLDER / "work", grid["crs"] == CRS
    output, rivals = work / "out/cogs/ndvi/2024/06/01/ndvi_20240601_COG.tif", work / "odc.tif"
    work.mkdir(exist_ok=True)
    with Stac(latency=LATENCY) as api:
        publish(api, scenes, count)
        (work / "strandline.yaml").write_text(json.dumps(project(api, grid)))

        def ours():
            shutil.rmtree(work / "out", ignore_errors=True)
            command = [sys.executable, "-m", "strandline", "run", "--project", work]
            return measure(command), bytes_sent(api)

        def odc():
            script = Path(__file__).with_name("composite_by_odc.py")
            command = [sys.executable, script, api.url, json.dumps(grid), rivals]
            return measure(command), bytes_sent(api)

        tools = {"Strandline": ours} | ({"odc-stac": odc} if with_rival and count == SCENES else {})
        repeats = range(runs if count == SCENES else 1)
        best = {tool: min(run() for _ in repeats) for tool, run in tools.items()}
    row, checks = {"Work": name}, {}
    for tool, (taken, sent) in best.items():
        row[tool] = f"{taken.seconds:.2f} s, {taken.peak_bytes / 1e9:.2f} GB, {sent / 1e6:.1f} MB"
    if is_same_grid:
        with rasterio.open(output) as raster:
            found = raster.read(1, window=raster.window(*square(CRS)["bounds"]))
        checks["From NumPy"] = compare(found, by_numpy(scenes, count))
    if "odc-stac" in best:
        row["Ratio"] = f"{best['odc-stac'][0].seconds / best['Strandline'][0].seconds:.1f}x"
        checks["From odc-stac"] = compare(read(output), read(rivals), is_same_grid)
    row |= {key: words for key, (words, _) in checks.items()}
    return row, all(is_close for _, is_close in checks.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["square", "whole", "reprojected"])
    parser.add_argument("--runs", type=int, default=3, help="The best is reported.")
    parser.add_argument("--no-rival", action="store_true")
    given = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        scenes = list(pool.map(make_scene, range(SCENES)))
    results = [run_case(name, scenes, given.runs, not given.no_rival) for name in given.cases]
    print_table([row for row, _ in results])
    if not all(is_close for _, is_close in results):
        raise SystemExit("A result differs by more than it may.")


if __name__ == "__main__":
    main()
