"""A whisk-broom scanner on a polar orbit, and a smooth field for it to see."""

import netCDF4
import numpy as np

RADIUS, ALTITUDE, INCLINATION = 6371.0, 705.0, np.radians(98.2)


def scan(scans, columns, start, node=0.0, nadir_km=1.0, detectors=10, half_angle=55.0):
    """Return longitudes and latitudes. `start` is in degrees along the orbit from its `node`.

    As for MODIS, pixels widen away from nadir, and there each scan overlaps the next.
    """
    rows = np.arange(scans * detectors)[:, None]
    along = np.radians(start) + rows // detectors * detectors * nadir_km / RADIUS
    tilt = (rows % detectors - (detectors - 1) / 2) * nadir_km / ALTITUDE
    angle = np.radians(np.linspace(-half_angle, half_angle, columns))
    down, side, ahead = np.cos(tilt) * np.cos(angle), np.cos(tilt) * np.sin(angle), np.sin(tilt)
    orbit = RADIUS + ALTITUDE
    reach = orbit * down - np.sqrt((orbit * down) ** 2 - orbit**2 + RADIUS**2)
    up, side, ahead = orbit - reach * down, reach * side, reach * ahead
    x, y = up * np.cos(along) - ahead * np.sin(along), up * np.sin(along) + ahead * np.cos(along)
    sin, cos = np.sin(INCLINATION), np.cos(INCLINATION)
    y, z = y * cos - side * sin, y * sin + side * cos
    lon = (np.degrees(np.arctan2(y, x)) + node + 180) % 360 - 180
    return lon, np.degrees(np.arctan2(z, np.hypot(x, y)))


def vectors(lon, lat):
    lon, lat = np.radians(lon), np.radians(lat)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def field(lon, lat, wavelength_km):
    """Waves of amplitude 1 along each axis of the Earth."""
    return np.sin(vectors(lon, lat) * (2 * np.pi * RADIUS / wavelength_km)).sum(axis=-1)


def write_swath(path, lon, lat, compression=None, attributes=None, **variables):
    """Each variable is its values, or its values and attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    positions = {
        "lon": (lon.astype("float32"), {"units": "degrees_east"}),
        "lat": (lat.astype("float32"), {"units": "degrees_north"}),
    }
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attributes or {})
        for dimension, size in zip(("nj", "ni"), lon.shape, strict=True):
            file.createDimension(dimension, size)
        for name, given in (positions | variables).items():
            values, own = given if isinstance(given, tuple) else (given, {})
            dimensions = ("nj", "ni")[: values.ndim]
            variable = file.createVariable(name, values.dtype, dimensions, compression=compression)
            variable.setncatts(own)
            variable[...] = values
    return path
