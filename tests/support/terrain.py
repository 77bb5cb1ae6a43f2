"""Made-up mountains, and what a radar sees of them, by the solver in `range_doppler`.

A terrain is a function from x and y in a projected CRS to metres above WGS84.
"""

from xml.etree import ElementTree

import numpy as np
import rasterio
from pyproj import Transformer
from scipy.interpolate import RectBivariateSpline

from strandline.commands.demo.safe import Acquisition, write_product
from tests.support.range_doppler import grid_points, locate, satellite
from tests.support.rasters import write_tif

HEIGHTS = np.array([0.0, 500, 1000, 1500])
UTM = "EPSG:32632"
GRID = {"crs": UTM, "resolution": 20}
VV = {"type": "sentinel1", "polarization": "VV"}
SCENE = Acquisition(
    lon=9, lat=46.5, heading=348, spacing_m=10, rows=800, cols=900, mode="IW", polarizations=("VV",)
)
BOX = (8.85, 46.4, 9.15, 46.6)
"""Around SCENE, in degrees."""


def mountains(x, y):
    """Smooth ranges with 1 km of relief, and slopes of up to 22 degrees."""
    return 700 + 350 * np.sin(x / 1900) * np.cos(y / 2300) + 150 * np.sin((x + 0.6 * y) / 800)


def transform(source, target):
    return Transformer.from_crs(source, target, always_xy=True).transform


def write_dem(path, terrain, crs, bounds, cell=1 / 3600, **profile):
    """Write a terrain in EPSG:4979, over bounds in degrees."""
    west, south, east, north = bounds
    lon, lat = np.arange(west + cell / 2, east, cell), np.arange(north - cell / 2, south, -cell)
    some = np.linspace(south, north, 40), np.linspace(west, east, 40)
    x, y = (
        RectBivariateSpline(*some, nodes.T)(lat[::-1], lon)[::-1].astype("float64")
        for nodes in transform(4326, crs)(*np.meshgrid(*some)[::-1])
    )
    heights = terrain(x, y).astype("float32")
    return write_tif(path, heights, "EPSG:4979", (west, north), cell, **profile)


def on_terrain(annotation, line, pixel, terrain, crs):
    """The x and y at which image points meet a terrain that has no layover."""
    lonlat = locate(annotation, line, pixel, HEIGHTS[:, None])
    return _intersect(*transform(4326, crs)(*lonlat), terrain)


def _intersect(xs, ys, terrain):
    """Follow the curves through each point's places at `HEIGHTS` to the terrain."""
    curves = [np.polynomial.polynomial.polyfit(HEIGHTS, each, 3) for each in (xs, ys)]
    low, high = np.full(xs.shape[1], -100.0), np.full(xs.shape[1], 2000.0)
    for _ in range(18):
        height = (low + high) / 2
        x, y = (np.polynomial.polynomial.polyval(height, each, tensor=False) for each in curves)
        is_under = height < terrain(x, y)
        low, high = np.where(is_under, height, low), np.where(is_under, high, height)
    return x, y


def area_ratio(annotation, line, x, y, terrain, crs):
    """Each facet's area across the beam over its area in the slant plane: beta0 / gamma0."""
    geocentric = transform(4979, 4978)

    def point(x, y):
        return np.column_stack(geocentric(*transform(crs, 4326)(x, y), terrain(x, y)))

    here = point(x, y)
    normal = np.cross(point(x + 0.1, y) - here, point(x, y + 0.1) - here)
    position, velocity = satellite(annotation, line)
    beam = position - here
    beam, across = (
        each / np.linalg.norm(each, axis=1, keepdims=True)
        for each in (beam, np.cross(velocity, beam))
    )
    return (normal * beam).sum(axis=1) / np.abs((normal * across).sum(axis=1))


def flat_field(annotation, lines, pixels, terrain, crs, step=4):
    """The beta0, over ranges of lines and pixels, of ground whose gamma0 is 1 everywhere."""
    coarse, fine = (
        [np.linspace(each[0], each[-1], len(each) // every + 4) for each in (lines, pixels)]
        for every in (64, step)
    )
    nodes = locate(annotation, coarse[0][:, None], coarse[1], HEIGHTS[:, None, None])
    xs, ys = (
        np.array([RectBivariateSpline(*coarse, plane)(*fine).ravel() for plane in planes])
        for planes in transform(4326, crs)(*nodes)
    )
    line = fine[0].repeat(len(fine[1]))
    ratio = area_ratio(annotation, line, *_intersect(xs, ys, terrain), terrain, crs)
    return RectBivariateSpline(*fine, ratio.reshape(len(fine[0]), -1))(lines, pixels)


def with_targets(shape, step):
    """A dark image with a lattice of bright targets, and their lines and pixels."""
    lines, pixels = np.mgrid[step // 2 : shape[0] - 20 : step, step // 2 : shape[1] - 20 : step]
    dn = np.ones(shape, np.uint16)
    for row, col in np.ndindex(3, 3):
        dn[lines + row - 1, pixels + col - 1] = 20_000
    return dn, lines.ravel(), pixels.ravel()


def annotation_of(product):
    return ElementTree.parse(*product.glob("annotation/*.xml")).getroot()


def scene_of_targets(folder):
    """SCENE with its tie points on the mountains, and the x and y of its bright targets."""
    dn, lines, pixels = with_targets((SCENE.rows, SCENE.cols), 71)
    product = write_product(SCENE, folder, dn=dn, layout="safe")
    annotation = annotation_of(product)
    line, pixel = (each.ravel() for each in grid_points(annotation)[:2])
    x, y = on_terrain(annotation, line, pixel, mountains, UTM)
    places = zip(*transform(UTM, 4326)(x, y), mountains(x, y), strict=True)
    for point, place in zip(annotation.iter("geolocationGridPoint"), places, strict=True):
        for tag, value in zip(("longitude", "latitude", "height"), place, strict=True):
            point.find(tag).text = str(value)
    ElementTree.ElementTree(annotation).write(*product.glob("annotation/*.xml"))
    return product, on_terrain(annotation, lines, pixels, mountains, UTM)


def target_errors(path, xs, ys, reach=7):
    """How far from each place the centre of the power around it is, in the raster's units."""
    errors = []
    with rasterio.open(path) as raster:
        for x, y in zip(xs, ys, strict=True):
            top, left = np.subtract(raster.index(x, y), reach)
            window = (top, top + 2 * reach + 1), (left, left + 2 * reach + 1)
            near = np.nan_to_num(raster.read(1, window=window))
            if near.max() < 1:  # The background is a millionth of this.
                errors.append(np.inf)
                continue
            row, col = (np.average(axis, weights=near) + 0.5 for axis in np.indices(near.shape))
            found = raster.transform @ (left + col, top + row)
            errors.append(np.hypot(found[0] - x, found[1] - y))
    return np.array(errors)


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))
