"""Rational polynomial coefficients (RPC00B), as optical satellite images carry them."""

from __future__ import annotations

from typing import Any

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.crs import Array, Points, near_longitude
from strandline.raster.grid import Window
from strandline.raster.terrain.sensor import GroundPoints, Sensor
from strandline.raster.terrain.settings import DemChoice

_TERMS = "1 L P H LP LH PH LL PP HH PLH LLL LPP LHH LLP PPP PHH LLH PPH HHH"
"""The standard's order of terms, in longitude L, latitude P and height H."""

_POWERS = np.array([[term.count(letter) for term in _TERMS.split()] for letter in "LPH"])


class RationalPolynomials(Sensor):
    """A placement by rasterio's `RPC` record."""

    def __init__(self, rpc: Any, image: Window, dem: DemChoice | None) -> None:
        self._offsets = np.array([[rpc.long_off], [rpc.lat_off], [rpc.height_off]])
        self._scales = np.array([[rpc.long_scale], [rpc.lat_scale], [rpc.height_scale]])
        parts = rpc.samp_num_coeff, rpc.samp_den_coeff, rpc.line_num_coeff, rpc.line_den_coeff
        if any(len(part) != _POWERS.shape[1] for part in parts) or not self._scales.all():
            raise GranuleError("its RPCs are incomplete. Fetch it again.")
        self._rpc, self._coefficients = rpc, np.array(parts)
        # The model names no ground points, only the box of places and heights that it is fit to.
        across, up = np.mgrid[-1:2, -1:2].reshape(2, -1)
        box = self._offsets + self._scales * np.array([across, up, across * up])
        reach = max(abs(rpc.samp_scale), abs(rpc.line_scale))
        super().__init__(image, GroundPoints(*box), reach, dem)

    def solve(self, longitude: Array, latitude: Array, height: Array) -> Points:
        rpc = self._rpc
        longitude = near_longitude(longitude, rpc.long_off)
        scaled = (np.array([longitude, latitude, height]) - self._offsets) / self._scales
        powers = np.stack([np.ones_like(scaled), scaled, scaled**2, scaled**2 * scaled], axis=1)
        terms = powers[0, _POWERS[0]] * powers[1, _POWERS[1]] * powers[2, _POWERS[2]]
        sums = np.einsum("ij,jk->ik", self._coefficients, terms)
        with np.errstate(divide="ignore", invalid="ignore"):
            cols, rows = sums[::2] / sums[1::2]
        # Whole numbers are pixel centres.
        return (
            cols * rpc.samp_scale + rpc.samp_off + 0.5,
            rows * rpc.line_scale + rpc.line_off + 0.5,
        )
