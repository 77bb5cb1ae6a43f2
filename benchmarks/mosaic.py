"""Time `strandline run` beside GDAL on full-size days: python -m benchmarks.mosaic [CASE...]"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import yaml
from rasterio.windows import Window

from benchmarks import mosaic_inputs as inputs
from benchmarks.harness import measure, print_table


@dataclass(frozen=True)
class Case:
    generate: Callable[[Path], None]
    match: str
    read: dict
    grid: dict
    has_rival: bool = True


HH = {"type": "sentinel1", "polarization": "HH", "dem": 0}
VV = {"type": "sentinel1", "polarization": "VV", "dem": 0}
VH = {"type": "geotiff", "match": "*_VH.tif"}
POLAR = {"crs": "EPSG:3413", "resolution": 40}
ARCTIC = POLAR | {"bounds": [-3400000, -3400000, 3400000, 3400000]}
CASES = {
    "scenes": Case(inputs.six_scenes, "*.zip", HH, POLAR),
    "arctic": Case(inputs.six_scenes, "*.zip", HH, ARCTIC),
    "bursts": Case(inputs.bursts, "*.tif", VH, POLAR | {"resolution": 30}),
    "passes": Case(inputs.four_passes, "*.tif", VH, POLAR | {"resolution": 30}),
    "iw": Case(inputs.iw_scene, "*.zip", VV, {"crs": "EPSG:32631", "resolution": 10}, False),
    "sixty": Case(inputs.sixty_scenes, "*.SAFE", HH, ARCTIC, False),
}


def generated(generate, cache, match):
    """The granules that a function writes, kept for next time. Their names sort by time."""
    folder = cache / "inputs" / generate.__name__
    if not folder.exists():
        draft = folder.with_suffix(".partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        generate(draft)
        draft.rename(folder)
    return sorted(folder.glob(match))


def prepare(name, cache):
    """The case's granules and its project file."""
    case = CASES[name]
    granules = generated(case.generate, cache, case.match)
    folder = granules[0].parent
    source = {"type": "files", "path": str(folder), "match": case.match}
    product = {"type": "mosaic", "source": "granules", "read": case.read, "grid": case.grid}
    declared = {"store": "out", "sources": {"granules": source}, "products": {name: product}}
    project = cache / name / "strandline.yaml"
    project.parent.mkdir(exist_ok=True)
    project.write_text(yaml.safe_dump(declared, sort_keys=False))
    return granules, project


def rival_command(args, grid, granules, output):
    command = [args.gdal_python, Path(__file__).with_name("gdal_chain.py"), output, *granules]
    command += ["--crs", grid["crs"], "--resolution", grid["resolution"]]
    if "bounds" in grid:
        command += ["--bounds", *grid["bounds"]]
    return [*command, "--cog-driver"] if args.cog_driver else command


def timed(command, store, repeat):
    """The median run, each into an empty store and with no earlier writes still to flush."""
    runs = []
    for _ in range(repeat):
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir()
        os.sync()
        runs.append(measure(command))
    return statistics.median_low(runs)


def agreement(ours, theirs, windows=40):
    """Median absolute difference on windows with data, and the share of pixels only one has."""
    with rasterio.open(ours) as left, rasterio.open(theirs) as right:
        band = 1
        filled = [
            window
            for (row, col), window in right.block_windows(band)
            if right.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", band)
        ]
        pairs = []
        for index in np.random.default_rng(0).choice(len(filled), windows, replace=False):
            there = filled[index]
            row, col = left.index(*right.xy(there.row_off, there.col_off))
            here = Window(col, row, there.width, there.height)
            mine = left.read(band, window=here, boundless=True, fill_value=np.nan)
            pairs.append([mine.ravel(), right.read(band, window=there).ravel()])
    mine, other = np.concatenate(pairs, axis=1)
    return np.nanmedian(np.abs(mine - other)), np.mean(np.isnan(mine) != np.isnan(other))


def columns(side, run, output):
    return {
        f"{side} s": f"{run.seconds:.2f}",
        f"{side} RSS GB": f"{run.peak_bytes / 1e9:.2f}",
        f"{side} file MB": f"{output.stat().st_size / 1e6:.0f}",
    }


def run_case(name, args):
    granules, project = prepare(name, args.cache)
    row, ours, theirs = {"case": name}, None, None
    store, day = project.with_name("out"), inputs.DAY
    cog = store / f"cogs/{name}/{day:%Y/%m/%d}/{name}_{day:%Y%m%d}_COG.tif"
    rival_cog = project.with_name("gdal") / "mosaic.tif"
    if args.only in (None, "ours"):
        command = [Path(sys.executable).with_name("strandline"), "run", "--project", project]
        timed(command, store, repeat=1)  # fills Numba's cache
        ours = timed(command, store, args.repeat)
        row |= columns("Strandline", ours, cog)
    if args.only in (None, "gdal") and CASES[name].has_rival:
        for granule in granules:
            granule.read_bytes()  # both sides read from the page cache
        command = rival_command(args, CASES[name].grid, granules, rival_cog)
        theirs = timed(command, rival_cog.parent, args.repeat)
        row |= columns("GDAL", theirs, rival_cog)
    if ours and theirs:
        difference, unshared = agreement(cog, rival_cog)
        row["times faster"] = f"{theirs.seconds / ours.seconds:.1f}"
        row["size ratio"] = f"{cog.stat().st_size / rival_cog.stat().st_size:.3f}"
        row["median difference"] = f"{difference:.2g}"
        row["in one only"] = f"{unshared:.2%}"
    if not args.keep:
        for folder in (store, rival_cog.parent):
            shutil.rmtree(folder, ignore_errors=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {' '.join(CASES)}")
    cache = Path(tempfile.gettempdir(), "strandline-bench")
    parser.add_argument("--cache", type=Path, default=cache, help="where inputs are kept")
    parser.add_argument("--only", choices=["ours", "gdal", "inputs"])
    parser.add_argument("--repeat", type=int, default=1, help="timed runs; the median is shown")
    parser.add_argument("--keep", action="store_true", help="leave the outputs in the cache")
    parser.add_argument("--gdal-python", default="/usr/bin/python3", help="one that has osgeo")
    parser.add_argument("--cog-driver", action="store_true", help="GDAL ends with its COG driver")
    args = parser.parse_args()
    args.cache = args.cache.resolve()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {', '.join(sorted(unknown))}. Choose from: {', '.join(CASES)}.")
    print_table([run_case(name, args) for name in args.cases or CASES])


if __name__ == "__main__":
    main()
