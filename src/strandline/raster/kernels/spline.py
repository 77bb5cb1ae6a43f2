"""Thin-plate splines."""

import math

import numpy as np

from strandline.raster.crs import Array, Points
from strandline.raster.kernels import kernel


@kernel
def evaluate(knot_x: Array, knot_y: Array, weights: Array, x: Array, y: Array) -> Points:
    """Two splines on the same knots. The last three weights are the affine part."""
    count = len(knot_x)
    first, second = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        one = weights[count, 0] + weights[count + 1, 0] * x[i] + weights[count + 2, 0] * y[i]
        two = weights[count, 1] + weights[count + 1, 1] * x[i] + weights[count + 2, 1] * y[i]
        for k in range(count):
            squared = (x[i] - knot_x[k]) ** 2 + (y[i] - knot_y[k]) ** 2
            bend = squared * math.log(squared + 1e-300)
            one += weights[k, 0] * bend
            two += weights[k, 1] * bend
        first[i], second[i] = one, two
    return first, second
