"""Time many small days and their cube beside rasterio and zarr: python -m benchmarks.days"""

import argparse
import os
import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import xarray
import yaml
import zarr

from benchmarks.harness import measure, print_table
from tests.support.rasters import read, share_differing, write_tif

STRANDLINE = Path(sys.executable).with_name("strandline")
RIVAL = sys.executable, Path(__file__).with_name("days_by_rasterio.py")
GRID = {
    "crs": "EPSG:3413",
    "resolution": 30,
    "bounds": [1_902_000, -1_216_500, 1_911_000, -1_207_500],
}


def write_project(folder, days):
    rows, cols = np.indices((200, 200))
    for number in range(days):
        values = np.sin(rows / 30 + number) + np.cos(cols / 40)
        values += np.random.default_rng(number).normal(0, 0.002, values.shape)
        path = folder / f"scenes/{date(2000, 1, 1) + timedelta(number)}.tif"
        write_tif(path, values.astype("float32"), origin=(400_000, 7_700_000), nodata=np.nan)
    products = {
        "daily": {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": GRID},
        "series": {"type": "cube", "mosaic": "daily"},
    }
    (folder / "strandline.yaml").write_text(yaml.safe_dump({"products": products}))


def timed(*command):
    os.sync()
    return measure(command)


def check(folder):
    """Compare some days with the rival's COGs, and with its cube."""
    ours, theirs = (sorted((folder / each).rglob("*.tif")) for each in ("out/cogs", "cogs"))
    cube = xarray.open_zarr(folder / "out/zarrs/series/series.zarr", chunks=None).data
    rival_cube = zarr.open_array(folder / "rival.zarr")
    assert len(ours) == len(theirs) == len(cube)
    for slot in range(0, len(ours), max(1, len(ours) // 20)):
        assert share_differing(read(ours[slot]), read(theirs[slot]), atol=0.02) < 0.01
        np.testing.assert_array_equal(cube[slot], rival_cube[slot])


def compare(folder, days, is_alone):
    write_project(folder, days)
    run = STRANDLINE, "run", "--project", folder
    mosaics, cube, idle = (
        timed(*run, "daily", "--only"),
        timed(*run, "series", "--only"),
        timed(*run),
    )
    rivals = {}
    if not is_alone:
        grid = GRID["crs"], GRID["resolution"], *GRID["bounds"]
        for kind in ("cogs", "described"):
            rivals[kind] = timed(*RIVAL, kind, folder / "scenes", folder / kind, *grid)
        rivals["cube"] = timed(*RIVAL, "cube", folder / "out/cogs", folder / "rival.zarr")
        check(folder)
    cases = [
        ("COGs, thumbnails and STAC", mosaics, rivals.get("described")),
        ("the same, against COGs alone", mosaics, rivals.get("cogs")),
        ("their cube", cube, rivals.get("cube")),
        ("an idle run", idle, None),
    ]
    return [
        {
            "days": days,
            "work": work,
            "Strandline s": f"{ours.seconds:.2f}",
            "CPU s": f"{ours.cpu_seconds:.2f}",
            "RSS MB": f"{ours.peak_bytes / 1e6:.0f}",
            "rival s": f"{rival.seconds:.2f}" if rival else "",
            "times faster": f"{rival.seconds / ours.seconds:.1f}" if rival else "",
        }
        for work, ours, rival in cases
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("days", nargs="*", type=int, default=[100, 1000])
    parser.add_argument("--alone", action="store_true", help="leave out the rivals")
    args = parser.parse_args()
    rows = []
    for days in args.days:
        folder = Path(tempfile.mkdtemp(prefix="strandline-days-"))
        rows += compare(folder, days, args.alone)
        shutil.rmtree(folder)
    print_table(rows)


if __name__ == "__main__":
    main()
