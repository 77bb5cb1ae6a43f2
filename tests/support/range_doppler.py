"""Where a Sentinel-1 pixel really is, solved from the orbit and not from the geolocation grid.

Each function takes the root element of an annotation file. Whole lines and pixels are centres.
"""

from datetime import datetime

import numpy as np
from numpy.polynomial import Chebyshev, polynomial
from pyproj import Transformer

from strandline.raster.terrain.geoid import geoid_height
from tests.support.scenes import numbers

LIGHT_M_S = 299_792_458.0


def grid_points(annotation):
    """The geolocation grid's line, pixel, longitude, latitude and height, each as a 2-D array."""
    tags = ("line", "pixel", "longitude", "latitude", "height")
    points = annotation.iter("geolocationGridPoint")
    table = np.array([[float(point.findtext(tag)) for tag in tags] for point in points])
    return table.T.reshape(len(tags), len(np.unique(table[:, 0])), -1)


def locate(annotation, line, pixel, height=0.0, as_grid=False):
    """Longitude and latitude of image points that lie `height` metres above WGS84.

    The product specification has the image's lines blend the range polynomials before and after
    them. The geolocation grid is made with the nearest one alone, and `as_grid` does the same.
    """
    shape = np.broadcast(line, pixel, height).shape
    line, pixel, height = (np.broadcast_to(v, shape).ravel() for v in (line, pixel, height))
    image = annotation.find("imageAnnotation/imageInformation")
    time = line * float(image.findtext("azimuthTimeInterval"))
    spacing = float(image.findtext("rangePixelSpacing"))
    slant = _slant_range(annotation, time, pixel * spacing, as_grid)
    position, velocity = _orbit(annotation, time + _bistatic_delay(annotation, slant))

    # Zero Doppler and the range leave a circle about the track; find the look angle on it.
    ahead = velocity / np.linalg.norm(velocity, axis=1, keepdims=True)
    right = np.cross(ahead, position)
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    down = np.cross(ahead, right)
    geodetic = Transformer.from_crs("EPSG:4978", "EPSG:4979", always_xy=True).transform
    low, high = np.zeros_like(slant), np.full_like(slant, np.pi / 3)
    for _ in range(36):
        look = (low + high) / 2
        ray = np.cos(look)[:, None] * down + np.sin(look)[:, None] * right
        lon, lat, reached = geodetic(*(position + slant[:, None] * ray).T)
        low, high = np.where(reached < height, look, low), np.where(reached < height, high, look)
    return np.reshape(lon, shape), np.reshape(lat, shape)


def satellite(annotation, line):
    """The Earth-centred position and velocity at the times of lines."""
    interval = annotation.findtext("imageAnnotation/imageInformation/azimuthTimeInterval")
    return _orbit(annotation, line * float(interval))


def open_sea_pixels(annotation, count=2000, seed=0):
    """Lines and pixels drawn evenly from the grid cells that have only sea around them."""
    line, pixel, lon, lat, height = grid_points(annotation)
    # ESA's grids give the sea a height of 0, and generated ones that of the geoid.
    at_sea = (np.abs(height) < 1) | (np.abs(height - geoid_height(lon, lat)) < 1e-6)
    at_sea = np.pad(at_sea, 1, mode="edge")
    # A cell's own corners and the ring of points around them.
    open_sea = np.lib.stride_tricks.sliding_window_view(at_sea, (4, 4)).all(axis=(2, 3))
    lines, pixels = line[:, 0].astype(int), pixel[0].astype(int)
    area = (np.outer(np.diff(lines), np.diff(pixels)) * open_sea).ravel()
    random = np.random.default_rng(seed)
    row, col = np.unravel_index(
        random.choice(area.size, count, p=area / area.sum()), open_sea.shape
    )
    return random.integers(lines[row], lines[row + 1]), random.integers(
        pixels[col], pixels[col + 1]
    )


def _seconds(annotation, elements, tag):
    first = annotation.findtext("imageAnnotation/imageInformation/productFirstLineUtcTime")
    times = [datetime.fromisoformat(element.findtext(tag)) for element in elements]
    return np.array([(time - datetime.fromisoformat(first)).total_seconds() for time in times])


def _orbit(annotation, time):
    states = annotation.findall("generalAnnotation/orbitList/orbit")
    times = _seconds(annotation, states, "time")

    def fitted(vector):
        series = ([float(state.findtext(f"{vector}/{axis}")) for state in states] for axis in "xyz")
        return np.column_stack([Chebyshev.fit(times, values, 6)(time) for values in series])

    return fitted("position"), fitted("velocity")


def _slant_range(annotation, time, ground, nearest_only):
    records = annotation.findall("coordinateConversion/coordinateConversionList/*")
    place = np.interp(time, _seconds(annotation, records, "azimuthTime"), range(len(records)))
    place = np.rint(place) if nearest_only else place
    origins = np.array([float(record.findtext("gr0")) for record in records])
    coefficients = np.array([numbers(record, "grsrCoefficients") for record in records])
    before, after = (
        polynomial.polyval(ground - origins[at], coefficients[at].T, tensor=False)
        for at in (np.floor(place).astype(int), np.ceil(place).astype(int))
    )
    return before + place % 1 * (after - before)


def _bistatic_delay(annotation, slant):
    """Line times hold at mid-swath; the satellite moves on while a farther echo travels."""
    echoes = [float(p.findtext("slantRangeTime")) for p in annotation.iter("geolocationGridPoint")]
    return slant / LIGHT_M_S - (min(echoes) + max(echoes)) / 4
