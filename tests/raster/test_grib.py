"""GRIB2 messages, encoded here from the WMO's templates so that GDAL is not its own judge."""

import struct

import imagecodecs
import numpy as np
import pytest
import rasterio
from pyproj import Transformer

from strandline import StrandlineError
from strandline.raster.readers.grib import Grib
from tests.support.rasters import mosaic, read
from tests.support.shared import RASTER, needs_shared

GFS = RASTER / "grib/gfs.t06z.pgrb2.10p0.f010.grib2"
LAT, LON = np.arange(90, -91, -2.0)[:, None], np.arange(-180, 180, 2.0)
HEIGHT, PRESSURE, SEA_LEVEL, SURFACE = 103, 100, 101, 1


def field(lon, lat):
    return 280 + 30 * np.cos(np.radians(lat)) * np.sin(np.radians(lon - 20))


def message(values, code=(0, 0), level=(HEIGHT, 2), step=0, west=180, ccsds=False):
    """A global grid from ECMWF, in hundredths, with a bitmap if there are NaNs."""

    def section(number, layout, *fields, tail=b""):
        body = struct.pack(f">{layout}", *fields) + tail
        return struct.pack(">IB", len(body) + 5, number) + body

    (rows, cols), present = values.shape, ~np.isnan(values)
    whole = np.rint(values[present] * 100)
    data, cell = (whole - whole.min()).astype(">u2").tobytes(), 360_000_000 // cols
    if ccsds:
        flags = imagecodecs.AEC.FLAG.DATA_PREPROCESS
        swapped = np.frombuffer(data, ">u2").astype("<u2").tobytes()
        data = imagecodecs.aec_encode(swapped, bitspersample=16, flags=flags, blocksize=32, rsi=128)
    first = west * 10**6
    corners = 90 * 10**6, first, 48, 90 * 10**6 | 1 << 31, (first - cell) % 360_000_000
    packing = len(whole), 42 * ccsds, whole.min(), 0, 2, 16, 0
    bitmap = b"" if present.all() else np.packbits(present).tobytes()
    body = b"".join(
        [
            section(1, "HHBBBHBBBBBBB", 98, 0, 4, 0, 1, 2024, 1, 5, 0, 0, 0, 0, 1),
            section(3, "xI4xB15xII8xIIBIIIIx", values.size, 6, cols, rows, *corners, cell, cell),
            section(4, "4xBBB5xBIBxIB5x", *code, 2, 1, step, *level, 255),
            section(5, "IHfHHBB", *packing, tail=struct.pack(">BBH", 14, 32, 128) * ccsds),
            section(6, "B", 0 if bitmap else 255, tail=bitmap),
            section(7, "", tail=data),
        ]
    )
    return struct.pack(">4s3xBQ", b"GRIB", 2, len(body) + 20) + body + b"7777"


def write(folder, *messages):
    (path := folder / "20240105000000-0h-oper-fc.grib2").write_bytes(b"".join(messages))
    return path


def refusal(file, folder, **reader):
    with pytest.raises(StrandlineError) as caught:
        mosaic(file, folder, read=reader)
    return str(caught.value)


@pytest.mark.parametrize("ccsds", [False, True])
@pytest.mark.parametrize("west", [0, 180])
def test_kelvin_bitmaps_and_both_longitude_conventions(tmp_path, west, ccsds):
    values = field(LON, LAT)
    values[10:20, 30:50] = np.nan
    file = write(tmp_path, message(np.roll(values, (180 - west) // 2, 1), west=west, ccsds=ccsds))
    with rasterio.open(output := mosaic(file, tmp_path)) as raster:
        assert (tuple(raster.bounds), raster.units) == ((-181, -91, 179, 91), ("K",))
    np.testing.assert_allclose(read(output)[0], values, atol=0.0051)


def test_a_polar_grid_has_no_seam_and_no_hole(tmp_path):
    grid = {"crs": "EPSG:3413", "resolution": 50_000, "bounds": [-3e6, -3e6, 3e6, 3e6]}
    output = mosaic(write(tmp_path, message(field(LON, LAT))), tmp_path, grid=grid)
    x = np.arange(-2_975_000, 3e6, 50_000)
    lonlat = Transformer.from_crs(3413, 4326, always_xy=True).transform(*np.meshgrid(x, -x))
    np.testing.assert_allclose(read(output)[0], field(*lonlat), atol=0.02)


def test_a_true_9999_is_not_a_gap(tmp_path):
    values = 9990 + np.arange(LAT.size * LON.size).reshape(LAT.size, -1) % 20.0
    values[5] = np.nan
    file = write(tmp_path, message(field(LON, LAT)), message(values, (3, 5), (PRESSURE, 25_000)))
    np.testing.assert_array_equal(read(mosaic(file, tmp_path, read={"variable": "gh"}))[0], values)


@pytest.fixture
def forecast(tmp_path):
    """Each message holds its own number."""
    kinds = [
        ((0, 0), (HEIGHT, 2), 0),
        ((0, 0), (PRESSURE, 85_000), 0),
        ((0, 0), (PRESSURE, 85_000), 6),
        ((2, 2), (HEIGHT, 10), 0),
        ((3, 0), (SEA_LEVEL, 0), 0),
        ((3, 0), (SURFACE, 0), 0),
        ((1, 193), (SURFACE, 0), 0),
        ((1, 19), (SURFACE, 0), 0),
    ]
    return write(tmp_path, *(message(n + 0 * LAT * LON, *kind) for n, kind in enumerate(kinds, 1)))


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ({"variable": ["2t", "10u", "msl", "sp", "tp"]}, [1, 4, 5, 6, 7]),
        ({"variable": "TMP", "level": "2-HTGL"}, [1]),
        ({"variable": "t", "level": 850, "step": 6}, [3]),
        ({"variable": "pres", "level": "sfc"}, [6]),
        ({"variable": "0.1.193"}, [7]),
        ({"message": 2}, [2]),
    ],
)
def test_messages_are_chosen(tmp_path, forecast, reader, expected):
    assert read(mosaic(forecast, tmp_path, read=reader)).mean(axis=(1, 2)).tolist() == expected


def test_a_wrong_or_ambiguous_choice_lists_the_candidates(tmp_path, forecast):
    said = refusal(forecast, tmp_path, variable="TMP", level=850)
    assert "Set 'step'" in said
    assert "message 3: TMP (t), level 85000-ISBL, step 6, valid 2024-01-05T06:00" in said
    assert "message 1" not in said
    assert "Set 'variable'" in refusal(forecast, tmp_path)
    assert "level 10-HTGL" in refusal(forecast, tmp_path, variable="UGRD", level=500)
    assert "Did you mean 'UGRD'?" in refusal(forecast, tmp_path, variable="ugrid")
    lines = Grib(type="grib").contents({"a": forecast})
    assert len(lines) == 8
    assert lines[0].endswith("180 x 91  [K]  Temperature")


def test_code_tables_are_classes(tmp_path, forecast):
    with rasterio.open(mosaic(forecast, tmp_path, read={"variable": "ptype"})) as raster:
        assert raster.dtypes == ("int16",)
    assert "holds classes" in refusal(forecast, tmp_path, variable=["2t", "ptype"])


def test_a_download_with_no_suffix_is_read_without_its_index(tmp_path, forecast):
    (tmp_path / "file-0.idx").write_text("1:0:d=2024010500:VIS:surface:anl:\n")
    scene = Grib(type="grib", variable="10u").open({"a": forecast.rename(tmp_path / "file-0")})
    assert (scene.read(scene.window) == 4).all()


def test_bad_files_are_refused(tmp_path):
    whole, other = message(field(LON, LAT)), message(field(LON, LAT), (2, 2), west=0)
    assert "cut short" in refusal(write(tmp_path, whole, other[:-99]), tmp_path, variable="2t")
    assert "different grids" in refusal(write(tmp_path, whole, other), tmp_path, variable="UGRD")
    assert "damaged" in refusal(write(tmp_path, b"<html>Not found</html>"), tmp_path)


def test_a_daily_product(workspace):
    (workspace.folder / "scenes").mkdir()
    write(workspace.folder / "scenes", message(field(LON, LAT)))
    workspace.declare(read={"type": "grib", "variable": "2t"})
    assert workspace.run().ok
    np.testing.assert_allclose(read(workspace.path("2024-01-05"))[0], field(LON, LAT), atol=0.0051)


@needs_shared
def test_the_real_gfs_file(tmp_path):
    output = mosaic(GFS, tmp_path, read={"variable": ["UGRD", "VIS"]})
    with rasterio.open(output) as raster, rasterio.open(GFS) as source:
        assert (raster.transform, raster.units) == (source.transform, ("m/s", "m"))
        np.testing.assert_allclose(raster.read(), source.read([5, 4]), rtol=1e-6)
        wind = raster.read(1).mean(axis=1)
    assert wind[14] > 3 > -1 > wind[10]  # Westerlies at 55 S, trade winds at 15 S.
    assert "Set 'level'" in refusal(GFS, tmp_path, variable="REFD")
