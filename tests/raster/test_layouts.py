"""Overlaps, nodata, masks, scales, and the COG that holds them."""

import shutil
import subprocess
from datetime import date

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.enums import ColorInterp
from rio_cogeo.cogeo import cog_validate

from strandline import StrandlineError
from strandline.raster.kernels.finish import to_decibels
from tests.support.rasters import flat, mosaic, noise, read, write_tif


def side_by_side(folder, *layers, **profile):
    """Each layer starts 10 px east of the one before, and a day later."""
    return [
        write_tif(folder / f"{date(2024, 1, n + 1)}.tif", layer, origin=(300 * n, 0), **profile)
        for n, layer in enumerate(layers)
    ]


@pytest.mark.parametrize(
    ("overlap", "expected"), [("latest", 3), ("earliest", 4), ("mean", 5), ("min", 3), ("max", 8)]
)
def test_overlap(tmp_path, overlap, expected):
    layers = [flat(value, (20, 30)) for value in (4, 8, 3)]
    layers[2][0] = layers[0][0] = np.nan
    files = side_by_side(tmp_path, *layers)
    result = read(mosaic(reversed(files), tmp_path, overlap=overlap))[0]
    assert (result[1:, 20:30] == expected).all()
    assert (result[0, 20:30] == 8).all()
    assert (result[1, 0], result[1, -1]) == (4, 3)


def test_undated_files_go_by_the_order_given(tmp_path):
    one, two = (write_tif(tmp_path / f"{name}.tif", flat(v)) for name, v in (("a", 1), ("b", 2)))
    assert (read(mosaic([one, two], tmp_path)) == 2).all()
    assert (read(mosaic([two, one], tmp_path)) == 1).all()


def test_provenance_numbers_each_pixels_granule(tmp_path):
    files = side_by_side(tmp_path, flat(10), flat(20), flat(30))
    values = read(mosaic(files, tmp_path, provenance=True))
    assert (read(tmp_path / "mosaic_provenance.tif") * 10 == values).all()


def test_scale_offset_units_and_nodata_are_carried(tmp_path):
    packing = {"scales": [0.01], "offsets": [273.15], "units": ["K"], "nodata": -999}
    layers = flat(500, dtype="int16"), flat(-999, dtype="int16")
    with rasterio.open(mosaic(side_by_side(tmp_path, *layers, **packing), tmp_path)) as raster:
        assert (raster.scales, raster.offsets, raster.units) == ((0.01,), (273.15,), ("K",))
        assert (raster.dtypes, raster.nodata) == (("int16",), -999)
        assert (raster.read(1)[0] == [500] * 20 + [-999] * 10).all()


def test_granules_packed_differently_are_each_unpacked_once(tmp_path):
    old = write_tif(tmp_path / "a.tif", flat(500, dtype="uint16"), origin=(0, 0), scales=[1e-4])
    new = write_tif(
        tmp_path / "b.tif",
        flat(1500, dtype="uint16"),
        origin=(600, 0),
        scales=[1e-4],
        offsets=[-0.1],
    )
    with rasterio.open(mosaic([old, new], tmp_path)) as raster:
        assert (raster.scales, raster.offsets, raster.shape) == ((1,), (0,), (20, 40))
        np.testing.assert_allclose(raster.read(), 0.05, rtol=1e-6)


def test_one_granules_nodata_is_anothers_value(tmp_path):
    one = write_tif(tmp_path / "a.tif", flat(0, dtype="uint8"), origin=(0, 0), nodata=255)
    two = write_tif(tmp_path / "b.tif", flat(255, dtype="uint8"), origin=(600, 0), nodata=0)
    assert (read(mosaic([one, two], tmp_path))[0, 0] == [0] * 20 + [255] * 20).all()


def test_declared_nodata_is_for_files_with_no_tag(tmp_path):
    files = side_by_side(tmp_path, flat(5, dtype="uint8"), flat(0, dtype="uint8"))
    assert np.nanmin(read(mosaic(files, tmp_path))) == 0
    assert np.nanmin(read(mosaic(files, tmp_path, read={"nodata": 0}))) == 5
    with pytest.raises(StrandlineError, match="uint8 values cannot be -1"):
        mosaic(files, tmp_path, read={"nodata": -1})


@pytest.mark.parametrize("kind", ["mask", "alpha"])
def test_masks_are_carried_when_every_value_is_data(tmp_path, kind):
    colours = np.random.default_rng(0).integers(0, 256, (3, 600, 700), "uint8")
    valid = np.ones((600, 700), bool)
    valid[100:300, 50:650] = False
    if kind == "mask":
        source = write_tif(tmp_path / "in.tif", colours, mask=valid, photometric="RGB")
    else:
        source = write_tif(
            tmp_path / "in.tif", [*colours, valid * np.uint8(255)], photometric="RGB", alpha="YES"
        )
    output = mosaic(source, tmp_path)
    np.testing.assert_array_equal(read(output), np.where(valid, colours, np.nan))
    assert (np.isnan(read(output, overview_level=0)[0]) == ~valid[::2, ::2]).all()
    with rasterio.open(output) as raster:
        assert raster.colorinterp == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    assert cog_validate(output, strict=True, quiet=True) == (True, [], [])


def test_a_mosaic_with_a_16_bit_palette_is_known_as_ours(tmp_path):
    path = write_tif(tmp_path / "in.tif", flat(300, (600, 20), "uint16"))
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {300: (1, 2, 3, 255)})
    mosaic(path, tmp_path)
    with rasterio.open(output := mosaic(path, tmp_path)) as raster:
        assert raster.colormap(1)[300] == (1, 2, 3, 255)
    assert cog_validate(output, quiet=True)[0]


def test_a_palette_is_carried(tmp_path):
    source = write_tif(tmp_path / "in.tif", flat(2, dtype="uint8"), nodata=0)
    with rasterio.open(source, "r+") as raster:
        raster.write_colormap(1, {2: (10, 200, 30, 255)})
    with rasterio.open(mosaic(source, tmp_path)) as raster:
        assert raster.colormap(1)[2] == (10, 200, 30, 255)


def test_bands_can_be_chosen_and_must_agree(tmp_path):
    three = write_tif(tmp_path / "three.tif", [flat(1), flat(2), flat(3)])
    assert read(mosaic(three, tmp_path, read={"bands": [3, 1]}))[:, 0, 0].tolist() == [3, 1]
    with pytest.raises(StrandlineError, match=r"three\.tif has 3 band\(s\), and one\.tif has 1"):
        mosaic([three, write_tif(tmp_path / "one.tif", flat(1))], tmp_path)


def test_granules_that_hold_different_things_are_not_merged(tmp_path):
    files = side_by_side(tmp_path, [flat(1), flat(2)], [flat(2), flat(1)])
    for file, names in zip(files, [("VV", "VH"), ("VH", "VV")], strict=True):
        with rasterio.open(file, "r+") as raster:
            raster.descriptions = names
    with pytest.raises(StrandlineError, match="has the bands VV, VH"):
        mosaic(files, tmp_path, on_bad_granule="skip")
    scene = "LC08_L2SP_098084_20210503_20210508_02_T1"
    bands = [write_tif(tmp_path / f"{scene}_{band}.TIF", flat(1)) for band in ("SR_B4", "QA_PIXEL")]
    with pytest.raises(StrandlineError, match="parts of one product"):
        mosaic(bands, tmp_path)


@pytest.mark.parametrize("types", [("uint8", "float32"), ("float32", "uint8")])
def test_classes_are_not_blended_because_one_file_stores_them_as_floats(tmp_path, types):
    classes = np.random.default_rng(0).choice([1, 9], (20, 20))
    files = side_by_side(tmp_path, *(classes.astype(each) for each in types))
    assert set(read(mosaic(files, tmp_path, grid={"resolution": 7}))[0, 5:-5, 5:-5].flat) == {1, 9}


def test_a_declared_nodata_counts_beside_the_tag(tmp_path):
    source = write_tif(tmp_path / "in.tif", np.float32([[1, -9999, np.nan]]), nodata=np.nan)
    assert np.nansum(read(mosaic(source, tmp_path, read={"nodata": -9999}))) == 1


def test_precision_is_in_what_the_values_mean(tmp_path):
    source = write_tif(tmp_path / "in.tif", flat(1234, dtype="int16"), scales=[0.01])
    assert (read(mosaic(source, tmp_path, precision=1)) == 1200).all()


def test_decibels_are_not_taken_twice(tmp_path):
    with pytest.raises(StrandlineError, match="in dB already"):
        mosaic(write_tif(tmp_path / "in.tif", flat(-18)), tmp_path, read={"scale": "db"})


def test_only_our_own_output_is_replaced_unasked(tmp_path):
    source, output = (
        write_tif(tmp_path / name, flat(v)) for name, v in (("a.tif", 1), ("mosaic.tif", 2))
    )
    with pytest.raises(StrandlineError, match="--replace-foreign"):
        mosaic(source, tmp_path)
    (statistics := tmp_path / "mosaic.tif.aux.xml").write_text("<PAMDataset/>")
    mosaic(source, tmp_path, replace_foreign=True)
    assert (read(output) == 1).all()
    assert not statistics.exists()


def test_overviews_average_the_valid_pixels(tmp_path):
    values = noise((1100, 1300))
    values[::3, ::5] = values[200:400] = np.nan
    source = write_tif(tmp_path / "in.tif", np.nan_to_num(values, nan=-9999), nodata=-9999)
    output = mosaic(source, tmp_path)
    for level in (0, 1):
        values = (
            np.ma.masked_invalid(values)
            .reshape(len(values) // 2, 2, -1, 2)
            .mean(axis=(1, 3))
            .filled(np.nan)
        )
        np.testing.assert_allclose(read(output, overview_level=level)[0], values, rtol=1e-5)


@pytest.mark.parametrize("compression", ["zstd", "deflate"])
def test_a_sparse_cog_is_valid_and_others_read_it(tmp_path, compression):
    values = noise((600, 600))
    source = write_tif(tmp_path / "in.tif", values, origin=(90_000, 150_000))
    grid = {"crs": "EPSG:32633", "resolution": 30, "bounds": [0, 0, 180_000, 180_000]}
    output = mosaic(source, tmp_path, grid=grid, compression=compression)
    assert cog_validate(output, strict=True, quiet=True) == (True, [], [])
    with tifffile.TiffFile(output) as tiff:
        assert tiff.pages.first.compression.name.lower().endswith(compression)
        assert np.count_nonzero(tiff.pages.first.databytecounts) == 9
        assert (tiff.pages.first.asarray()[1000:1600, 3000:3600] == values).all()
    if shutil.which("gdallocationinfo"):
        printed = subprocess.check_output(["gdallocationinfo", "-valonly", output, "3001", "1002"])
        assert float(printed) == pytest.approx(values[2, 1])


def test_a_large_cog_is_a_bigtiff(tmp_path, monkeypatch):
    monkeypatch.setattr("strandline.raster.cog.writer._CLASSIC_LIMIT", 0)
    values = noise((600, 700), dtype="uint16")
    output = mosaic(write_tif(tmp_path / "in.tif", values), tmp_path)
    assert output.read_bytes()[:4] == b"II+\0"
    assert (read(output) == values).all()
    assert cog_validate(output, strict=True, quiet=True) == (True, [], [])


def test_precision_rounds_and_shrinks_the_file(tmp_path):
    values = noise((512, 512))
    source = write_tif(tmp_path / "in.tif", values)
    lossless = mosaic(source, tmp_path).stat().st_size
    output = mosaic(source, tmp_path, precision=0.25)
    assert (read(output) == np.round(values * 4) / 4).all()
    assert output.stat().st_size < 0.6 * lossless


def test_decibels_are_as_exact_as_float32_allows():
    power = np.float32([*np.geomspace(1e-9, 1e9, 100_001), 0, -1, np.nan, np.inf])
    expected = 10 * np.log10(np.maximum(power, 1e-10), dtype="float64")
    to_decibels(power, 1e-10)
    np.testing.assert_allclose(power, expected, atol=1e-5, rtol=0)
