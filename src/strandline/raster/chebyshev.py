"""Interpolates a smooth mapping over rectangles, where projecting every node would be slow."""

from __future__ import annotations

from functools import cache

import numpy as np

from strandline.raster.crs import Array

_ORDERS = np.arange(21)
_ANGLES = np.pi * _ORDERS[::-1] / _ORDERS[-1]

KNOTS = (1 + np.cos(_ANGLES)) / 2
"""Chebyshev's points from 0 to 1, at which the mapping is to be known each way."""


@cache
def _to_terms() -> Array:
    """The matrix from values at the knots to the coefficients of Chebyshev's polynomials."""
    return np.linalg.inv(np.cos(np.outer(_ANGLES, _ORDERS)))


@cache
def _weights(cells: int) -> Array:
    angles = np.arccos(np.linspace(-1, 1, cells + 1))
    weights: Array = np.cos(np.outer(angles, _ORDERS)) @ _to_terms()
    return weights


def error(values: Array) -> float:
    """Estimate the error of `interpolate` by its highest terms. A kink or a jump makes it large."""
    terms = np.abs(_to_terms() @ values @ _to_terms().T)
    return float(terms[:, -3:].sum() + terms[:, :, -3:].sum())


def interpolate(values: Array, cells: tuple[int, int]) -> Array:
    """Turn planes of values at the knots into planes at the evenly spaced nodes of `cells`."""
    return np.asarray(_weights(cells[0]) @ (values @ _weights(cells[1]).T))
