"""The placement of a scene whose pixels lie where the ground's height puts them."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.crs import LONLAT, Array, Points
from strandline.raster.grid import Window
from strandline.raster.placement import Placement, Stereographic
from strandline.raster.terrain.geoid import geoid_height
from strandline.raster.terrain.settings import DemChoice

_UNSEEN_RELIEF = 1500.0
"""In metres: how far the ground may depart from the heights that a scene itself gives."""

_LEAST_LAND = 2.0
"""In metres: a lower tie point may be the sea, by another model of the geoid."""


class GroundPoints(NamedTuple):
    """Longitudes, latitudes, and heights in metres above WGS84."""

    longitude: Array
    latitude: Array
    height: Array


class Sensor(Placement):
    """A sensor model, which gives the pixel of a point at any height.

    `to_pixel` and `to_map` are exact for `sea` or one height. With a DEM they are estimates, good
    for extents, and `TerrainWarp` gives the exact mapping.
    """

    crs = LONLAT
    tolerance = 0.05
    needs_slopes = False
    """Whether the ground's slopes decide the scene's values too, as in flattening."""

    def __init__(
        self, image: Window, ground: GroundPoints, reach: float, dem: DemChoice | None
    ) -> None:
        """`ground` is spread over the image. The model holds for `reach` pixels beyond it."""
        self.ground, self.dem = ground, dem
        lon, lat, height = ground
        self.mean_height = float(height.mean())
        self._pixels = np.array(self.solve(lon, lat, height))
        if not np.isfinite(self._pixels).all():
            raise GranuleError("its sensor model gives no position for its own ground points.")
        self._chart = Stereographic(lon, lat)
        charted = np.array([*self._chart.forward(lon, lat), np.ones_like(lon)])
        level = np.array(self.solve(lon, lat, np.full_like(lon, self.mean_height)))
        fit = np.linalg.solve(charted @ charted.T, charted @ level.T).T
        if np.linalg.matrix_rank(fit[:, :2], rtol=1e-7) < 2:
            raise GranuleError("its sensor model maps the ground to one line.")
        self._affine, self._inverse, self._origin = (
            fit[:, :2],
            np.linalg.inv(fit[:, :2]),
            fit[:, 2:],
        )
        self._limits = -reach, np.array([[image.width], [image.height]]) + reach

        self.parallax = float(np.hypot(*(self.solve(lon, lat, height + 1) - self._pixels)).max())
        """The most pixels by which a metre of height moves a point."""
        self._level = "sea" if dem is None and not self.land.any() else dem
        if not self.is_level:
            self.margin = self.parallax * (_UNSEEN_RELIEF + float(np.ptp(height)) / 2)

    @cached_property
    def land(self) -> Array:
        """How far each ground point is from sea level."""
        lon, lat, height = self.ground
        # Sentinel-1 gives the sea a height of 0, and land its height above the ellipsoid.
        sea = geoid_height(lon, lat)
        land = np.abs(height - height.clip(np.minimum(sea, 0), np.maximum(sea, 0)))
        return np.where(land > _LEAST_LAND, land, 0)

    @property
    def known_land(self) -> Array:
        """The ground points that are surely on land, where a DEM must have a tile."""
        return np.zeros(len(self.ground.height), bool)

    @property
    def is_level(self) -> bool:
        """Whether the ground is the sea or at one height, whatever the grid."""
        return self._level == "sea" or isinstance(self._level, float)

    @abstractmethod
    def solve(self, longitude: Array, latitude: Array, height: Array) -> Points:
        """Return the columns and rows of points near the scene. All arrays are flat."""

    def pixels_at(self, longitude: Array, latitude: Array, height: Array | float) -> Points:
        """Return the columns and rows of points anywhere on Earth.

        Far from its scene a model folds back, as on the other side of a radar's track. So beyond
        its reach it is continued by a plane.
        """
        lon, lat, height = np.broadcast_arrays(longitude, latitude, height)
        shape, lon, lat = lon.shape, lon.flatten(), lat.flatten()
        rough = self._affine @ np.array(self._chart.forward(lon, lat)) + self._origin
        near = rough.clip(*self._limits)
        if (far := (rough != near).any(axis=0)).any():
            lon[far], lat[far] = self._on_ground(near[:, far])
        cols, rows = np.array(self.solve(lon, lat, height.flatten())) + (rough - near)
        return cols.reshape(shape), rows.reshape(shape)

    def _on_ground(self, rough: Array) -> Points:
        return self._chart.inverse(*(self._inverse @ (rough - self._origin)))

    def _level_height(self, longitude: Array, latitude: Array) -> Array | float:
        return self.dem if isinstance(self.dem, float) else geoid_height(longitude, latitude)

    def to_pixel(self, x: Array, y: Array) -> Points:
        return self.pixels_at(x, y, self._level_height(x, y))

    def to_map(self, cols: Array, rows: Array) -> Points:
        wanted = np.array([np.ravel(cols), np.ravel(rows)], np.float64)
        rough, land = wanted.copy(), None if self.is_level else self._nearest_heights(wanted)
        for _ in range(40):
            lon, lat = self._on_ground(rough)
            height = self._level_height(lon, lat) if land is None else land
            miss = wanted - self.pixels_at(lon, lat, height)
            rough += miss
            if not (np.abs(miss) > 1e-4).any():
                break
        lon, lat = self._on_ground(rough)
        return lon.reshape(np.shape(cols)), lat.reshape(np.shape(cols))

    def _nearest_heights(self, pixels: Array) -> Array:
        known = self._pixels
        nearest = ((known**2).sum(axis=0) - 2 * pixels.T @ known).argmin(axis=1)
        heights: Array = self.ground.height[nearest]
        return heights
