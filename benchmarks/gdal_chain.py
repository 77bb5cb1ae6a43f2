"""The rival: the fastest GDAL chain we could write for a day's mosaic.

It runs on a Python that has GDAL's own bindings (Debian: python3-gdal), as the GDAL in rasterio's
wheel took three times as long to warp. Where speed and fidelity part, it takes speed: no data
is plain NaN with no mask, which opens GDAL's fastest kernel and erodes edges by half a pixel.
"""

import argparse
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from osgeo import gdal, gdal_array, osr

TILE = 512
CORES = os.cpu_count()
# With the scales fixed, GDAL does not mistake a turned image for a shrunk one and widen its kernel.
# Small chunks beat large ones: those outside the granule are skipped, and the rest stay in cache.
WARP = "-r bilinear -et 0.125 -wm 16 -wo XSCALE=1 -wo YSCALE=1 -wo SKIP_NOSOURCE=YES"
STORAGE = "COMPRESS=ZSTD NUM_THREADS=ALL_CPUS SPARSE_OK=YES BIGTIFF=YES"


def reference(name):
    crs = osr.SpatialReference()
    crs.SetFromUserInput(name)
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return crs


def project(points, source, target):
    return np.array(osr.CoordinateTransformation(source, target).TransformPoints(points))[:, :2]


class Scene:
    """A zipped Sentinel-1 product, as sigma0 power with projected control points."""

    options = "-tps -multi -wo NUM_THREADS=ALL_CPUS"
    at_once = 1

    def __init__(self, path, crs):
        with zipfile.ZipFile(path) as archive:

            def member(part):
                return next(name for name in archive.namelist() if part in name)

            annotation = ElementTree.XML(archive.read(member("annotation/s1")))
            self.calibration = ElementTree.XML(archive.read(member("/calibration-")))
            self.image = f"/vsizip/{path}/{member('measurement/s1')}"
        tags = ("pixel", "line", "longitude", "latitude")
        points = annotation.iter("geolocationGridPoint")
        grid = np.array([[float(point.findtext(tag)) for tag in tags] for point in points])
        self.crs, self.centres = crs, grid[:, :2] + 0.5
        self.outline = project(grid[:, 2:].tolist(), reference("EPSG:4326"), crs)

    def power(self):
        dn = gdal.Open(self.image).ReadAsArray()
        power = np.empty(dn.shape, np.float32)
        vectors = list(self.calibration.iter("calibrationVector"))
        lines = [int(vector.findtext("line")) for vector in vectors]

        def gain(vector):
            table = (np.array(vector.findtext(t).split(), float) for t in ("pixel", "sigmaNought"))
            return np.interp(np.arange(dn.shape[1]), *table).astype(np.float32)

        def calibrate(index):
            top, bottom = lines[index : index + 2]
            rows = slice(max(top, 0), max(bottom, 0))
            above, below = gain(vectors[index]), gain(vectors[index + 1])
            part = power[rows]
            weight = (np.arange(len(part), dtype=np.float32) + rows.start - top) / (bottom - top)
            np.divide(dn[rows], above + weight[:, None] * (below - above), out=part)
            part *= part
            part[dn[rows] == 0] = np.nan

        each(calibrate, range(len(vectors) - 1))
        dataset = gdal_array.OpenArray(power)
        pairs = zip(self.outline, self.centres, strict=True)
        dataset.SetGCPs([gdal.GCP(*xy, 0, *at) for xy, at in pairs], self.crs.ExportToWkt())
        return dataset


class Burst:
    """An OPERA burst. They are small, so each core warps its own."""

    options = "-srcnodata None"
    at_once = CORES

    def __init__(self, path, crs):
        self.path = str(path)
        burst = gdal.Open(self.path)
        left, size, _, top, _, _ = burst.GetGeoTransform()
        xs, ys = (left, left + size * burst.RasterXSize), (top, top - size * burst.RasterYSize)
        self.outline = project([(x, y) for x in xs for y in ys], burst.GetSpatialRef(), crs)

    def power(self):
        return gdal.Open(self.path)


class Grid:
    def __init__(self, crs, resolution, bounds):
        self.wkt, self.resolution = crs.ExportToWkt(), resolution
        self.left, bottom, right, self.top = bounds
        self.cols = round((right - self.left) / resolution)
        self.rows = round((self.top - bottom) / resolution)

    def place(self, dataset, row=0, col=0):
        """Georeference a dataset that starts at this tile."""
        size = self.resolution
        left, top = self.left + col * TILE * size, self.top - row * TILE * size
        dataset.SetProjection(self.wkt)
        dataset.SetGeoTransform((left, size, 0, top, 0, -size))
        return dataset

    def tiles_under(self, outline):
        """The ranges of tile rows and tile columns."""
        at = np.array([self.top - outline[:, 1], outline[:, 0] - self.left])
        return [range(int(v.min()), int(v.max()) + 1) for v in at / (TILE * self.resolution)]


def each(function, items, threads=CORES):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def warp(granule, grid):
    """The tiles that the granule has pixels in, by row and column."""
    rows, cols = grid.tiles_under(granule.outline)
    pixels = np.full((len(rows) * TILE, len(cols) * TILE), np.nan, np.float32)
    target = grid.place(gdal_array.OpenArray(pixels), rows[0], cols[0])
    gdal.Warp(target, granule.power(), options=f"{WARP} {granule.options}")
    target.FlushCache()
    cut = pixels.reshape(len(rows), TILE, len(cols), TILE)
    tiles = {(r, c): cut[i, :, j] for i, r in enumerate(rows) for j, c in enumerate(cols)}
    return {key: tile for key, tile in tiles.items() if not np.isnan(tile).all()}


def mosaic(granules, grid):
    tiles = {}
    with ThreadPoolExecutor(granules[0].at_once) as pool:
        for warped in pool.map(lambda granule: warp(granule, grid), granules):
            for key, tile in warped.items():
                if key in tiles:
                    np.copyto(tiles[key], tile, where=~np.isnan(tile))
                else:
                    tiles[key] = tile.copy()
    return tiles


def halve(tiles):
    """The next overview, by GDAL's average."""
    half = TILE // 2
    parents = {(row // 2, col // 2) for row, col in tiles}
    parents = {key: np.full((TILE, TILE), np.nan, np.float32) for key in parents}

    def average(key):
        row, col = key
        dataset = gdal_array.OpenArray(tiles[key])
        if np.isnan(tiles[key]).any():
            dataset.GetRasterBand(1).SetNoDataValue(np.nan)
        quarter = parents[row // 2, col // 2].reshape(2, half, 2, half)[row % 2, :, col % 2]
        dataset.ReadAsArray(buf_obj=quarter, resample_alg=gdal.GRIORA_Average)

    each(average, tiles)
    return parents


def to_decibels(tile):
    np.log10(tile, out=tile)
    tile *= 10


def write(path, levels, grid, compressed):
    """A sparse GeoTIFF with its directories first and its coarsest level next, which is a COG."""
    options = f"TILED=YES BLOCKXSIZE={TILE} BLOCKYSIZE={TILE} "
    options += f"{STORAGE} ZSTD_LEVEL=1" if compressed else "SPARSE_OK=YES BIGTIFF=YES"
    driver = gdal.GetDriverByName("GTiff")
    dataset = driver.Create(str(path), grid.cols, grid.rows, 1, gdal.GDT_Float32, options.split())
    full = grid.place(dataset).GetRasterBand(1)
    full.SetNoDataValue(np.nan)
    dataset.BuildOverviews("NONE", [2**level for level in range(1, len(levels))])
    for level, tiles in reversed(list(enumerate(levels))):
        band = full.GetOverview(level - 1) if level else full
        for row, col in sorted(tiles):
            top, left = row * TILE, col * TILE
            band.WriteArray(
                tiles.pop((row, col))[: band.YSize - top, : band.XSize - left], left, top
            )
        band.GetDataset().FlushCache()
    return dataset


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("granules", type=Path, nargs="+", help="zips or bursts, earliest first")
    parser.add_argument("--crs", required=True)
    parser.add_argument("--resolution", type=float, required=True)
    parser.add_argument("--bounds", type=float, nargs=4, help="must hold all the granules")
    parser.add_argument("--cog-driver", action="store_true", help="finish with the COG driver")
    args = parser.parse_args()
    gdal.UseExceptions()
    gdal.SetCacheMax(4 << 30)
    gdal.SetConfigOption("ZSTD_LEVEL_OVERVIEW", "1")
    gdal.SetConfigOption("GDAL_DISABLE_READDIR_ON_OPEN", "EMPTY_DIR")

    crs, size = reference(args.crs), args.resolution
    kind = Scene if args.granules[0].suffix == ".zip" else Burst
    granules = [kind(path, crs) for path in args.granules]
    cells = np.concatenate([granule.outline for granule in granules]) / size
    extent = np.r_[np.floor(cells.min(axis=0)), np.ceil(cells.max(axis=0))] * size
    grid = Grid(crs, size, args.bounds or extent)

    levels = [mosaic(granules, grid)]
    while max(grid.rows, grid.cols) > TILE << (len(levels) - 1):
        levels.append(halve(levels[-1]))
    if kind is Scene:
        each(to_decibels, [tile for tiles in levels for tile in tiles.values()])
    gdal.SetConfigOption("GDAL_NUM_THREADS", "ALL_CPUS")
    if args.cog_driver:
        draft = write("/vsimem/draft.tif", levels, grid, compressed=False)
        options = f"{STORAGE} LEVEL=1 BLOCKSIZE={TILE}".split()
        gdal.GetDriverByName("COG").CreateCopy(str(args.output), draft, options=options)
    else:
        write(args.output, levels, grid, compressed=True)


if __name__ == "__main__":
    main()
