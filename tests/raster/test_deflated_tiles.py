"""The decoder of deflated tiles gives what GDAL does."""

import numpy as np
import pytest

from strandline.errors import GranuleError
from strandline.raster.grid import Window
from strandline.raster.readers import deflated_tiles
from strandline.raster.readers.gdal import GdalScene
from tests.support.rasters import read, write_tif

PROFILE = {"tiled": True, "blockxsize": 32, "blockysize": 48, "compress": "deflate", "predictor": 2}


@pytest.fixture(autouse=True)
def _any_size(monkeypatch):
    monkeypatch.setattr(deflated_tiles, "LEAST_PIXELS", 0)


@pytest.mark.parametrize(
    ("dtype", "profile", "is_ours"),
    [
        ("uint16", {"nodata": 0}, True),
        ("int16", {"nodata": -9999}, True),
        ("uint16", {}, True),
        ("uint16", {"nodata": 0, "sparse_ok": True}, False),
        ("uint16", {"endianness": "big"}, False),
        ("uint16", {"predictor": 1}, True),
        ("float32", {"predictor": 1, "nodata": np.nan}, True),
        ("float32", {"predictor": 3, "nodata": -9999}, True),
        ("float32", {"predictor": 2}, False),
        ("float32", {"predictor": 1, "nbits": 16}, False),
    ],
)
@pytest.mark.parametrize("least_for_kernels", [0, 15_000])
def test_any_window_is_as_gdal_reads_it(
    tmp_path, monkeypatch, dtype, profile, is_ours, least_for_kernels
):
    monkeypatch.setattr(deflated_tiles, "LEAST_PIXELS", least_for_kernels)
    values = np.random.default_rng(0).uniform(0, 65_000, (100, 150)).astype("float32")
    values = values if dtype == "float32" else values.astype(int).astype(dtype)
    values[:48, :40] = profile.get("nodata", 0)
    path = write_tif(tmp_path / "a.tif", values, **PROFILE | profile)
    scene = GdalScene(path, "GTiff", None, None)
    assert (scene._decoded(scene.window) is not None) == is_ours
    for window in (scene.window, Window(47, 33, 99, 149), Window(5, 70, 6, 71)):
        np.testing.assert_array_equal(
            scene.read(window), read(path)[:, *window.within(scene.window)]
        )


def test_a_damaged_tile_is_an_error(tmp_path):
    path = write_tif(
        tmp_path / "a.tif", np.arange(15000, dtype="uint16").reshape(100, 150), **PROFILE
    )
    content = bytearray(path.read_bytes())
    at = deflated_tiles.image_of(path).offsets[3]
    content[at : at + 8] = bytes(8)
    path.write_bytes(content)
    scene = GdalScene(path, "GTiff", None, None)
    with pytest.raises(GranuleError):
        scene.read(scene.window)
