"""Small granules, which skip most of the work that GDAL and PROJ do for a large one."""

import itertools

import numba  # noqa: F401  LZW is decoded here only once it has loaded.
import numpy as np
import pytest
import rasterio
import tifffile

from strandline.errors import GranuleError
from strandline.raster import engine, footprint, parallelogram
from strandline.raster.extent import scene_bounds
from strandline.raster.grid import Grid
from strandline.raster.readers import gdal
from strandline.raster.readers.gdal import GdalScene
from strandline.raster.readers.lookalikes import open_geotiff
from tests.support.rasters import exact_warp, last_on_top, mosaic, noise, read, write_tif

CODINGS = [
    {},
    *({"compress": c, "predictor": p} for c in ("deflate", "lzw", "zstd") for p in (1, 2, 3)),
]
BLOCKS = [{"blockysize": 7}, {"tiled": True, "blockxsize": 16, "blockysize": 32}]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float32", "float64"])
def test_a_lookalike_is_read_without_gdal_as_gdal_reads_it(tmp_path, monkeypatch, dtype):
    kinds = itertools.product(CODINGS, BLOCKS, [(1, "pixel"), (2, "pixel"), (2, "band")])
    for coding, blocks, (bands, interleave) in kinds:
        if coding.get("predictor") == 3 and "int" in dtype:
            continue
        profile = coding | blocks | {"interleave": interleave, "nodata": 7}
        open_geotiff(write_tif(tmp_path / "a.tif", noise((bands, 40, 40), 0, dtype), **profile))
        values = noise((bands, 45, 37), 1, dtype)
        path = write_tif(tmp_path / "b.tif", values, origin=(1e5, 2e6), cell=7.5, **profile)
        with monkeypatch.context() as patch:
            patch.setattr(gdal, "gdal_env", None)
            scene = open_geotiff(path)
            found = scene.read(scene.window._replace(top=3, right=30))
        np.testing.assert_array_equal(found, read(path)[:, 3:, :30])
        assert scene.placement.transform == (7.5, 0, 1e5, 0, -7.5, 2e6)


@pytest.mark.parametrize("kinds", [1, 2, 20, 256])
def test_lzw_strips_that_fill_the_table_of_codes(tmp_path, monkeypatch, kinds):
    values = np.random.default_rng(0).integers(0, kinds, (500, 500), "uint8")
    scene = open_geotiff(write_tif(tmp_path / "a.tif", values, compress="lzw", blockysize=300))
    monkeypatch.setattr(gdal, "gdal_env", None)
    np.testing.assert_array_equal(scene.read(scene.window)[0], values)


def tagged(**tags):
    def change(path):
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(**tags)

    return change


def with_sidecar(path):
    band = '<PAMRasterBand band="1"><NoDataValue>9</NoDataValue></PAMRasterBand>'
    place = "<GeoTransform>10, 2, 0, 20, 0, -2</GeoTransform>"
    path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{place}{band}</PAMDataset>")


def with_arcgis_metadata(path):
    system = '<RefSystem><refSysID><identCode code="32634"/></refSysID></RefSystem>'
    path.with_suffix(".xml").write_text(f"<metadata><refSysInfo>{system}</refSysInfo></metadata>")


def with_mask_file(path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as raster:
        raster.write_mask(noise(raster.shape) > 50)


@pytest.mark.parametrize(
    ("profile", "change"),
    [
        ({"crs": "EPSG:32634"}, None),
        ({"crs": "EPSG:32633+5773"}, None),
        ({"nodata": 9}, None),
        ({"scales": [0.5], "units": ["K"]}, None),
        ({"mask": noise((20, 20)) > 50}, None),
        ({"compress": "packbits"}, None),
        ({"nbits": 7}, None),
        ({"endianness": "big"}, None),
        ({"bigtiff": "yes"}, None),
        ({"transform": rasterio.Affine(30, 4, 5e5, 4, -30, 6e6)}, None),
        ({"transform": rasterio.Affine(30, 0, 5e5, 0, 30, 6e6)}, None),
        ({}, tagged(AREA_OR_POINT="Point")),
        ({}, tagged(units="mm")),
        ({}, tagged(NODATA_VALUES="9")),
        ({}, with_sidecar),
        ({}, with_arcgis_metadata),
        ({}, with_mask_file),
    ],
)
def test_what_sets_a_file_apart_is_not_taken_from_another(tmp_path, profile, change):
    open_geotiff(write_tif(tmp_path / "plain.tif", noise((20, 20), 9, "uint8")))
    for number in range(3):
        values, origin = noise((20, 20), number, "uint8"), (4e5 + number, 6e6)
        path = write_tif(tmp_path / f"{number}.tif", values, origin=origin, **profile)
        if change:
            change(path)
        if number == 2:
            tagged(long_name="its own")(path)
        ours, theirs = open_geotiff(path), GdalScene(path, "GTiff", None, None)
        assert (ours.placement, ours.layout) == (theirs.placement, theirs.layout)
        np.testing.assert_array_equal(ours.read(ours.window), theirs.read(theirs.window))


def test_metadata_that_describe_nothing_do_not_set_a_file_apart(tmp_path, monkeypatch):
    files = [write_tif(tmp_path / f"{n}.tif", noise((20, 20))) for n in range(2)]
    for file in files:
        tagged(ORBIT=file.stem, TIFFTAG_SOFTWARE=file.stem, units="mm")(file)
    open_geotiff(files[0])
    monkeypatch.setattr(gdal, "gdal_env", None)
    assert open_geotiff(files[1]).layout.bands[0].unit == "mm"


@pytest.mark.parametrize("coding", [{}, *({"compress": c} for c in ("deflate", "lzw", "zstd"))])
def test_a_lookalike_that_is_cut_short_is_refused(tmp_path, coding):
    files = [write_tif(tmp_path / f"{n}.tif", noise((60, 60), n), **coding) for n in range(2)]
    files[0].write_bytes(files[0].read_bytes()[:-100])
    with pytest.raises(GranuleError, match=r"0\.tif: it is damaged"):
        mosaic(files, tmp_path, overlap="mean")


def test_a_file_that_is_cut_short_in_its_mask_directory_is_refused(tmp_path):
    path = write_tif(tmp_path / "a.tif", noise((60, 60)), mask=noise((60, 60)) > 50)
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[1].offset + 10
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(GranuleError, match=r"a\.tif: it is damaged"):
        mosaic(path, tmp_path)


def test_a_file_that_is_replaced_after_opening_is_not_read_at_its_old_offsets(tmp_path):
    scene = open_geotiff(path := write_tif(tmp_path / "a.tif", noise((20, 20))))
    write_tif(path, noise((20, 20), 1), units=["a unit that moves the pixels"])
    np.testing.assert_array_equal(scene.read(scene.window)[0], noise((20, 20), 1))


PLACES = [
    ("EPSG:32633", (4e5, 7.7e6), 30, "EPSG:3413", 30),
    ("EPSG:32633", (499_500, 6e6), 30, "EPSG:4326", 0.0004),
    ("EPSG:32660", (833_000, 1e5), 30, "EPSG:4326", 0.0003),
    ("EPSG:4326", (179.5, 60), 0.02, "EPSG:3857", 20_000),
    ("EPSG:4326", (350, 10), 0.001, "EPSG:3857", 100),
    ("EPSG:4326", (10, 30), 1.2, "EPSG:3857", 100_000),
    ("EPSG:3413", (-9000, 9000), 300, "EPSG:4326", 0.05),
    ("EPSG:3413", (-500, 500), 30, "EPSG:3995", 4),
    ("EPSG:32633", (4e5, 6e6), 30, "EPSG:32634", 170),
]


@pytest.mark.parametrize("resampling", ["nearest", "bilinear", "average"])
@pytest.mark.parametrize(("crs", "origin", "cell", "target", "size"), PLACES)
def test_corners_give_the_mosaic_that_a_dense_lattice_does(
    tmp_path, monkeypatch, crs, origin, cell, target, size, resampling
):
    rows, cols = np.indices((50, 60), "float32")
    path = write_tif(tmp_path / "in.tif", rows + cols, crs, origin, cell)
    settings = {"grid": {"crs": target, "resolution": size}, "resampling": resampling}
    bounds, ours = (
        scene_bounds(open_geotiff(path), target),
        read(mosaic(path, tmp_path, **settings)),
    )
    monkeypatch.setattr(parallelogram, "MOST_PIXELS", 0)
    np.testing.assert_allclose(bounds, scene_bounds(open_geotiff(path), target), 1e-12, 1e-9)
    theirs = read(mosaic(path, tmp_path, **settings))
    assert (~np.isclose(ours, theirs, atol=0.05, equal_nan=True)).mean() < 0.005
    assert (np.isnan(ours) != np.isnan(theirs)).mean() < 0.001


def test_an_outline_by_rows_is_the_one_that_gdal_traces():
    random, traced = np.random.default_rng(0), 0
    cells = Grid("EPSG:3413", 100, 200, 30, 20, 4, 4)
    for _ in range(400):
        valid = random.random((4, 4)) < 0.8
        valid[: random.integers(3)] = False
        if ours := footprint._one_run_a_row(cells, valid):
            assert ours.is_valid
            assert ours.equals(footprint._polygonized(cells, valid))
            traced += 1
    assert 50 < traced < 350


def test_tiny_and_larger_granules_in_two_zones_lie_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "TINY", 1000)
    random, files = np.random.default_rng(0), []
    for number in range(24):
        crs, west = ("EPSG:32633", 696_000) if number % 2 else ("EPSG:32634", 302_000)
        origin = np.add((west, 6_000_000), random.uniform(0, 1500, 2))
        values = np.full((80, 80) if number % 5 == 2 else (25, 30), number, "int16")
        files.append(write_tif(tmp_path / f"{number:02}.tif", values, crs, origin, nodata=-1))
    output = mosaic(files, tmp_path, grid={"crs": "EPSG:3035", "resolution": 5})
    expected = last_on_top([exact_warp(file, output, "nearest") for file in files])
    assert (~np.isclose(read(output), expected, equal_nan=True)).mean() < 1e-3
