"""Time `mosaic` on inputs that it was not tuned on, and start-up: python -m benchmarks.variety"""

import argparse
import os
import shutil
import sys
import tempfile
import time
import zipfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import rasterio
import xarray
import yaml
from rasterio.vrt import WarpedVRT

import strandline
from benchmarks import mosaic
from benchmarks.harness import measure, print_table
from tests.support.rasters import flat, noise, write_tif

STRANDLINE = Path(sys.executable).with_name("strandline")
WARP = (
    "gdalwarp -q -overwrite -multi -wo NUM_THREADS=ALL_CPUS -wm 1000 -co TILED=YES -co BIGTIFF=YES"
)
COG = (
    "gdal_translate -q -of COG -co NUM_THREADS=ALL_CPUS -co LEVEL=1 -co SPARSE_OK=YES "
    "-co BIGTIFF=YES"
)


def granules_of_96(folder, count=3000):
    """Squares that overlap by six pixels, cut from one noisy field."""
    field = noise((55 * 90 + 6,) * 2)
    for number in range(count):
        top, left = (90 * each for each in divmod(number, 55))
        origin = 400_000 + 30 * left, 7_700_000 - 30 * top
        values = field[top : top + 96, left : left + 96]
        write_tif(folder / f"{number:05}.tif", values, origin=origin, nodata=np.nan)


def fewer_of_96(folder):
    granules_of_96(folder, 500)


def mixed_granules(folder):
    """Integers in squares of many sizes and codings, each with metadata of its own."""
    random, field = np.random.default_rng(0), noise((4300, 4300), dtype="uint16")
    tiles = {"tiled": True, "blockxsize": 128, "blockysize": 128}
    codings = [{"compress": "lzw"}, {"compress": "deflate", "predictor": 2}, {"compress": "zstd"}]
    for number in range(1500):
        (top, left), (height, width) = random.integers(0, 4000, 2), random.integers(40, 300, 2)
        place = {"origin": (400_000 + 30 * left, 7_700_000 - 30 * top), "nodata": 0}
        values, coding = field[top:, left:][:height, :width], codings[number % 3]
        path = write_tif(
            folder / f"{number:05}.tif", values, **place, **coding, **tiles if number % 2 else {}
        )
        with rasterio.open(path, "r+") as granule:
            granule.update_tags(ORBIT=number)


def colour_scenes(folder):
    for number in range(4):
        values = np.random.default_rng(number).integers(1, 4000, (3, 4000, 4000), "uint16")
        place = {"origin": (400_000 + 90_000 * number, 7_700_000), "nodata": 0}
        write_tif(
            folder / f"{number}.tif", values, tiled=True, compress="deflate", zlevel=1, **place
        )


def global_grid(folder):
    lat, lon = np.arange(-89.975, 90, 0.05), np.arange(-179.975, 180, 0.05)
    axes = {
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    }
    grid = xarray.Dataset({"sst": (("lat", "lon"), noise((len(lat), len(lon))))}, axes)
    grid.to_netcdf(folder / "sst.nc", encoding={"sst": {"zlib": True, "complevel": 1}})


def one_granule(folder):
    write_tif(folder / "one.tif", noise((500, 500)), origin=(400_000, 7_700_000))


POLAR = "--crs EPSG:3413 --resolution 30", "-t_srs EPSG:3413 -tr 30 30 -tap"
ARCTIC = "-3400000 -3400000 3400000 3400000"
# The inputs, our options, gdalwarp's, and the codec.
CASES = {
    "one 500 px granule": (
        one_granule,
        "*.tif",
        POLAR[0],
        f"{POLAR[1]} -r bilinear -dstnodata nan",
        "zstd",
    ),
    "500 granules of 96 px": (fewer_of_96, "*.tif", POLAR[0], f"{POLAR[1]} -r bilinear", "zstd"),
    "3,000 granules of 96 px": (
        granules_of_96,
        "*.tif",
        POLAR[0],
        f"{POLAR[1]} -r bilinear",
        "zstd",
    ),
    "1,500 mixed granules": (mixed_granules, "*.tif", POLAR[0], f"{POLAR[1]} -r near", "zstd"),
    "4 three-band uint16 scenes": (colour_scenes, "*.tif", POLAR[0], f"{POLAR[1]} -r near", "zstd"),
    "the same, DEFLATE": (colour_scenes, "*.tif", POLAR[0], f"{POLAR[1]} -r near", "deflate"),
    "global NetCDF to the Arctic": (
        global_grid,
        "*.nc",
        f"--crs EPSG:3413 --resolution 1000 --bounds {ARCTIC}",
        f"-s_srs EPSG:4326 -t_srs EPSG:3413 -tr 1000 1000 -te {ARCTIC} -r bilinear",
        "zstd",
    ),
    "IW scene to 100 m": (
        mosaic.inputs.iw_scene,
        "*.zip",
        "--polarization VV --dem 0 --crs EPSG:32631 --resolution 100",
        "-t_srs EPSG:32631 -tr 100 100 -tps -et 0.125 -r rms -srcnodata 0 -ot Float32",
        "zstd",
    ),
}


def gdal_source(files, folder):
    """One name for gdalwarp. Files of one CRS go through a VRT, which it warps far faster."""
    if files[0].suffix == ".zip":
        with zipfile.ZipFile(files[0]) as archive:
            [image] = [name for name in archive.namelist() if name.endswith(".tiff")]
        return "", f"/vsizip/{files[0]}/{image.partition('/')[0]}/manifest.safe"
    if len(files) == 1:
        return "", files[0]
    (folder / "files.txt").write_text("\n".join(map(str, files)))
    return (
        f"gdalbuildvrt -q -input_file_list {folder}/files.txt {folder}/all.vrt && ",
        folder / "all.vrt",
    )


def compared(ours, theirs):
    """The share of pixels that only one output has, and how the others correlate.

    The inputs are noise, so a shift of a pixel would leave no correlation. gdalwarp's positions
    may be an eighth of a pixel off.
    """
    with rasterio.open(ours) as one, rasterio.open(theirs) as other:
        assert (one.crs, one.res, one.count) == (other.crs, other.res, other.count)
        grid = {key: getattr(other, key) for key in ("transform", "width", "height")}
        with WarpedVRT(one, **grid) as aligned:
            found = aligned.read(1, masked=True).astype("float32").filled(np.nan)
        expected = other.read(1, masked=True).astype("float32").filled(np.nan)
    gaps, both = np.isnan(found) != np.isnan(expected), ~np.isnan(found + expected)
    return gaps.sum() / both.sum(), np.corrcoef(found[both][::7], expected[both][::7])[0, 1]


def against_gdal(name, cache, folder):
    generate, match, ours, theirs, codec = CASES[name]
    files = mosaic.generated(generate, cache, match)
    command = [STRANDLINE, "mosaic", *files, "-o", folder / "ours.tif", "--compression", codec]
    os.sync()
    # The first may have to compile a kernel, and reads the files into the page cache.
    run = min(measure([*command, *ours.split()]) for _ in range(2))
    first, source = gdal_source(files, folder)
    overviews = "NEAREST" if "near" in theirs else "AVERAGE"
    chain = (
        f"{first}{WARP} {theirs} {source} {folder}/warped.tif && {COG} -co COMPRESS={codec} "
        f"-co RESAMPLING={overviews} {folder}/warped.tif {folder}/theirs.tif"
    )
    rival = measure(["sh", "-c", chain])
    one_sided, correlation = compared(folder / "ours.tif", folder / "theirs.tif")
    # GDAL does not calibrate a Sentinel-1 scene, so only its outline can agree.
    if one_sided > 0.01 or not (correlation > 0.8 or match == "*.zip"):
        raise SystemExit(f"{name}: the outputs differ ({one_sided:.2%}, {correlation:.3f}).")
    return {
        "input": name,
        "Strandline s": f"{run.seconds:.2f}",
        "GDAL s": f"{rival.seconds:.2f}",
        "times faster": f"{rival.seconds / run.seconds:.1f}",
        "pixels in one only": f"{one_sided:.3%}",
        "correlation": f"{correlation:.3f}",
    }


def start_up(folder):
    def best(*arguments):
        return f"{min(measure([STRANDLINE, *arguments]) for _ in range(5)).seconds:.2f}"

    fresh = ["env", f"NUMBA_CACHE_DIR={folder / 'numba'}", STRANDLINE]
    first, again = (measure([*fresh, "demo", folder / name]).seconds for name in ("first", "demo"))
    for number in range(365):
        write_tif(folder / f"year/scenes/{date(2023, 1, 1) + timedelta(number)}.tif", flat(1))
    product = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}}
    (folder / "year/strandline.yaml").write_text(yaml.safe_dump({"products": {"daily": product}}))
    measure([STRANDLINE, "run", "-p", folder / "year"])
    began = time.perf_counter()
    strandline.mosaic(folder / "year/scenes/2023-01-01.tif", folder / "warm.tif")
    cold, began = time.perf_counter() - began, time.perf_counter()
    strandline.mosaic(folder / "year/scenes/2023-01-02.tif", folder / "warm.tif")
    warm = time.perf_counter() - began
    seconds = {
        "--help": best("--help"),
        "demo, compiling": f"{first:.1f}",
        "demo, compiled": f"{again:.1f}",
        "idle run on the demo": best("run", "-p", folder / "demo"),
        "verify on the demo": best("verify", "-p", folder / "demo"),
        "idle run on a year of days": best("run", "-p", folder / "year"),
        "status on a year of days": best("status", "-p", folder / "year"),
        "mosaic() of a small file, first and next call": f"{cold:.2f}, {warm:.3f}",
    }
    return [{"command": name, "s": value} for name, value in seconds.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["inputs", "start"], help="inputs, start")
    parser.add_argument(
        "--cache", type=Path, default=Path(tempfile.gettempdir(), "strandline-bench")
    )
    parser.add_argument("--match", default="", help="only the inputs with this in their name")
    args = parser.parse_args()
    cache = args.cache.resolve()
    cache.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=cache))
    if "inputs" in args.cases:
        print_table([against_gdal(name, cache, folder) for name in CASES if args.match in name])
    if "start" in args.cases:
        print_table(start_up(folder))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
