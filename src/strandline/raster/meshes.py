"""Measures of stacked meshes, whose axes are the mesh, column or row, and the nodes."""

from __future__ import annotations

import math

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.grid import TILE, Window


def interpolation_errors(meshes: Array, scene: Window | None = None) -> list[float]:
    """Return each mesh's interpolation error: an eighth of its second difference.

    Given the `scene`, nodes whose cells all lie clear of it do not count.
    """
    steps = meshes[:, :, 1:] - meshes[:, :, :-1], meshes[..., 1:] - meshes[..., :-1]
    bends = [
        np.abs(steps[0][:, :, 1:] - steps[0][:, :, :-1]),
        np.abs(steps[1][..., 1:] - steps[1][..., :-1]),
    ]
    if scene:
        # The longest steps, so that a seam or a sharp bend puts every node near the scene.
        margin = sum(
            np.abs(each).max((2, 3), keepdims=True, initial=0) for each in (*steps, *bends)
        )
        low, high = np.array([[scene.left, scene.top], [scene.right, scene.bottom]])[
            ..., None, None
        ]
        counts = ~((meshes < low - margin) | (meshes > high + margin)).any(1, keepdims=True)
        bends = [bends[0] * counts[:, :, 1:-1], bends[1] * counts[..., 1:-1]]
    down, across = (each.reshape(len(meshes), -1).max(1, initial=0) for each in bends)
    errors: list[float] = ((down + across) / 8).tolist()
    return errors


def finer_cells(cells: int, excess: float) -> int:
    """Return the cells a side that cut a mesh's error by the factor `excess`, which may be NaN."""
    return cells << math.ceil(math.log(excess, 4)) if excess < 1e9 else TILE


def node_spacing(meshes: Array, axis: int) -> Array:
    """The distance from each node to its nearer neighbour, which a seam cannot inflate."""
    gaps = np.abs(np.diff(meshes, axis=axis))
    nodes = np.arange(meshes.shape[axis])
    before, after = (gaps.take(nodes + shift, axis, mode="clip") for shift in (-1, 0))
    spacing: Array = np.fmin(before, after)
    return spacing


def value_range(meshes: Array) -> Array:
    high, low = (pick.reduce(meshes, axis=(1, 2), keepdims=True) for pick in (np.fmax, np.fmin))
    extent: Array = high - low
    return extent
