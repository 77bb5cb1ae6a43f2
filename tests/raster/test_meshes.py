"""The errors by which meshes are refined."""

import numpy as np

from strandline.raster.grid import Window
from strandline.raster.meshes import interpolation_errors

SCENE = Window(0, 0, 100, 100)


def mesh(cols):
    return np.array([np.meshgrid(cols, np.arange(0.0, 100, 10))])


def kinked(at):
    cols = np.arange(0.0, 400, 10)
    return mesh(cols + 0.4 * np.maximum(cols - at, 0))


def test_a_kink_counts_only_in_or_beside_the_scene():
    assert interpolation_errors(kinked(300)) == [0.5]
    found = [interpolation_errors(kinked(at), SCENE) for at in (50, 110, 300)]
    assert found == [[0.5], [0.5], [0]]


def test_a_seam_or_a_gap_counts_however_far_its_nodes_lie():
    assert interpolation_errors(mesh([900.0, 910, -900, -890]), SCENE)[0] > 100
    assert np.isnan(interpolation_errors(mesh([900, 910, np.nan, 930]), SCENE)).all()
