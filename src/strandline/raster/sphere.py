"""Points on the unit sphere, where neither a pole nor the antimeridian is special."""

import numpy as np

from strandline.raster.crs import Array, Points


def unit_vectors(longitude: Array, latitude: Array) -> Array:
    """Return points on the unit sphere, with x, y and z along a new first axis."""
    lon, lat = longitude * (np.pi / 180), latitude * (np.pi / 180)
    out = np.empty((3, *lon.shape), lon.dtype)
    np.cos(lon, out=out[0, ...])
    np.sin(lon, out=out[1, ...])
    np.sin(lat, out=out[2, ...])
    out[:2] *= np.cos(lat)
    return out


def degrees_of(vectors: Array) -> Points:
    """Return the longitudes and latitudes that vectors of any length point to."""
    x, y, z = vectors
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
