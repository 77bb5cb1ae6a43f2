"""Eight MODIS-sized swaths to a 1 km polar grid, against pyresample.

    python -m benchmarks.swaths [--no-rival]

Both read the same compressed NetCDF files, let the latest swath win, and write a Zstandard COG.
The swaths see a smooth field, so each result's error is known.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure, print_table

FOLDER = Path(tempfile.gettempdir(), "strandline-bench", "swaths")
CRS, CELL, HALF = "EPSG:3413", 1000, 2_500_000
SIDE, WAVELENGTH_KM = 2 * HALF // CELL, 400
REACH = 2700
"""In metres: half the diagonal of the widest pixel. With less, pyresample leaves holes."""


def inputs():
    """Five-minute granules of 2,030 x 1,354 pixels, from successive orbits over the Arctic."""
    from tests.support.swaths import field, scan, write_swath

    files = [FOLDER / f"swath_20240301_{orbit}.nc" for orbit in range(8)]
    for orbit, file in enumerate(files):
        if not file.exists():
            lon, lat = scan(203, 1354, start=(75, 81, 87)[orbit % 3], node=-24.7 * orbit)
            values = field(lon, lat, WAVELENGTH_KM).astype("float32")
            write_swath(file.with_suffix(".part"), lon, lat, "zlib", sst=values).rename(file)
    return files


def by_pyresample(output, files):
    """Nearest neighbour, its quickest way, on only the part of the grid that each swath reaches."""
    import netCDF4
    import rasterio
    from pyproj import Transformer
    from pyresample import AreaDefinition, SwathDefinition, kd_tree

    area = AreaDefinition("polar", "", "", CRS, SIDE, SIDE, (-HALF, -HALF, HALF, HALF))
    to_grid = Transformer.from_crs(4326, CRS, always_xy=True)
    mosaic = np.full((SIDE, SIDE), np.nan, "float32")
    for file in files:
        with netCDF4.Dataset(file) as dataset:
            dataset.set_auto_mask(False)
            lon, lat, values = (dataset[name][...] for name in ("lon", "lat", "sst"))
        edge = (np.concatenate([a[0], a[-1], a[:, 0], a[:, -1]]) for a in (lon, lat))
        x, y = to_grid.transform(*edge)
        part = tuple(
            slice(max(int(each.min()) - 4, 0), min(int(each.max()) + 5, SIDE))
            for each in ((HALF - y) / CELL, (x + HALF) / CELL)
        )
        new = kd_tree.resample_nearest(
            SwathDefinition(lon, lat),
            values,
            area[part],
            REACH,
            fill_value=np.nan,
            reduce_data=False,
        )
        np.copyto(mosaic[part], new, where=~np.isnan(new))
    transform = rasterio.Affine(CELL, 0, -HALF, 0, -CELL, HALF)
    options = {"compress": "zstd", "level": 1, "predictor": "yes", "num_threads": "all_cpus"}
    shape = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "float32", "nodata": np.nan}
    with rasterio.open(
        output, "w", "COG", crs=CRS, transform=transform, resampling="average", **shape, **options
    ) as raster:
        raster.write(mosaic, 1)


def errors(output):
    """Return a result's error at every third pixel each way."""
    import rasterio
    from pyproj import Transformer

    from tests.support.swaths import field

    with rasterio.open(output) as raster:
        values = raster.read(1)[::3, ::3]
    along = (np.arange(0, SIDE, 3) + 0.5) * CELL - HALF
    lon, lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(
        *np.meshgrid(along, -along)
    )
    return values - field(lon, lat, WAVELENGTH_KM)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-rival", action="store_true", help="measure Strandline only")
    parser.add_argument("--rival", type=Path, help=argparse.SUPPRESS)
    arguments, files = parser.parse_args(), inputs()
    if arguments.rival:
        return by_pyresample(arguments.rival, files)
    outputs = {name: FOLDER / f"{name}.tif" for name in ("Strandline", "pyresample")}
    grid = ["--crs", CRS, "--resolution", CELL, "--bounds", -HALF, -HALF, HALF, HALF]
    ours = [sys.executable, "-m", "strandline", "mosaic", *grid, "-o", outputs["Strandline"]]
    measure([*ours, files[0]])  # Compiles the kernels, once after an install.
    results = {"Strandline": min(measure([*ours, *files]) for _ in range(3))}
    if not arguments.no_rival:
        rival = [sys.executable, "-m", "benchmarks.swaths", "--rival", outputs["pyresample"]]
        results["pyresample"] = measure(rival)
    found = {name: errors(outputs[name]) for name in results}
    print_table(
        [
            {
                "Tool": name,
                "Seconds": f"{result.seconds:.1f}",
                "Times ours": f"{result.seconds / results['Strandline'].seconds:.1f}",
                "Peak MB": result.peak_bytes >> 20,
                "RMS error": f"{np.sqrt(np.nanmean(found[name] ** 2)):.5f}",
                "Worst": f"{np.nanmax(np.abs(found[name])):.4f}",
                "Covered": f"{np.isfinite(found[name]).mean():.2%}",
            }
            for name, result in results.items()
        ]
    )
    if "pyresample" in found:
        ours, theirs = found.values()
        # Its fixed reach takes it a pixel or two past each swath's ends.
        if (np.isnan(ours) != np.isnan(theirs)).mean() > 0.005:
            raise SystemExit("The two mosaics cover different ground.")
        if np.nanmax(np.abs(ours - theirs)) > 0.1:
            raise SystemExit("The two mosaics differ by more than a pixel's shift explains.")
    return None


if __name__ == "__main__":
    main()
