"""Terrain correction at full size, and beside sarsen: python -m benchmarks.terrain [CASE...]

Targets and a flat field are painted by the tests' own solver, and looked for in the mosaics.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import yaml
from pyproj import CRS

from benchmarks.harness import measure, print_table
from benchmarks.mosaic import generated
from tests.support import terrain
from tests.support.range_doppler import grid_points, locate
from tests.support.rasters import read, write_tif
from tests.support.scenes import EW, IW
from tests.support.terrain import mountains, rms, transform

UTM = "EPSG:32631"
VV = {"type": "sentinel1", "polarization": "VV"}
GAMMA0 = 0.1
SQUARE_M = 40_000
# As it comes, sarsen takes over ten times as long on an image stored as ESA stores it, a row to a
# strip. These are the quickest chunks that we found.
SARSEN = """
import os, sys
os.environ["GTIFF_DIRECT_IO"] = "YES"
import sarsen
granule, dem, output, radiometry = sys.argv[1:]
reading = {"rasterio_chunks": {"y": 2048, "x": 2048}}
product = sarsen.Sentinel1SarProduct(granule, "IW/VV", measurement_chunks=None, kwargs=reading)
sarsen.terrain_correction(product, dem, output, correct_radiometry=radiometry or None, chunks=2048)
"""


def terrain_dem(folder):
    """The mountains under the whole IW scene, stored as Copernicus stores its tiles."""
    _, _, lon, lat, _ = grid_points(IW.xml())
    bounds = lon.min() - 0.1, lat.min() - 0.1, lon.max() + 0.1, lat.max() + 0.1
    layout = {"tiled": True, "blockxsize": 1024, "blockysize": 1024, "predictor": 3}
    terrain.write_dem(folder / "dem.tif", mountains, UTM, bounds, compress="deflate", **layout)


def terrain_iw_targets(folder):
    IW.write(folder, terrain.with_targets(IW.shape, 601)[0], layout="safe")


def terrain_ew_targets(folder):
    EW.write(folder, terrain.with_targets(EW.shape, 301)[0])


def terrain_flat_field(folder):
    """An IW scene of speckle. Its middle holds mountains of one gamma0, without speckle."""
    lines, pixels = (np.arange(size // 2 - 2800, size // 2 + 2800) for size in IW.shape)
    beta0 = GAMMA0 * terrain.flat_field(IW.xml(), lines, pixels, mountains, UTM)
    dn = IW.speckle()
    gain = IW.gain(lines[len(lines) // 2], pixels, "betaNought")
    dn[lines[0] : lines[-1] + 1, pixels[0] : pixels[-1] + 1] = np.rint(np.sqrt(beta0) * gain)
    IW.write(folder, dn, layout="safe")


def square():
    """The bounds of the square in the middle of the IW scene."""
    middle = transform(4326, UTM)(*locate(IW.xml(), *np.divide(IW.shape, 2), 700))
    x, y = np.round(middle, -2).tolist()
    return [x - SQUARE_M / 2, y - SQUARE_M / 2, x + SQUARE_M / 2, y + SQUARE_M / 2]


def build(args, name, granule, how, **grid):
    """Run a one-day project, and return its measure and its COG."""
    folder = args.cache / f"terrain-{name}"
    source = {"type": "files", "path": str(granule.parent), "match": f"*{granule.suffix}"}
    product = {"type": "mosaic", "source": source, "read": how, "grid": grid}
    folder.mkdir(exist_ok=True)
    project = folder / "strandline.yaml"
    project.write_text(yaml.safe_dump({"store": "out", "products": {name: product}}))
    runs = []
    for _ in range(args.repeat):  # The first may have to fill Numba's cache.
        shutil.rmtree(folder / "out", ignore_errors=True)
        command = [Path(sys.executable).with_name("strandline"), "run", "--project", project]
        runs.append(measure(command))
    return min(runs), next(folder.glob("out/cogs/**/*_COG.tif"))


def cost(run):
    return {
        "s": f"{run.seconds:.2f}",
        "CPU s": f"{run.cpu_seconds:.2f}",
        "RSS GB": f"{run.peak_bytes / 1e9:.2f}",
    }


def placed(errors):
    return f"{len(errors)} targets: {rms(errors):.2f} m RMS, {errors.max():.2f} m at worst"


def dem(args):
    return str(generated(terrain_dem, args.cache, "*.tif")[0])


def square_dem(args, name, crs):
    """sarsen's output has its DEM's grid, so both sides are given the DEM on that grid."""
    west, south, east, north = square()
    x, y = np.meshgrid(np.arange(west + 10, east, 20), np.arange(north - 10, south, -20))
    path = args.cache / "inputs" / f"terrain_{name}.tif"
    return write_tif(path, mountains(x, y).astype("float32"), crs, (west, north), 20, tiled=True)


def sarsen(args, granule, radiometry=""):
    """Run sarsen on the square. It takes any DEM's heights as above the ellipsoid."""
    heights, output = square_dem(args, "plain", UTM), args.cache / "terrain-sarsen.tif"
    command = [args.sarsen_python, "-c", SARSEN, granule, heights, output, radiometry]
    return measure(command), output


def iw(args):
    [granule] = generated(terrain_iw_targets, args.cache, "*.SAFE")
    how = VV | {"scale": "power", "dem": dem(args)}
    run, cog = build(args, "iw", granule, how, crs=UTM, resolution=20)
    _, lines, pixels = terrain.with_targets(IW.shape, 601)
    truth = terrain.on_terrain(IW.xml(), lines, pixels, mountains, UTM)
    rows = [cost(run) | {"result": placed(terrain.target_errors(cog, *truth))}]
    if args.sarsen_python:
        rival, output = sarsen(args, granule)
        places, corners = np.array(truth), np.reshape(square(), (2, 2, 1))
        within = ((places > corners[0] + 200) & (places < corners[1] - 200)).all(axis=0)
        result = placed(terrain.target_errors(output, *places[:, within]))
        rows.append({"case": "iw, the square by sarsen"} | cost(rival) | {"result": result})
    return rows


def ew(args):
    [granule] = generated(terrain_ew_targets, args.cache, "*.zip")
    how = {"type": "sentinel1", "polarization": "HH", "scale": "power", "dem": 0}
    run, cog = build(args, "ew", granule, how, crs="EPSG:3413", resolution=40)
    _, lines, pixels = terrain.with_targets(EW.shape, 301)
    truth = transform(4326, 3413)(*locate(EW.xml(), lines, pixels))
    return [cost(run) | {"result": placed(terrain.target_errors(cog, *truth))}]


def flattened_square(args):
    [granule] = generated(terrain_flat_field, args.cache, "*.SAFE")
    heights = square_dem(args, "square", CRS(UTM).to_3d().to_wkt())
    how = VV | {"flatten": True, "dem": str(heights)}
    run, cog = build(args, "square", granule, how, crs=UTM, resolution=20, bounds=square())
    ours, truth = read(cog)[0, 5:-5, 5:-5], 10 * np.log10(GAMMA0)
    result = f"{rms(ours - truth):.3f} dB RMS from the truth, {np.isnan(ours).mean():.1%} nodata"
    rows = [cost(run) | {"result": result}]
    if args.sarsen_python:
        rival, output = sarsen(args, granule, "gamma_bilinear")
        power = read(output)[0, 5:-5, 5:-5]
        power[~(np.isfinite(power) & (power > 0))] = np.nan
        apart = 10 * np.log10(np.nanmean(power) / np.nanmean(10 ** (ours / 10)))
        result = (
            f"{rms(10 * np.log10(power) - truth):.3f} dB RMS from the truth, "
            f"mean {apart:+.3f} dB from ours; "
            f"{rival.seconds / run.seconds:.1f} times our time, "
            f"{rival.cpu_seconds / run.cpu_seconds:.1f} times our CPU"
        )
        rows.append({"case": "square, by sarsen"} | cost(rival) | {"result": result})
    return rows


def whole_scene(args):
    [granule] = generated(terrain_flat_field, args.cache, "*.SAFE")
    grid = {"crs": UTM, "resolution": args.resolution}
    level, _ = build(args, "level", granule, VV | {"calibration": "gamma0", "dem": 0}, **grid)
    run, cog = build(args, "whole", granule, VV | {"flatten": True, "dem": dem(args)}, **grid)
    with rasterio.open(cog) as raster:
        middle = raster.read(1, window=raster.window(*square()))
    result = (
        f"{rms(middle - 10 * np.log10(GAMMA0)):.3f} dB RMS from the truth; "
        f"{run.seconds / level.seconds:.1f} times the time with dem: 0, "
        f"{run.cpu_seconds / level.cpu_seconds:.1f} times the CPU"
    )
    return [cost(run) | {"result": result}, {"case": "whole, with dem: 0"} | cost(level)]


CASES = {"iw": iw, "ew": ew, "square": flattened_square, "whole": whole_scene}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {' '.join(CASES)}")
    cache = Path(tempfile.gettempdir(), "strandline-bench")
    parser.add_argument("--cache", type=Path, default=cache, help="where inputs are kept")
    parser.add_argument("--repeat", type=int, default=2, help="runs; the fastest is shown")
    parser.add_argument("--resolution", type=float, default=20, help="of the whole scene")
    parser.add_argument("--sarsen-python", help="a Python that has sarsen. Default: leave it out")
    args = parser.parse_args()
    args.cache = args.cache.resolve()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {', '.join(sorted(unknown))}. Choose from: {', '.join(CASES)}.")
    print_table([{"case": name} | row for name in args.cases or CASES for row in CASES[name](args)])


if __name__ == "__main__":
    main()
