"""CF grids: real ones against netCDF4, pyproj and SciPy, and generated ones for the rest."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
from pyproj import CRS, Transformer
from scipy.interpolate import RegularGridInterpolator

from strandline import StrandlineError
from strandline.raster.readers.base import READERS, guess_reader
from strandline.raster.readers.netcdf import NetCdf
from tests.support.rasters import flat, mosaic, noise, read, write_tif
from tests.support.shared import RASTER, needs_shared

NSIDC = RASTER / "netcdf/seaice_conc_daily_nh_20211231_f17_v04r00.nc"
OISST = RASTER / "netcdf/oisst-avhrr-v02r01.20220913.nc"
HUGHES = "+proj=stere +a=6378273 +b=6356889.44891 +lat_0=90 +lat_ts=70 +lon_0=-45"
LAT, LON = np.array([52.5, 51.5, 50.5]), np.array([10.5, 11.5, 12.5, 13.5])
VALUES = np.arange(12, dtype="float32").reshape(3, 4)


def write(path, format="NETCDF4", **variables):
    """Each variable is (dimensions, values, attributes), or the values of an axis."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, given in variables.items():
            dimensions, values, *more = given if isinstance(given, tuple) else (name, given)
            dimensions, values, attributes = dimensions.split(), np.asarray(values), dict(*more)
            for dimension, size in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, size)
            fill = attributes.pop("_FillValue", None)
            variable = file.createVariable(name, values.dtype, dimensions, fill_value=fill)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[...] = values
    return path


def lonlat(path, values=VALUES, format="NETCDF4", **attributes):
    return write(path, format, lat=LAT, lon=LON, v=("lat lon", values, attributes))


def series(path, hours, since="2024-01-01", **attributes):
    """Each step holds its own hour."""
    time = "time", np.array(hours, float), {"units": f"hours since {since}"} | attributes
    values = np.array(hours, "float32")[:, None, None] + 0 * VALUES
    return write(path, time=time, lat=LAT, lon=LON, v=("time lat lon", values))


def unpacked(path):
    with rasterio.open(path) as raster:
        return read(path) * np.c_[list(raster.scales)][..., None] + raster.offsets[0]


def centres(path, crs):
    with rasterio.open(path) as raster:
        rows, cols = np.indices(raster.shape) + 0.5
        to_crs = Transformer.from_crs(raster.crs, crs, always_xy=True)
        return to_crs.transform(*(raster.transform @ (cols, rows)))


def at(path, lon, lat):
    with rasterio.open(path) as raster:
        x, y = Transformer.from_crs(4326, raster.crs, always_xy=True).transform(lon, lat)
        return unpacked(path)[0][raster.index(x, y)]


def refusal(file, tmp_path, **reader):
    with pytest.raises(StrandlineError) as caught:
        mosaic(file, tmp_path, read=reader)
    return str(caught.value)


@needs_shared
@pytest.mark.parametrize("resampling", ["nearest", "bilinear"])
@pytest.mark.parametrize("case", ["nsidc", "oisst"])
def test_real_grids_agree_with_scipy(tmp_path, case, resampling):
    path, name = (NSIDC, "cdr_seaice_conc") if case == "nsidc" else (OISST, "sst")
    grid = {"crs": "EPSG:3995", "resolution": 20_000, "bounds": [-4e6, -4e6, 4e6, 4e6]}
    output = mosaic(path, tmp_path, read={"variable": name}, grid=grid, resampling=resampling)
    with netCDF4.Dataset(path) as file:
        values = file[name][:].squeeze().astype(float).filled(np.nan)
        if case == "nsidc":
            axes = file["ygrid"][:].data, file["xgrid"][:].data
            x, y = centres(output, HUGHES)
        else:
            axes = file["lat"][:].data, np.arange(-0.125, 360.2, 0.25)
            values = np.pad(values, ((0, 0), (1, 1)), "wrap")
            x, y = centres(output, 4326)
            x %= 360
    method = resampling.removeprefix("bi")
    axes = [axis.astype(float) for axis in axes]
    expected = RegularGridInterpolator(axes, values, method, bounds_error=False)((y, x))
    ours, known = unpacked(output)[0], ~np.isnan(expected)
    assert known.mean() > 0.3
    wrong = ~(np.abs(ours - expected) < (0.011 if resampling == "bilinear" else 1e-5))
    assert wrong[known].mean() < 0.005
    assert np.nanmax(ours) <= np.nanmax(values) + 1e-5


@needs_shared
def test_nsidc_keeps_its_grid_and_loses_its_flags(tmp_path):
    output = mosaic(NSIDC, tmp_path, read={"variable": "cdr_seaice_conc"})
    with rasterio.open(output) as raster, netCDF4.Dataset(NSIDC) as file:
        assert raster.transform[:6] == (25_000, 0, -3_850_000, 0, -25_000, 5_850_000)
        assert (raster.dtypes, raster.nodata, raster.scales) == (("uint8",), 255, (0.01,))
        assert CRS(raster.crs).ellipsoid.semi_major_metre == 6_378_273
        expected = file["cdr_seaice_conc"][:].filled(np.nan)
    np.testing.assert_allclose(unpacked(output), expected, atol=1e-6)
    assert at(output, -150, 80) > 0.9  # The Beaufort Sea.
    assert at(output, 3, 68) == 0  # The Norwegian Sea.
    assert np.isnan(at(output, -40, 73))  # Greenland.


@needs_shared
def test_oisst_is_turned_north_up_and_to_start_at_180_west(tmp_path):
    output = mosaic(OISST, tmp_path, read={"variable": ["sst", "ice"]})
    with rasterio.open(output) as raster, netCDF4.Dataset(OISST) as file:
        assert tuple(raster.bounds) == (-180, -90, 180, 90)
        assert (raster.descriptions, raster.units) == (("sst", "ice"), ("Celsius", "%"))
        expected = [file[name][0, 0, ::-1].filled(np.nan) for name in ("sst", "ice")]
    np.testing.assert_allclose(unpacked(output), np.roll(expected, 720, axis=2), atol=1e-5)
    assert at(output, -90, 25) > 28  # The Gulf of Mexico.
    assert np.isnan(at(output, 90, 30))  # Tibet.


@needs_shared
def test_many_threads_may_read_at_once():
    def total(_):
        scene = NetCdf(type="netcdf", variable="cdr_seaice_conc").open_file(NSIDC)
        return np.nansum(scene.read(scene.window))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(total, range(32))) == {total(0)}


@pytest.fixture(params=["cf", "proj4"])
def osisaf(tmp_path, request):
    mapping = {
        "grid_mapping_name": "polar_stereographic",
        "straight_vertical_longitude_from_pole": np.float32(-45),
        "latitude_of_projection_origin": np.float32(90),
        "standard_parallel": np.float32(70),
    }
    ellipsoid = {"semi_major_axis": 6378273.0, "semi_minor_axis": 6356889.44891}
    mapping |= ellipsoid if request.param == "cf" else {"proj4_string": HUGHES}
    on = {"grid_mapping": "Polar_Stereographic_Grid", "coordinates": "lat lon"}
    ramp = np.broadcast_to(np.arange(76, dtype="int16") * 100, (1, 112, 76))
    kinds = np.random.default_rng(0).choice(np.int8([-1, 1, 4]), ramp.shape)
    packed = {"scale_factor": np.float32(0.01), "units": "%", "_FillValue": -999}
    return write(
        tmp_path / "ice_nh_polstere-100_multi_202401051200.nc",
        "NETCDF3_CLASSIC",
        Polar_Stereographic_Grid=("", np.int32(0), mapping),
        time=("time", [1452081600.0], {"units": "seconds since 1978-01-01 00:00:00"}),
        xc=("xc", np.arange(-3800.0, 3750, 100), {"units": "km"}),
        yc=("yc", np.arange(5800.0, -5350, -100), {"units": "km"}),
        lat=("yc xc", flat(0, (112, 76)), {"units": "degrees_north"}),
        lon=("yc xc", flat(0, (112, 76)), {"units": "degrees_east"}),
        ice_conc=("time yc xc", ramp, on | packed),
        ice_type=(
            "time yc xc",
            kinds,
            on | {"_FillValue": -1, "flag_values": np.int8([1, 2, 3, 4])},
        ),
    )


def test_axes_in_km_on_the_hughes_ellipsoid(tmp_path, osisaf):
    with rasterio.open(mosaic(osisaf, tmp_path, read={"variable": "ice_conc"})) as raster:
        assert tuple(raster.bounds) == (-3_850_000, -5_350_000, 3_750_000, 5_850_000)
        assert CRS(raster.crs).ellipsoid.semi_major_metre == 6_378_273
    grid = {"crs": "EPSG:3995", "resolution": 70_000, "bounds": [-2e6, -2e6, 2e6, 2e6]}
    settings = {"read": {"variable": "ice_conc"}, "grid": grid}
    assert (read(mosaic(osisaf, tmp_path, resampling="nearest", **settings)) % 100 == 0).all()
    output = mosaic(osisaf, tmp_path, **settings)
    expected = (centres(output, HUGHES)[0] + 3_800_000) / 100_000
    np.testing.assert_allclose(unpacked(output)[0], expected, atol=0.011)


@pytest.mark.parametrize("resolution", [30_000, 400_000])
def test_classes_stay_classes(tmp_path, osisaf, resolution):
    grid = {"crs": "EPSG:3995", "resolution": resolution}
    values = read(mosaic(osisaf, tmp_path, read={"variable": "ice_type"}, grid=grid))
    assert set(values[~np.isnan(values)]) == {1, 4}


def test_classes_stored_as_floats_stay_classes(tmp_path):
    file = lonlat(tmp_path / "a.nc", 10 + VALUES % 2 * 20, flag_values=np.float32([10, 20, 30]))
    assert set(read(mosaic(file, tmp_path, grid={"resolution": 0.25})).flat) == {10, 30}


def test_the_choice_of_variable_is_explained(tmp_path, osisaf):
    assert "one of: ice_conc, ice_type." in refusal(osisaf, tmp_path)
    assert "Did you mean 'ice_conc'?" in refusal(osisaf, tmp_path, variable="iceconc")
    assert NetCdf(type="netcdf").contents({"a": osisaf})[0] == (
        "ice_conc  76 x 112 int16, time: 1 (2024-01-06T12:00:00)  [%]"
    )


NAN = np.nan
BYTES = np.int8([1, -56, -1, 127])


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (
            np.int16([0, 5, -9, 7]),
            {"scale_factor": 0.5, "add_offset": 270.0, "_FillValue": -9},
            [270, 272.5, NAN, 273.5],
        ),
        (
            np.int8([1, -56, -1, -2]),
            {"_Unsigned": "true", "_FillValue": -1, "valid_max": np.int8(-6)},
            [1, 200, NAN, NAN],
        ),
        (np.int16([1, 2, 3, 4]), {"missing_value": np.int16([2, 4])}, [1, NAN, 3, NAN]),
        (
            np.int16([1, 20, 30, 400]),
            {"scale_factor": 0.1, "valid_range": [2.0, 3.0]},
            [NAN, 2, 3, NAN],
        ),
        (np.int16([1, 2, 3, -32767]), {}, [1, 2, 3, NAN]),
        (np.float32([1, 1e20, 3, 4]), {"missing_value": 1e20}, [1, NAN, 3, 4]),
        (
            np.int16([0, 50, 251, 254]),
            {"scale_factor": 0.01, "flag_values": [251, 254]},
            [0, 0.5, NAN, NAN],
        ),
        (np.int16([0, 50, 251, 254]), {"units": "%", "flag_values": [251, 254]}, [0, 50, NAN, NAN]),
        (np.float32([0, 0.5, 251, 254]), {"flag_values": [251, 254]}, [0, 0.5, NAN, NAN]),
        (np.int8([-128, 0, 1, 127]), {}, [-128, 0, 1, 127]),
        (BYTES, {"valid_range": np.int16([0, 250])}, [1, 200, NAN, 127]),
        (BYTES, {"valid_range": np.int8([0, -6])}, [1, 200, NAN, 127]),
        (BYTES, {"valid_min": np.int16(0), "valid_max": np.int16(255)}, [1, 200, 255, 127]),
        (BYTES, {"valid_max": np.int32(254), "scale_factor": 0.5}, [0.5, 100, NAN, 63.5]),
        (BYTES, {"valid_range": [0.0, 1.0], "scale_factor": 0.005}, [0.005, 1, NAN, 0.635]),
        (BYTES, {"signedness": "unsigned", "_FillValue": -1}, [1, 200, NAN, 127]),
        (BYTES, {"missing_value": np.int16(255)}, [1, 200, NAN, 127]),
        (BYTES, {"flag_values": np.int16([1, 127, 200, 255])}, [1, 200, 255, 127]),
        (BYTES, {"_Unsigned": "True", "missing_value": np.int16(-824)}, [1, 200, 255, 127]),
        (BYTES, {"valid_range": np.int16([-100, 200])}, [1, -56, -1, 127]),
        (BYTES, {"valid_range": np.int8([0, 127])}, [1, NAN, NAN, 127]),
        (np.int16([1, -2, -1, 3]), {"valid_range": np.int32([0, 65534])}, [1, 65534, NAN, 3]),
    ],
)
@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_packing(tmp_path, format, stored, attributes, expected):
    file = lonlat(tmp_path / "a.nc", np.tile(stored, (3, 1)), format, **attributes)
    np.testing.assert_allclose(unpacked(mosaic(file, tmp_path))[0, 1], expected)


def test_bands_with_different_fill_values_keep_their_own_gaps(tmp_path):
    values = VALUES.astype("uint8")
    a, b = (("lat lon", values, {"_FillValue": fill}) for fill in (0, 5))
    file = write(tmp_path / "a.nc", lat=LAT, lon=LON, a=a, b=b)
    result = read(mosaic(file, tmp_path, read={"variable": ["a", "b"]}))
    np.testing.assert_array_equal(result, [np.where(values == n, NAN, values) for n in (0, 5)])


@pytest.mark.parametrize(
    "variables",
    [
        {"lat": LAT[::-1], "lon": LON, "v": ("lat lon", VALUES[::-1])},
        {"lat": LAT, "lon": LON[::-1], "v": ("lat lon", VALUES[:, ::-1])},
        {"lat": LAT, "lon": LON, "v": ("lon lat", VALUES.T)},
        {"lat": LAT, "lon": LON + 360, "v": ("lat lon", VALUES.astype("int64"))},
    ],
)
def test_axes_in_any_order(tmp_path, variables):
    with rasterio.open(mosaic(write(tmp_path / "a.nc", **variables), tmp_path)) as raster:
        assert (tuple(raster.bounds), raster.crs) == ((10, 50, 14, 53), "EPSG:4326")
        assert (raster.read(1) == VALUES).all()


def test_float32_twelfths_of_a_degree_are_exact(tmp_path):
    lon, lat = np.float32(np.arange(4321) / 12), np.float32(np.arange(-960, -950) / 12)
    values = noise((10, 4321))
    file = write(tmp_path / "a.nc", lat=lat, lon=lon, v=("lat lon", values))
    with rasterio.open(mosaic(file, tmp_path)) as raster:
        assert raster.res == (1 / 12, 1 / 12)
        assert raster.bounds.left == pytest.approx(-180 - 1 / 24, abs=1e-9)
        assert (raster.read(1) == np.roll(values[::-1, :-1], 2160, axis=1)).all()


def test_longitudes_across_the_antimeridian(tmp_path):
    lon = [178.5, 179.5, -179.5, -178.5]
    output = mosaic(write(tmp_path / "a.nc", lat=LAT, lon=lon, v=("lat lon", VALUES)), tmp_path)
    with rasterio.open(output) as raster:
        assert tuple(raster.bounds) == (178, 50, 182, 53)
        assert (raster.read(1) == VALUES).all()


def test_irregular_axes_are_refused(tmp_path):
    file = write(tmp_path / "a.nc", lat=[50, 51, 52.5], lon=LON, v=("lat lon", VALUES))
    assert "'lat' is not evenly spaced (steps from 1 to 1.5)" in refusal(file, tmp_path)


def test_plain_hdf5_with_groups_and_no_crs(tmp_path):
    with h5py.File(file := tmp_path / "a.h5", "w") as hdf:
        hdf["grid/x"], hdf["grid/y"] = [15.0, 45, 75], [75.0, 45, 15]
        hdf["grid/data/hh"] = hdf["grid/data/hv"] = VALUES[:, :3].astype(">f4")
    assert "one of: grid/data/hh, grid/data/hv" in refusal(file, tmp_path)
    assert "Set 'crs'" in refusal(file, tmp_path, variable="hh")
    output = mosaic(file, tmp_path, read={"variable": "/grid/data/hh", "crs": "EPSG:3413"})
    with rasterio.open(output) as raster:
        assert (tuple(raster.bounds), raster.crs) == ((0, 0, 90, 90), "EPSG:3413")
        assert (raster.read(1) == VALUES[:, :3]).all()


@pytest.mark.parametrize("how", ["link", "storage", "virtual"])
def test_values_in_another_file_are_not_read(tmp_path, how):
    other = str(lonlat(tmp_path / "other.nc"))
    with h5py.File(file := tmp_path / "a.h5", "w") as hdf:
        hdf["lat"], hdf["lon"] = LAT, LON
        if how == "link":
            hdf["v"] = h5py.ExternalLink(other, "v")
        elif how == "storage":
            hdf.create_dataset("v", (3, 4), "u1", external=[(other, 0, 12)])
        else:
            layout = h5py.VirtualLayout((3, 4), "f4")
            layout[:] = h5py.VirtualSource(other, "v", (3, 4))
            hdf.create_virtual_dataset("v", layout)
    assert "'v' lies in another file" in refusal(file, tmp_path)


@pytest.mark.parametrize(
    ("format", "reason"), [("NETCDF3_CLASSIC", "cut short"), ("NETCDF4", "damaged")]
)
def test_a_file_cut_short_is_refused(tmp_path, format, reason):
    axis = np.arange(50.0)
    file = write(tmp_path / "a.nc", format, lat=axis, lon=axis, v=("lat lon", noise((50, 50))))
    file.write_bytes(file.read_bytes()[:-8])
    assert reason in refusal(file, tmp_path)


def test_select(tmp_path, workspace):
    values = "depth lat lon", [VALUES, VALUES + 100]
    file = write(
        tmp_path / "a.nc", depth=np.float32([0.494025, 1.541375]), lat=LAT, lon=LON, v=values
    )
    assert "select: {depth: 0.494025}" in refusal(file, tmp_path)
    assert "It has: 0.494025, 1.541375" in refusal(file, tmp_path, select={"depth": "1.0"})
    assert "Did you mean 'depth'?" in refusal(file, tmp_path, select={"dept": 0})
    assert (read(mosaic(file, tmp_path, read={"select": {"depth": 0.49}})) == VALUES).all()
    done = workspace.cli("mosaic", file, "-o", "b.tif", "--variable", "v", "--select", "depth=1.54")
    assert done.returncode == 0, done.stderr
    assert (read(tmp_path / "b.tif") == VALUES + 100).all()


def built(workspace):
    assert workspace.run().ok
    cogs = sorted(workspace.store.rglob("*_COG.tif"))
    return {int(cog.parent.name): read(cog).mean() for cog in cogs}


@pytest.mark.parametrize("name", ["sst", "sst_20240101", "sst_20240101-20240103", "sst_2024"])
def test_each_day_of_a_file_is_a_mosaic(workspace, name):
    series(workspace.folder / f"scenes/{name}.nc", [0, 12, 24, 48, 54, 66])
    workspace.declare(read={"type": "netcdf"}, overlap="mean")
    assert built(workspace) == {1: 6, 2: 24, 3: 56}
    assert workspace.steps() == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {1: 12, 2: 36}),
        ({"overlap": "earliest"}, {1: 0, 2: 24}),
        ({"days": {"from": "2024-01-02"}}, {2: 36}),
        ({"days": {"last": 1}}, {2: 36}),
        ({"read": {"type": "netcdf", "select": {"time": "00:00"}}}, {1: 0, 2: 24}),
    ],
)
def test_days_and_steps_are_chosen(workspace, settings, expected):
    series(workspace.folder / "scenes/sst_20240101.nc", [0, 12, 24, 36])
    workspace.declare(**{"read": {"type": "netcdf"}} | settings)
    assert built(workspace) == expected


def test_a_file_may_grow(workspace):
    workspace.declare(read={"type": "netcdf"})
    for hours, expected in (([0], {1: 0}), ([0, 6, 24], {1: 6, 2: 24})):
        series(workspace.folder / "scenes/sst_20240101.nc", hours)
        assert built(workspace) == expected


def test_a_step_stamped_with_its_end_belongs_to_the_day_it_covers(workspace):
    file = series(workspace.folder / "scenes/rain.nc", [24, 48], bounds="ends", calendar="noleap")
    with netCDF4.Dataset(file, "a") as dataset:
        dataset.createDimension("two", 2)
        dataset.createVariable("ends", "f8", ("time", "two"))[:] = [[0, 24], [24, 48]]
    workspace.declare(read={"type": "netcdf"})
    assert built(workspace) == {1: 24, 2: 48}


def test_future_steps_need_forecast(workspace):
    series(workspace.folder / "scenes/a.nc", [0, 72, 96], datetime.now(UTC).date())
    workspace.declare(read={"type": "netcdf"})
    [error] = workspace.plan().errors
    assert "forecast: true" in str(error)
    assert len(workspace.steps("build")) == 1
    workspace.declare({"forecast": True}, read={"type": "netcdf"})
    assert len(workspace.steps("build")) == 3


def test_planning_looks_into_few_daily_files_and_still_finds_a_longer_one(workspace, monkeypatch):
    for n in range(20):
        series(workspace.folder / f"scenes/{date(2024, 1, n + 1)}.nc", [24 * n])
    series(workspace.folder / "scenes/2024-01-21.nc", [480, 504])
    looked, times = [], NetCdf.times
    monkeypatch.setattr(NetCdf, "times", lambda *given: looked.append(1) or times(*given))
    workspace.declare(read={"type": "netcdf"})
    assert len(workspace.steps("build")) == 22
    assert len(looked) == 4
    assert built(workspace) == {n + 1: 24 * n for n in range(22)}


@pytest.mark.parametrize(
    ("units", "calendar", "values", "expected"),
    [
        ("days since 2020-01-01", "360", [15, 45], ["2020-01-16", "2020-02-16"]),
        ("days since 2020-01-01", "360_day", [0, 59], ["2020-01-01"]),
        ("days since 2020-01-01", "360_day", [59, 60], ["2020-03-01"]),
        ("days since 2021-01-01", "360_day", [29, 59], ["2021-01-30", "2021-02-28"]),
        ("days since 2021-01-01", "all_leap", [58, 59, 60], ["2021-02-28", "2021-03-01"]),
        ("days since 2020-01-01", "365_days", [59], ["2020-03-01"]),
        ("days since 2021-01-01", "366", [60], ["2021-03-01"]),
        ("Days Since 2020-1-1 0:0:0.0 UTC", "Gregorian", [1.5], ["2020-01-02T12"]),
        ("hours since 1-1-1 00:00:0.0", "", [17_067_072], ["1948-01-01"]),
        ("seconds since 1992-10-8 15:15:42 -6:00", "", [0], ["1992-10-08T21:15:42"]),
        ("min after 2020-01-01T00:00+0530", "", [30], ["2019-12-31T19"]),
        ("hrs since 2020-01-01T06Z", "", [1], ["2020-01-01T07"]),
        ("3 hours since 20200101", "", [9], ["2020-01-02T03"]),
        ("weeks since 2020", "", [2], ["2020-01-15"]),
        ("nanoseconds since 1970-01-01", "", [1.5778368e18], ["2020-01-01"]),
        ("months since 1960-01-01", "360", [720.5], ["2020-01-16"]),
        ("months since 2019-12", "standard", [2, 3], ["2020-02-01", "2020-03-01"]),
        ("months since 2020-01-31", "", [1], ["2020-02-29"]),
        ("years since 2000-07-01", "", [20], ["2020-07-01"]),
        ("day as %Y%m%d.%f", "proleptic_gregorian", [20200131.75], ["2020-01-31T18"]),
    ],
)
def test_time_units_and_calendars(tmp_path, units, calendar, values, expected):
    file = series(tmp_path / "a.nc", values, units=units, calendar=calendar)
    expected = [datetime.fromisoformat(each).replace(tzinfo=UTC) for each in expected]
    assert NetCdf(type="netcdf").times(file) == expected


@pytest.mark.parametrize("name", ["rain", "rain_20200101"])
@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"calendar": "martian"}, "the calendar 'martian'"),
        ({"units": "sols since 2020-01-01"}, "the units 'sols since 2020-01-01'"),
        ({"units": "days since 2020-01-01 00:00 EST"}, "the units 'days since"),
        ({"units": ""}, "has no units"),
        ({"_FillValue": 59}, "a step has no time"),
    ],
)
def test_a_time_axis_that_cannot_be_read_is_named(workspace, name, attributes, cause):
    series(workspace.folder / f"scenes/{name}.nc", [0, 59], **attributes)
    workspace.declare(read={"type": "netcdf"})
    report = workspace.run()
    assert not report.ok
    said = [outcome.message for result in report.results for outcome in result.outcomes]
    assert cause in " ".join([*said, *map(str, report.plan.errors)])


def test_days_that_only_a_model_has_are_left_out_with_one_note(workspace):
    series(workspace.folder / "scenes/rain.nc", [0, 24, 48, 72, 96], "2023-02-27", calendar="360")
    workspace.declare(read={"type": "netcdf"})
    outcomes = [outcome for result in workspace.run().results for outcome in result.outcomes]
    assert sum("no real day" in note for outcome in outcomes for note in outcome.notes) == 1
    assert built(workspace) == {27: 0, 28: 24, 1: 96}


def test_a_file_with_no_real_day_is_refused(tmp_path):
    file = series(tmp_path / "rain.nc", [0], "2023-02-30", calendar="360_day")
    with pytest.raises(StrandlineError, match="no real day of its 360_day calendar"):
        NetCdf(type="netcdf").times(file)


def test_one_step_needs_no_readable_time_if_the_name_has_a_date(workspace):
    series(workspace.folder / "scenes/rain_20200105.nc", [7], calendar="none")
    workspace.declare(read={"type": "netcdf"})
    assert built(workspace) == {5: 7}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.NC", "netcdf"),
        ("dir/a.h5", "netcdf"),
        ("a.grib2", "grib"),
        ("gfs.t06z.pgrb2.0p25.f010", "grib"),
        ("a.SAFE/", "sentinel1"),
        ("a.zip", "sentinel1"),
        ("S1A_EW_GRDM_1SDH_hh.tif", "geotiff"),
    ],
)
def test_the_reader_is_guessed_from_the_name(name, kind):
    assert guess_reader(name) == kind


def test_other_readers_list_their_bands(tmp_path):
    file = write_tif(tmp_path / "a.tif", flat(1), units=["m"])
    reader = READERS.load("geotiff")(type="geotiff")
    assert reader.contents({"a": file}) == ["band 1  20 x 20 float32  [m]"]
