"""Interpolates a smooth mapping over rectangles, where projecting every node would be slow."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from strandline.raster.crs import Array

Mapping = Callable[[Array, Array], Array]
"""Takes the rows and the columns of some lattices, and returns planes of values for each."""

_ORDERS = np.arange(21)
_ANGLES = np.pi * _ORDERS[::-1] / _ORDERS[-1]

_KNOTS = (1 + np.cos(_ANGLES)) / 2
"""Chebyshev's points from 0 to 1."""


@cache
def _to_terms() -> Array:
    """The matrix from values at the knots to the coefficients of Chebyshev's polynomials."""
    return np.linalg.inv(np.cos(np.outer(_ANGLES, _ORDERS)))


@cache
def _weights(cells: int) -> Array:
    angles = np.arccos(np.linspace(-1, 1, cells + 1))
    weights: Array = np.cos(np.outer(angles, _ORDERS)) @ _to_terms()
    return weights


def is_worthwhile(rows: int, cols: int) -> bool:
    """Whether a lattice has many more nodes than interpolating it takes."""
    return min(rows, cols) > len(_KNOTS) and rows * cols > 2 * len(_KNOTS) ** 2


def evaluate(mapping: Mapping, rows: Array, cols: Array, limit: float) -> Array:
    """Return `mapping(rows, cols)` for evenly spaced lattices, to within `limit`.

    Around a pole, a seam or an edge, a lattice is cut into quarters until they are smooth or small.
    """
    height, width = rows.shape[1], cols.shape[1]
    if not is_worthwhile(height, width):
        return mapping(rows, cols)
    known = mapping(*(each[:, :1] + (each[:, -1:] - each[:, :1]) * _KNOTS for each in (rows, cols)))
    values: Array = _weights(height - 1) @ (known @ _weights(width - 1).T)
    # The highest terms estimate the error. A kink or a jump keeps them large.
    terms = np.abs(_to_terms() @ known @ _to_terms().T)
    errors = terms[:, :, -3:].sum((1, 2, 3)) + terms[..., -3:].sum((1, 2, 3))
    if (rough := ~(errors <= limit)).any():
        for down in slice(height // 2), slice(height // 2, None):
            for across in slice(width // 2), slice(width // 2, None):
                quarter = evaluate(mapping, rows[rough, down], cols[rough, across], limit)
                values[rough, :, down, across] = quarter
    return values
