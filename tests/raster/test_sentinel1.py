import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from pyproj import Transformer
from scipy.interpolate import RegularGridInterpolator

import strandline
from strandline.commands.demo.safe import LAYOUTS, Acquisition, write_product
from strandline.raster.grid import Window
from strandline.raster.readers.sentinel1 import Sentinel1
from strandline.raster.readers.sentinel1.annotation import thermal_noise
from tests.support.range_doppler import locate, open_sea_pixels
from tests.support.rasters import mosaic, noise, read
from tests.support.scenes import EW, EW_HV, IW, IW_LEGACY, numbers
from tests.support.shared import RASTER, needs_shared

HH = {"type": "sentinel1", "polarization": "HH"}
TO_POLAR = Transformer.from_crs(4326, 3413, always_xy=True).transform


def valid(path, **options):
    values = read(path, **options)
    return values[~np.isnan(values)]


def test_every_layout_gives_the_same_pixels(tmp_path):
    scene = Acquisition(polarizations=("HH", "HV"))
    sigma0 = {"HH": 0.5, "HV": noise((scene.rows, scene.cols)) / 1000}
    products = [
        write_product(scene, tmp_path / each, sigma0=sigma0, layout=each) for each in LAYOUTS
    ]
    first, *others = (
        read(mosaic(each, tmp_path, read={"polarization": "hv"})) for each in products
    )
    assert np.nanmean(10 ** (first / 10)) == pytest.approx(0.0505, rel=0.01)
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_a_compressed_measurement_gives_the_same_pixels(tmp_path):
    dn = noise((256, 320), dtype="uint16")
    product = write_product(Acquisition(), tmp_path, dn=dn, layout="safe")
    expected = read(mosaic(product, tmp_path, read=HH))
    [tiff] = product.glob("measurement/*")
    shape = {"width": 320, "height": 256, "count": 1, "dtype": "uint16"}
    with rasterio.open(tiff, "w", driver="COG", compress="zstd", **shape) as raster:
        raster.write(dn, 1)
    with zipfile.ZipFile(tmp_path / "cog.zip", "w") as archive:
        for file in product.rglob("*.*"):
            archive.write(file, file.relative_to(tmp_path))
    for each in (product, tmp_path / "cog.zip"):
        np.testing.assert_array_equal(read(mosaic(each, tmp_path, read=HH)), expected)


@pytest.mark.parametrize(
    ("mode", "calibration"), [("EW", "sigma0"), ("IW", "beta0"), ("S3", "gamma0")]
)
def test_calibration(tmp_path, mode, calibration):
    scene = Acquisition(mode=mode)
    dn = np.rint(np.sqrt(8) * scene.gain(*np.ogrid[: scene.rows, : scene.cols], calibration))
    product, how = write_product(scene, tmp_path, dn=dn), HH | {"calibration": calibration}
    np.testing.assert_allclose(
        valid(mosaic(product, tmp_path, read=how)), 10 * np.log10(8), atol=0.02
    )
    np.testing.assert_allclose(
        valid(mosaic(product, tmp_path, read=how | {"scale": "power"})), 8, rtol=0.003
    )


@pytest.mark.parametrize("noise_format", ["range_azimuth", "legacy"])
def test_denoising(tmp_path, noise_format):
    scene = Acquisition(noise_format=noise_format)
    product = write_product(scene, tmp_path, dn=scene.dn(0.01, with_noise=True))
    assert valid(mosaic(product, tmp_path, read=HH)).mean() > -19.8
    np.testing.assert_allclose(
        valid(mosaic(product, tmp_path, read=HH | {"denoise": True})), -20, atol=0.1
    )


def test_signal_below_the_noise_is_not_a_hole(tmp_path):
    product, how = write_product(Acquisition(), tmp_path, dn=1), HH | {"denoise": True}
    count = len(valid(mosaic(product, tmp_path, read=HH)))
    np.testing.assert_allclose(valid(mosaic(product, tmp_path, read=how)), [-50] * count, atol=1e-4)


def test_zero_is_nodata_and_does_not_darken_the_edge(tmp_path):
    sigma0 = np.full((256, 320), np.nan)
    sigma0[50:150, 100:200] = 1
    values = valid(
        mosaic(
            write_product(Acquisition(), tmp_path, sigma0=sigma0),
            tmp_path,
            read=HH,
            grid={"resolution": 40},
        )
    )
    assert np.abs(values).max() < 0.01
    assert len(values) == pytest.approx(100 * 100 * 0.977**2, rel=0.01)  # The map's scale at 80° N.


def test_resampling_and_overviews_are_done_in_power(tmp_path):
    scene = Acquisition(rows=1000, cols=1000)
    sigma0 = np.where(np.indices((1000, 1000)).sum(axis=0) % 2, 1.0, 0.01)
    product = write_product(scene, tmp_path, sigma0=sigma0)
    mean_power = 10 * np.log10(0.505)  # The mean of the dB would be -10.
    coarse = mosaic(product, tmp_path, read=HH, grid={"resolution": 400})
    assert np.median(valid(coarse)) == pytest.approx(mean_power, abs=0.05)
    fine = mosaic(product, tmp_path, read=HH, grid={"resolution": 40}, resampling="nearest")
    assert np.median(valid(fine, overview_level=1)) == pytest.approx(mean_power, abs=0.1)


@pytest.mark.parametrize(("lon", "lat"), [(0, 80), (180, 75), (30, 89.98), (-179.99, -70)])
def test_a_bright_point_lands_where_it_is(tmp_path, lon, lat):
    scene, sigma0 = Acquisition(lon=lon, lat=lat), np.full((256, 320), 1e-4)
    sigma0[70, 203] = 100
    product = write_product(scene, tmp_path, sigma0=sigma0)
    output = mosaic(product, tmp_path, read=HH | {"scale": "power"}, grid={"resolution": 10})
    with rasterio.open(output) as raster:
        weights = np.nan_to_num(raster.read(1) - 0.01).clip(0)
        row, col = (np.average(axis, weights=weights) + 0.5 for axis in np.indices(raster.shape))
        truth = Transformer.from_crs(4326, raster.crs, always_xy=True).transform(
            *scene.lonlat(70, 203)
        )
        assert raster.transform @ (col, row) == pytest.approx(truth, abs=1)


@pytest.mark.parametrize("degrees", [0, 90], ids=["as acquired", "across the antimeridian"])
def test_position_over_open_sea_in_the_mosaic(tmp_path, degrees):
    """Bright points in a full scene, found again in the COG, against range-Doppler."""
    scene = EW.turned(degrees)
    lines, pixels = np.unique(np.array(open_sea_pixels(EW.xml(), 4000), int) // 16 * 16 + 8, axis=1)
    inside = (lines < scene.shape[0] - 4) & (pixels < scene.shape[1] - 4)
    lines, pixels = lines[inside], pixels[inside]
    dn = np.ones(scene.shape, np.uint16)
    for row, col in np.ndindex(3, 3):
        dn[lines + row - 1, pixels + col - 1] = 20_000
    grid = {"crs": "EPSG:3413", "resolution": 40}
    how = HH | {"scale": "power", "dem": 0}
    output = mosaic(scene.write(tmp_path, dn), tmp_path, read=how, grid=grid, precision=0.01)
    errors = []
    with rasterio.open(output) as raster:
        for x, y in zip(*TO_POLAR(*locate(scene.xml(), lines, pixels)), strict=True):
            top, left = np.subtract(raster.index(x, y), 7)
            near = np.nan_to_num(raster.read(1, window=((top, top + 15), (left, left + 15))))
            row, col = (np.average(axis, weights=near) + 0.5 for axis in np.indices(near.shape))
            errors.append(
                np.hypot(*np.subtract(raster.transform @ (left + col, top + row), (x, y)))
            )
    rms = np.sqrt(np.mean(np.square(errors)))
    print(f"{len(errors)} points: {rms:.1f} m RMS, {max(errors):.1f} m worst")
    assert rms <= 6
    assert max(errors) <= 20


def power_along_lines(product, lines, **settings):
    """Calibrated power on whole image lines, before any resampling."""
    scene = Sentinel1(type="sentinel1", **settings).open({product.name: product})
    scene.prepare(product.parent)
    windows = [Window(line, 0, line + 1, scene.width) for line in lines]
    return np.array([scene.values(scene.read(window), window)[0, 0] for window in windows])


def test_flat_field_of_a_full_scene_follows_the_formula(tmp_path):
    product = EW.write(tmp_path, 300)
    lines, pixels = np.array(open_sea_pixels(EW.xml(), 300), int).clip(5, 10_400)
    output = mosaic(
        product, tmp_path, read=HH | {"dem": 0}, grid={"crs": "EPSG:3413", "resolution": 40}
    )
    with rasterio.open(output) as raster:
        ours = np.ravel(list(raster.sample(np.c_[TO_POLAR(*locate(EW.xml(), lines, pixels))])))
    error = np.abs(ours - 20 * np.log10(300 / EW.gain(lines, pixels))).max()
    print(f"{error:.5f} dB worst")
    assert error < 0.02
    for calibration, table in (("beta0", "betaNought"), ("gamma0", "gamma")):
        power = power_along_lines(product, [0, 5001], polarization="HH", calibration=calibration)
        gain = EW.gain(*np.meshgrid([0, 5001], np.arange(EW.shape[1]), indexing="ij"), table)
        np.testing.assert_allclose(power, (300 / gain) ** 2, rtol=1e-5)


@pytest.mark.parametrize("scene", [EW_HV, IW], ids=["EW", "IW"])
def test_noise_tables_of_a_full_scene(tmp_path, scene):
    xml, lines, pixels = scene.xml("noise"), [700, 5001, 9000], np.arange(scene.shape[1])
    vectors = xml.findall("*/noiseRangeVector")
    table = [np.interp(pixels, numbers(v, "pixel"), numbers(v, v[-1].tag)) for v in vectors]
    noise_power = RegularGridInterpolator([[int(v.findtext("line")) for v in vectors]], table)(
        lines
    )
    for block in xml.iter("noiseAzimuthVector"):
        top, left, bottom, right = (int(edge.text) for edge in block[1:5])
        for row, line in enumerate(lines):
            if top <= line <= bottom:
                along = np.interp(line, numbers(block, "line"), numbers(block, "noiseAzimuthLut"))
                noise_power[row, left : right + 1] *= along
    gain = scene.gain(*np.meshgrid(lines, pixels, indexing="ij"))
    product = scene.write(tmp_path, 100)
    ours = power_along_lines(product, lines, polarization=scene.polarization, denoise=True)
    product.unlink()
    np.testing.assert_allclose(ours, (100**2 - noise_power) / gain**2, rtol=1e-4, atol=1e-7)
    # ESA gives the noise floor as -22 dB or better; far less would mean a misread table.
    assert -35 < 10 * np.log10(np.median(100**2 / gain**2 - ours)) < -20


@needs_shared
def test_real_noise_tables_of_before_2018(tmp_path):
    [file] = RASTER.glob("sentinel1/*_5393_COG/noise_legacy.xml")
    (table, places), *_ = thermal_noise(ElementTree.parse(file).getroot(), Window(0, 0, 9, 24_000))
    assert table[int(places[0]), [0, 780, 1560]] == pytest.approx([1606.331, 1402.866, 1199.401])


def test_a_scene_of_before_july_2015_is_calibrated_but_not_denoised(tmp_path):
    product = IW_LEGACY.write(tmp_path, 100, layout="deflated")
    with pytest.raises(strandline.StrandlineError, match="not in the image's units"):
        power_along_lines(product, [700], polarization="VV", denoise=True)
    power = power_along_lines(product, [700], polarization="VV")
    np.testing.assert_allclose(power[0, 9000], (100 / IW_LEGACY.gain(700, 9000)) ** 2, rtol=1e-5)


def truncate(product):
    product.write_bytes(product.read_bytes()[: product.stat().st_size // 2])


def flip_a_pixel(product):
    with zipfile.ZipFile(product) as archive:
        [member] = [m for m in archive.infolist() if m.filename.endswith(".tiff")]
    content = bytearray(product.read_bytes())
    content[member.header_offset + member.compress_size // 2] ^= 0x10
    product.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "layout", "spoil", "cause"),
    [
        ({}, "zip", truncate, "truncated or damaged"),
        ({}, "zip", flip_a_pixel, "checksum"),
        ({}, "deflated", flip_a_pixel, "truncated or damaged"),
        ({}, "safe", lambda p: truncate(*p.glob("measurement/*")), "measurement file is"),
        ({}, "safe", lambda p: truncate(*p.glob("annotation/*.xml")), "xml is damaged"),
        ({}, "aws", lambda p: next(p.glob("*/*/calibration*")).unlink(), "no calibration file"),
        ({"polarizations": ("VV", "VH")}, "zip", None, "no HH channel, only VH and VV"),
        ({"polarizations": ("VV",)}, "safe", None, "no HH channel, only VV"),
        ({"product_type": "SLC"}, "zip", None, "an SLC product"),
        ({"product_type": "SLC"}, "aws", None, "an SLC product"),
    ],
)
def test_a_bad_product_is_named_with_its_cause(tmp_path, change, layout, spoil, cause):
    scene = replace(Acquisition(), **change)
    product = write_product(scene, tmp_path / "in", dn=noise((256, 320)), layout=layout)
    if spoil:
        spoil(product)
    with pytest.raises(strandline.StrandlineError, match=f"{scene.name}.*{cause}"):
        mosaic(product, tmp_path, read=HH)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
