"""Swaths and curvilinear grids, against a known field and SciPy's search for neighbours."""

from datetime import UTC, datetime
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
from pyproj import Transformer
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import KDTree

from strandline import StrandlineError
from strandline.mosaics.assembly import Fetcher, assemble
from strandline.mosaics.builder import MosaicBuilder
from strandline.mosaics.recipe import Recipe
from strandline.raster.readers.netcdf import NetCdf
from strandline.sources.granule import Asset, Granule
from strandline.store.folder import Folder
from tests.raster.test_netcdf import centres, unpacked, write
from tests.support.rasters import mosaic, read
from tests.support.shared import RASTER, needs_shared
from tests.support.swaths import RADIUS, field, scan, vectors, write_swath

WAVE = 3000
POLAR = {"crs": "EPSG:3413", "resolution": 10_000}
OVER_THE_POLE = scan(24, 136, start=79, node=-100, nadir_km=10)


def smooth(path, lon, lat):
    return write_swath(path, lon, lat, v=field(lon, lat, WAVE).astype("float32"))


def lonlat_of(output):
    return np.nan_to_num(centres(output, 4326), posinf=np.nan)


def nearest(output, lon, lat):
    """For each output pixel, the kilometres to the nearest of the swath's, and which that is."""
    points = vectors(*lonlat_of(output))
    known = np.flatnonzero(np.isfinite(lon + lat))
    tree = KDTree(vectors(lon, lat).reshape(-1, 3)[known])
    distance, index = tree.query(np.nan_to_num(points), distance_upper_bound=200 / RADIUS)
    return distance * RADIUS, known[index.clip(max=len(known) - 1)]


def errors(output):
    return read(output)[0] - field(*lonlat_of(output), WAVE)


@pytest.mark.parametrize(
    "grid",
    [
        POLAR,
        {"crs": "EPSG:3413", "resolution": 2500, "bounds": [-1e6, -3e5, 5e5, 3e5]},
        {"crs": "EPSG:4326", "resolution": 0.125},
        {"crs": "EPSG:4326", "resolution": 0.1, "bounds": [150, 60, 210, 90]},
        {"crs": "ESRI:54009", "resolution": 10_000, "bounds": [-6e6, 7e6, 6e6, 9.1e6]},
    ],
    ids=["polar", "finer", "degrees", "antimeridian", "torn"],
)
def test_overlapping_scans_across_a_pole_leave_no_hole_and_no_smear(tmp_path, grid):
    lon, lat = OVER_THE_POLE
    file = smooth(tmp_path / "a.nc", lon, lat)
    output = mosaic(file, tmp_path, grid=grid, resampling="bilinear")
    error = errors(output)
    distance, index = nearest(output, lon, lat)
    rows, cols = np.divmod(index, lon.shape[1])
    inside = (distance < 30) & (rows > 9) & (rows < 230) & (cols > 0) & (cols < 135)
    assert inside.sum() > 20_000
    assert np.abs(error[inside]).max() < 0.003  # The nearest pixel is up to 0.08 off.
    assert np.isnan(error[distance > 32]).all()
    assert np.isfinite(error[distance < 4]).all()


def test_the_default_grid_is_in_degrees_and_holds_the_whole_swath(tmp_path):
    lon, lat = scan(10, 136, start=10, node=-177, nadir_km=10)
    with rasterio.open(mosaic(smooth(tmp_path / "a.nc", lon, lat), tmp_path)) as raster:
        assert (raster.crs, raster.res) == ("EPSG:4326", (0.1, 0.1))
        spare = np.subtract(
            raster.bounds, [(lon % 360).min(), lat.min(), (lon % 360).max(), lat.max()]
        ) * [-1, -1, 1, 1]
    assert ((spare > 0) & (spare < 0.5)).all()


def test_a_global_curvilinear_grid_is_not_cropped_by_default_bounds(tmp_path):
    file = smooth(tmp_path / "a.nc", *np.meshgrid(np.arange(1, 360, 4.0), np.arange(-90, 91, 4.0)))
    with rasterio.open(
        mosaic(file, tmp_path, grid={"crs": "ESRI:54008", "resolution": 2e5})
    ) as cog:
        assert cog.bounds == (-20.2e6, -10.2e6, 20.2e6, 10.2e6)
    assert np.isfinite(read(mosaic(file, tmp_path, grid={"resolution": 1}))).all()


@pytest.mark.parametrize(
    ("overlap", "turned", "expected"),
    [
        ("latest", False, 3),
        ("earliest", False, 1),
        ("min", True, 1),
        ("mean", False, 2),
        ("median", False, 2),
        ("count", True, 2),
    ],
)
def test_an_orbit_that_overlaps_itself_obeys_overlap(tmp_path, overlap, turned, expected):
    lon, lat = scan(900, 20, start=60, nadir_km=50, detectors=1, half_angle=35)
    values = np.where(np.indices(lon.shape)[0] < 450, 1, 3).astype("float32")
    lon, lat, values = (each.T if turned else each for each in (lon, lat, values))
    path = write_swath(tmp_path / "orbit.nc", lon, lat, v=values)
    grid = POLAR | {"resolution": 50_000, "bounds": [-1.2e6, -1.2e6, 1.2e6, 1.2e6]}
    found = read(mosaic(path, tmp_path, grid=grid, overlap=overlap))[0]
    assert np.nanmedian(found) == expected
    assert np.mean(found[np.isfinite(found)] == expected) > 0.9


def test_consecutive_granules_meet(tmp_path):
    lon, lat = scan(16, 136, start=60, nadir_km=10)
    files = [smooth(tmp_path / f"{n}.nc", lon[n : n + 80], lat[n : n + 80]) for n in (0, 80)]
    parts = read(mosaic(files, tmp_path, grid=POLAR))
    whole = read(mosaic(smooth(tmp_path / "whole.nc", lon, lat), tmp_path, grid=POLAR))
    assert np.array_equal(np.isnan(parts), np.isnan(whole))


def test_pixels_deleted_where_scans_overlap_leave_no_hole(tmp_path):
    lon, lat = OVER_THE_POLE
    values = np.ones(lon.shape, "float32")
    whole = read(mosaic(write_swath(tmp_path / "a.nc", lon, lat, v=values), tmp_path, grid=POLAR))
    for row in (9, 10):  # As VIIRS does, in the outer parts of the swath.
        values[row:-1:10, :10] = values[row:-1:10, -10:] = np.nan
    output = mosaic(write_swath(tmp_path / "b.nc", lon, lat, v=values), tmp_path, grid=POLAR)
    inside = ~np.isin(nearest(output, lon, lat)[1] % 136, (0, 135))
    assert np.array_equal(whole[0][inside], read(output)[0][inside], equal_nan=True)


@pytest.mark.parametrize("resolution", [4000, 60_000])
def test_nothing_crosses_the_gap_between_half_swaths(tmp_path, resolution):
    lon, lat = (np.delete(each, np.s_[20:40], 1) for each in scan(80, 60, 70, 0, 20, 1, 40))
    values = np.where(np.arange(40) < 20, 1, 100) + np.zeros(lon.shape, "float32")
    file = write_swath(tmp_path / "a.nc", lon, lat, v=values)
    output = mosaic(file, tmp_path, grid=POLAR | {"resolution": resolution})
    found, (distance, index) = read(output)[0], nearest(output, lon, lat)
    seen = np.isfinite(found)
    assert seen[distance < 8].all()
    assert distance[seen].max() < 22 + resolution / 1400
    assert found[seen] == pytest.approx(values.ravel()[index[seen]])


def test_fills_and_stray_values_among_the_positions_paint_nothing(tmp_path):
    lon, lat = scan(100, 40, 20, 0, 20, 1, 30)
    values = field(lon, lat, WAVE).astype("float32")
    lon[30:33] = lat[30:33] = -999
    lon[60] = lat[60] = lon[80, 20] = lat[80, 20] = 0
    output = mosaic(write_swath(tmp_path / "a.nc", lon, lat, v=values), tmp_path)
    assert np.nanmax(np.abs(errors(output))) < 0.05
    with rasterio.open(output) as raster:
        assert raster.bounds.bottom > 15


def test_a_coarser_grid_averages_every_pixel(tmp_path):
    lon, lat = np.meshgrid(np.arange(10.05, 18, 0.1), np.arange(0.05, 6, 0.1))
    values = np.random.default_rng(0).random(lon.shape, "float32")
    grid = {"crs": "EPSG:4326", "resolution": 1, "bounds": [10, 0, 18, 6]}
    found = read(mosaic(write_swath(tmp_path / "a.nc", lon, lat, v=values), tmp_path, grid=grid))
    assert found[0] == pytest.approx(values.reshape(6, 10, 8, 10).mean((1, 3))[::-1], abs=0.002)


@pytest.mark.parametrize("resolution", [5000, 50_000])
def test_classes_are_never_averaged(tmp_path, resolution):
    lon, lat = OVER_THE_POLE
    classes = np.where(field(lon, lat, 700) > 0, 1, 9).astype("uint8")
    flags = {"flag_values": np.array([1, 9], "uint8"), "flag_meanings": "water ice"}
    file = write_swath(tmp_path / "a.nc", lon, lat, v=(classes, flags))
    output = mosaic(file, tmp_path, grid=POLAR | {"resolution": resolution})
    found, truth = read(output)[0], field(*lonlat_of(output), 700)
    assert set(np.unique(found[np.isfinite(found)])) == {1, 9}
    clear = np.isfinite(found) & (np.abs(truth) > 0.7)
    assert np.array_equal(found[clear] == 1, truth[clear] > 0)


def test_layouts_of_positions_give_one_mosaic(tmp_path):
    lon, lat = (each.astype("float32") for each in scan(30, 20, 20, 0, 20, 1, 15))
    values = field(lon, lat, WAVE).astype("float32")
    expected = read(mosaic(write_swath(tmp_path / "a.nc", lon, lat, v=values), tmp_path))
    with h5py.File(tmp_path / "plain.h5", "w") as file:
        file["geo/Longitude"], file["geo/Latitude"], file["data/v"] = lon, lat, values
    east, north = {"units": "degrees_east"}, {"units": "degrees_north"}
    files = [
        tmp_path / "plain.h5",
        write(tmp_path / "turned.nc", lon=("j i", lon), lat=("j i", lat), v=("i j", values.T)),
        write(
            tmp_path / "indexed.nc",
            x=np.arange(20.0),
            y=np.arange(30.0),
            XLONG=("t y x", lon[None], east),
            XLAT=("t y x", lat[None], north),
            v=("t y x", values[None]),
        ),
        write(
            tmp_path / "listed.nc",
            lon=("j i", lon + 1),
            lat=("j i", lat + 1),
            lon_u=("j i", lon, east),
            lat_u=("j i", lat, north),
            v=("j i", values, {"coordinates": "lon_u lat_u"}),
        ),
    ]
    for file in files:
        np.testing.assert_array_equal(read(mosaic(file, tmp_path)), expected, file.name)


@pytest.mark.parametrize(
    ("lon", "cause"),
    [(np.full((4, 4), -999.0), "covers no ground"), (np.arange(4.0)[:, None], "one pixel wide")],
)
def test_a_swath_with_no_cells_is_refused(tmp_path, lon, cause):
    with pytest.raises(StrandlineError, match=cause):
        mosaic(write_swath(tmp_path / "a.nc", lon, lon, v=lon), tmp_path)


def test_a_pass_is_dated_by_its_start_and_an_analysis_by_its_middle(tmp_path):
    lon, lat = scan(4, 4, 0, detectors=1)

    def times(start=None, end=None, **variables):
        stated = {"time_coverage_start": start, "time_coverage_end": end} if start else None
        file = write_swath(tmp_path / "a.nc", lon, lat, attributes=stated, v=lon, **variables)
        return NetCdf(type="netcdf").times(file)

    late = datetime(2024, 3, 1, 23, 58, tzinfo=UTC)
    units = {"units": "minutes since 2024-03-02", "missing_value": -99.0}
    assert times(scan_time=(np.array([-99.0, -2, 0, 2]), units)) == [late]
    assert times("20240301T235800Z", "20240302T000300Z") == [late]
    assert times("2024-03-01T21:00:00Z", "2024-03-02T21:00:00Z")[0].day == 2
    assert times("1990-01-01", "2024-03-02") == times() == []


def test_a_day_is_made_of_the_passes_that_start_on_it(workspace):
    lon, lat = scan(30, 20, 20, 0, 20, 1, 15)
    # The names sort against the times, and the last pass runs past midnight.
    for name, minute in (("a", 1439), ("b", 600), ("c", 1500)):
        times = minute + np.arange(30.0), {"units": "minutes since 2024-01-01"}
        write_swath(workspace.folder / f"scenes/{name}.nc", lon, lat, v=0 * lon + minute, t=times)
    workspace.declare(read={"type": "netcdf"})
    workspace.run()
    cogs = sorted(workspace.folder.rglob("*_COG.tif"))
    assert {cog.parent.name: np.nanmean(read(cog)) for cog in cogs} == {"01": 1439, "02": 1500}
    assert workspace.steps() == []


@pytest.mark.parametrize("crs", [None, "EPSG:3413"])
def test_downloaded_swaths_need_no_bounds(tmp_path, crs):
    """Their extent is not known beforehand, so they are painted on an open-ended grid."""
    files = [smooth(tmp_path / f"{n}.nc", *scan(30, 20, 50, n, 20, 1, 15)) for n in (0, 30)]
    settings = {"read": {"type": "netcdf"}, "grid": {"crs": crs}}
    now = datetime.now(UTC)
    granules = [Granule(f.name, f.name, now, now, (Asset(f.name, str(f)),)) for f in files]
    builder = MosaicBuilder(Recipe.model_validate(settings), granules)
    assemble([builder], Fetcher(lambda asset, _: Path(asset.href), False), tmp_path, 2, print)
    engine, metadata = builder.outcome()
    Folder(tmp_path).write("open.tif", engine.cog(metadata))
    expected = read(mosaic(files, tmp_path, **settings))
    np.testing.assert_allclose(read(tmp_path / "open.tif"), expected, atol=1e-4)


@pytest.mark.parametrize("resolution", [5000, 60_000])
def test_masked_pixels_do_not_bleed(tmp_path, resolution):
    lon, lat = OVER_THE_POLE
    cloud = field(lon, lat, 1500) > 1
    values, flags = np.where(cloud, 1000, 1).astype("float32"), (cloud * 4 + 1).astype("int16")
    file = write_swath(tmp_path / "a.nc", lon, lat, v=values, flags=flags)
    reader = {"variable": "v", "mask": {"flags": {"bits": [2]}}}
    output = mosaic(file, tmp_path, read=reader, grid=POLAR | {"resolution": resolution})
    found, truth = read(output)[0], field(*lonlat_of(output), 1500)
    assert found[np.isfinite(found)] == pytest.approx(1)
    assert np.isnan(found[truth > 1.4]).all()
    assert np.isfinite(found[(truth < 0.8) & (nearest(output, lon, lat)[0] < 4)]).all()


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "variable", "crs", "day"),
    [
        ("ascat*", "wind_speed", "EPSG:3031", "2015-07-02"),
        ("SS_*", "sea_surface_temperature", "EPSG:3031", "2019-08-21"),
    ],
)
def test_real_swaths_agree_with_a_triangulation(tmp_path, pattern, variable, crs, day):
    [file] = RASTER.glob(f"netcdf/{pattern}")
    reader = {"type": "netcdf", "variable": variable}
    assert str(NetCdf(**reader).times(file)[0].date()) == day
    grid = {"crs": crs, "resolution": 12_500, "bounds": [-5.2e6, 0, 1e6, 5.2e6]}
    output = mosaic(file, tmp_path, read=reader, grid=grid, resampling="bilinear")
    with netCDF4.Dataset(file) as dataset:
        lon, lat, values = (
            dataset[name][...].astype(float).filled(np.nan).squeeze()
            for name in ("lon", "lat", variable)
        )
    found, (distance, index) = unpacked(output)[0], nearest(output, lon, lat)
    seen = np.isfinite(found)
    assert distance[seen].max() < 20
    inside = index % lon.shape[1] > 1  # At the edge of a conical scan, cells are slivers.
    assert seen[inside & (distance < 4) & np.isfinite(values.ravel()[index])].mean() > 0.999
    known = np.isfinite(lon + values) & (lat < -45) & (lat > -48)
    points = Transformer.from_crs(4326, crs, always_xy=True).transform(lon[known], lat[known])
    theirs = LinearNDInterpolator(np.transpose(points), values[known])(
        *(each[seen] for each in centres(output, crs))
    )
    differences = np.abs(found[seen] - theirs)[np.abs(lonlat_of(output)[1][seen] + 46.5) < 1]
    assert np.isfinite(differences).sum() > 500
    assert np.nanmedian(differences) < 0.02
