"""Values and positions, against GDAL's exact warp and against arithmetic."""

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer
from rasterio.control import GroundControlPoint

from strandline import StrandlineError
from strandline.raster import chebyshev, engine, warp
from strandline.raster.grid import Grid, Window
from strandline.raster.placement import Placement
from strandline.raster.readers.gdal import GdalScene
from tests.support.rasters import exact_warp, flat, mosaic, noise, read, share_differing, write_tif

POLAR = {"crs": "EPSG:3413", "resolution": 30}


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
)
def test_an_input_on_the_target_grid_is_copied_exactly(tmp_path, dtype):
    random = np.random.default_rng(1)
    if dtype.startswith("float"):
        values = (random.normal(size=(2, 530, 70)) * 10.0 ** random.integers(-30, 30, 70)).astype(
            dtype
        )
    else:
        limits = np.iinfo(dtype)
        values = random.integers(limits.min, limits.max, (2, 530, 70), dtype, endpoint=True)
    source = write_tif(tmp_path / "in.tif", values, origin=(500_001.5, 6_000_007.25))
    with rasterio.open(source) as before, rasterio.open(mosaic(source, tmp_path)) as after:
        assert (after.transform, after.crs, after.dtypes) == (
            before.transform,
            before.crs,
            before.dtypes,
        )
        assert after.read().tobytes() == values.tobytes()
        assert after.read_masks().all()


@pytest.mark.parametrize("resampling", ["nearest", "bilinear"])
def test_point_samples_agree_with_an_exact_warp(tmp_path, resampling):
    values = noise((700, 600))
    values[100:140, 200:260] = values[::37, ::41] = np.nan
    source = write_tif(tmp_path / "in.tif", values, nodata=np.nan)
    output = mosaic(source, tmp_path, grid=POLAR, resampling=resampling)
    # Noise is the hardest case: a shift of 0.005 px changes a value by up to 0.7.
    atol = 0.7 if resampling == "bilinear" else 0
    assert share_differing(read(output), exact_warp(source, output, resampling), atol) < 0.003


def test_the_extent_is_tight_snapped_and_loses_nothing(tmp_path):
    source = write_tif(tmp_path / "in.tif", flat(1, (300, 400)))
    output = mosaic(source, tmp_path, grid=POLAR)
    with rasterio.open(output) as raster:
        west, south, east, north = raster.bounds
    valid = ~np.isnan(read(output)[0])
    assert west % 30 == north % 30 == 0
    assert all(edge.any() for edge in (valid[:2], valid[-2:], valid[:, :2], valid[:, -2:]))
    wider = POLAR | {"bounds": [west - 900, south - 900, east + 900, north + 900]}
    around = read(mosaic(source, tmp_path, grid=wider))[0]
    assert np.nansum(around) == np.nansum(around[30:-30, 30:-30])


@pytest.mark.parametrize("resolution", [11, 30, 47, 200])
def test_abutting_tiles_leave_no_sliver_and_a_constant_stays_constant(tmp_path, resolution):
    tiles = [
        write_tif(
            tmp_path / f"{x}{y}.tif", flat(0.1, (90, 90)), origin=(5e5 + x * 2700, 6e6 - y * 2700)
        )
        for x in (0, 1)
        for y in (0, 1)
    ]
    grid = POLAR | {"resolution": resolution}
    joined = read(mosaic(tiles, tmp_path, grid=grid))
    whole = write_tif(tmp_path / "whole.tif", flat(0.1, (180, 180)), origin=(5e5, 6e6))
    assert share_differing(joined, read(mosaic(whole, tmp_path, grid=grid))) < 0.001
    assert set(np.unique(joined[~np.isnan(joined)])) == {np.float32(0.1)}


@pytest.mark.parametrize("factor", [2, 3, 10])
def test_a_coarser_grid_takes_the_mean_of_the_valid_pixels(tmp_path, factor):
    values = noise((600, 600))
    values[::7, ::5] = np.nan
    source = write_tif(tmp_path / "in.tif", values, origin=(0, 0), cell=10)
    result = read(mosaic(source, tmp_path, grid={"resolution": 10 * factor}))[0]
    blocks = values.reshape(600 // factor, factor, 600 // factor, factor)
    np.testing.assert_allclose(result, np.nanmean(blocks, axis=(1, 3)), rtol=1e-6)


def test_a_fractional_factor_weighs_by_area_as_gdal_does(tmp_path):
    source = write_tif(tmp_path / "in.tif", noise((310, 310)), origin=(0, 0), cell=10)
    output = mosaic(source, tmp_path, grid={"resolution": 27})
    inner = np.s_[:, :-1, :-1]
    np.testing.assert_allclose(
        read(output)[inner], exact_warp(source, output, "average")[inner], rtol=1e-5
    )


def test_a_turned_grid_averages_the_true_footprint(tmp_path):
    values = noise((60, 60))
    source = write_tif(tmp_path / "in.tif", values)
    output = mosaic(source, tmp_path, grid=POLAR | {"resolution": 150})
    project = Transformer.from_crs(3413, 32633, always_xy=True).transform
    rows, cols = np.mgrid[:60, :60]
    cells = shapely.box(cols, rows, cols + 1, rows + 1)
    with rasterio.open(output) as raster, rasterio.open(source) as original:
        for row, col in [(7, 8), (8, 6), (9, 9), (6, 10)]:
            corners = [
                raster.transform @ (col + x, row + y) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]
            ]
            quad = shapely.Polygon([~original.transform @ project(*corner) for corner in corners])
            expected = np.average(values, weights=shapely.area(shapely.intersection(cells, quad)))
            assert raster.read(1)[row, col] == pytest.approx(expected, abs=0.2)


def test_a_fine_pattern_does_not_alias(tmp_path):
    stripes = np.tile(np.float32([0, 100]), (400, 200))
    result = read(
        mosaic(write_tif(tmp_path / "in.tif", stripes), tmp_path, grid=POLAR | {"resolution": 240})
    )
    assert np.abs(result[0, 30:40, 30:40] - 50).max() < 1.5


@pytest.mark.parametrize("resolution", [13, 100])
def test_integers_get_no_invented_values(tmp_path, resolution):
    classes = np.random.default_rng(0).choice(np.uint8([10, 20, 90]), (600, 600))
    output = mosaic(
        write_tif(tmp_path / "in.tif", classes, nodata=0),
        tmp_path,
        grid=POLAR | {"resolution": resolution},
    )
    with rasterio.open(output) as raster:
        levels = [None, *range(len(raster.overviews(1)))]
    for level in levels:
        values = read(output, overview_level=level)
        assert set(np.unique(values[~np.isnan(values)])) == {10, 20, 90}


def test_classes_on_a_coarser_grid_take_the_mode(tmp_path):
    from scipy.stats import mode

    classes = np.random.default_rng(0).choice(np.int16([-3, 7, 900]), (250, 250), p=[0.5, 0.3, 0.2])
    source = write_tif(tmp_path / "in.tif", classes, origin=(0, 0), cell=10)
    result = read(mosaic(source, tmp_path, grid={"resolution": 50}))[0]
    blocks = classes.reshape(50, 5, 50, 5).swapaxes(1, 2).reshape(50, 50, 25)
    assert ((blocks == result[..., None]).sum(axis=2) == mode(blocks, axis=2).count).all()


def test_an_integer_mean_never_lands_on_nodata(tmp_path):
    source = write_tif(
        tmp_path / "in.tif", np.tile(np.int16([-1, 1]), (8, 4)), origin=(0, 0), cell=10, nodata=0
    )
    result = read(mosaic(source, tmp_path, grid={"resolution": 20}, resampling="average"))
    assert (np.abs(result) == 1).all()


def sphere_field(lon, lat):
    """Smooth over the poles and the antimeridian."""
    lon, lat = np.radians(lon), np.radians(lat)
    return 100 * np.cos(lat) * (np.cos(lon) + 2 * np.sin(lon)) + 30 * np.sin(lat)


def lonlat_of_pixels(raster):
    rows, cols = np.mgrid[: raster.height, : raster.width] + 0.5
    to_lonlat = Transformer.from_crs(raster.crs, 4326, always_xy=True).transform
    return to_lonlat(*(raster.transform @ (cols, rows)))


def write_field(path, shape, **place):
    with rasterio.open(write_tif(path, flat(0, shape), **place)) as raster:
        values = sphere_field(*lonlat_of_pixels(raster))
    return write_tif(path, values.astype("float32"), **place)


GLOBE = {"shape": (360, 720), "crs": "EPSG:4326", "cell": 0.5}
CAP = {"shape": (400, 400), "crs": "EPSG:3413", "cell": 5000, "origin": (-1e6, 1e6)}
DATELINE = {"shape": (300, 300), "crs": "EPSG:32660", "cell": 1000, "origin": (550_000, 6e6)}
ARCTIC = {"crs": "EPSG:3413", "bounds": [-2e6, -2e6, 2e6, 2e6]}
WORLD = {"crs": "EPSG:4326", "bounds": [-180, -90, 180, 90]}


@pytest.mark.parametrize(
    ("place", "grid"),
    [
        (GLOBE | {"origin": (-180, 90)}, ARCTIC | {"resolution": 6000}),
        (GLOBE | {"origin": (0, 90)}, ARCTIC | {"resolution": 6000}),
        (GLOBE | {"origin": (0, 90)}, ARCTIC | {"crs": "EPSG:3031", "resolution": 125_000}),
        (GLOBE | {"origin": (0, 90)}, WORLD | {"resolution": 0.3}),
        (GLOBE | {"origin": (0, 90)}, WORLD | {"resolution": 0.5}),
        (GLOBE | {"origin": (-180, 90)}, WORLD | {"resolution": 2, "bounds": [171, -10, -171, 10]}),
        (CAP, WORLD | {"resolution": 0.2}),
        (CAP, {"crs": "EPSG:4326", "resolution": 0.2}),
        (DATELINE, WORLD | {"resolution": 0.1}),
        (DATELINE, {"crs": "EPSG:4326", "resolution": 0.01}),
        (DATELINE, {"crs": "EPSG:3857", "resolution": 5000}),
        (DATELINE, {"crs": "EPSG:3413", "resolution": 1000}),
        (DATELINE, {"crs": "EPSG:32601", "resolution": 1000}),
    ],
)
def test_poles_and_the_antimeridian(tmp_path, place, grid):
    source = write_field(tmp_path / "in.tif", **place)
    output = mosaic(source, tmp_path, grid=grid)
    with rasterio.open(output) as raster, rasterio.open(source) as original:
        values, (lon, lat) = raster.read(1), lonlat_of_pixels(raster)
        x, y = Transformer.from_crs(4326, original.crs, always_xy=True).transform(lon, lat)
        slack = Placement.tolerance * original.res[0]
        west, south, east, north = np.add(original.bounds, [slack, slack, -slack, -slack])
    inside = original.crs.is_geographic | ((west < x) & (x < east) & (south < y) & (y < north))
    valid = ~np.isnan(values)
    assert valid[inside].all()
    assert inside.sum() <= valid.sum() < 1.2 * inside.sum()
    assert np.abs(values - sphere_field(lon, lat))[valid].max() < 1


def test_own_extent_in_degrees_is_narrow_across_the_antimeridian(tmp_path):
    source = write_field(tmp_path / "in.tif", **DATELINE)
    with rasterio.open(mosaic(source, tmp_path, grid={"crs": 4326, "resolution": 0.05})) as raster:
        assert 177 < raster.bounds.left < 180 < raster.bounds.right < 183


GEOSTATIONARY = "+proj=geos +h=35785831 +lon_0=-75 +datum=WGS84"
DISC = {"crs": GEOSTATIONARY, "cell": 55_000, "origin": (-5.5e6, 5.5e6)}


@pytest.mark.parametrize(
    ("shape", "place", "grid", "bounds"),
    [
        ((200, 200), DISC, {"crs": "EPSG:4326", "resolution": 0.5}, WORLD["bounds"]),
        (
            (120, 360),
            {"crs": "EPSG:4326", "cell": 1, "origin": (0, 60)},
            {"crs": "EPSG:3857", "resolution": 1e5},
            [-2e7, -2e7, 2e7, 2e7],
        ),
        (
            (90, 180),
            {"crs": "ESRI:54009", "cell": 2e5, "origin": (-1.8e7, 9e6)},
            {"crs": "EPSG:6933", "resolution": 1e5},
            [-1.73e7, -7.3e6, 1.73e7, 7.3e6],
        ),
    ],
)
def test_the_own_extent_holds_a_scene_that_leaves_the_map(tmp_path, shape, place, grid, bounds):
    source = write_tif(tmp_path / "in.tif", flat(1, shape), **place)
    own, wide = (
        np.nansum(read(mosaic(source, tmp_path, grid=each, resampling="nearest")))
        for each in (grid, grid | {"bounds": bounds})
    )
    assert own >= wide > 30_000


def test_the_default_resolution_is_not_measured_on_a_seam_or_a_pole(tmp_path):
    globe = write_field(tmp_path / "globe.tif", **GLOBE, origin=(0, 90))
    with rasterio.open(mosaic(globe, tmp_path, grid={"crs": "EPSG:6933"})) as raster:
        assert 35_000 < raster.res[0] < 60_000
    cap = write_field(tmp_path / "cap.tif", **CAP)
    with rasterio.open(mosaic(cap, tmp_path, grid={"crs": "EPSG:4326"})) as raster:
        assert raster.res[0] == pytest.approx(5 / 111, rel=0.05)


def test_a_mercator_scene_may_run_past_the_antimeridian(tmp_path):
    source = write_tif(
        tmp_path / "in.tif", flat(1, (50, 100)), "EPSG:3857", (20_000_000, 50_000), 1000
    )
    values = read(mosaic(source, tmp_path, grid={"crs": "EPSG:4326", "resolution": 0.01}))
    assert np.nansum(values) == pytest.approx(50 * 100 / 1.113**2, rel=0.03)


@pytest.mark.parametrize(
    ("grid", "advice"),
    [({"resolution": 0.01}, "units of the CRS"), ({"crs": 4326, "resolution": 30}, "in degrees")],
)
def test_a_slip_in_units_is_refused(tmp_path, grid, advice):
    with pytest.raises(StrandlineError, match=advice):
        mosaic(write_tif(tmp_path / "in.tif", flat(1, (100, 100))), tmp_path, grid=grid)


def test_control_points_over_the_pole(tmp_path):
    with rasterio.open(write_field(tmp_path / "regular.tif", **CAP)) as raster:
        values, (lon, lat) = raster.read(), lonlat_of_pixels(raster)
    at = [*range(0, 400, 33), 399]
    gcps = [GroundControlPoint(r + 0.5, c + 0.5, lon[r, c], lat[r, c]) for r in at for c in at]
    source = write_tif(tmp_path / "in.tif", values, crs="EPSG:4326", gcps=gcps)
    grid = {"crs": "EPSG:3413", "resolution": 5000, "bounds": [-1e6, -1e6, 1e6, 1e6]}
    np.testing.assert_allclose(read(mosaic(source, tmp_path, grid=grid)), values, atol=0.01)


@settings(max_examples=25)
@given(
    angle=st.floats(0, 360),
    flip=st.sampled_from([1, -1]),
    resolution=st.sampled_from([7, 30, 41]),
    shape=st.tuples(st.integers(1, 150), st.integers(1, 150)),
)
def test_any_affine_source_agrees_with_gdal(tmp_path_factory, angle, flip, resolution, shape):
    folder, Affine = tmp_path_factory.mktemp("affine"), rasterio.Affine
    transform = (
        Affine.translation(500_003.3, 6_000_001.7)
        @ Affine.rotation(angle)
        @ Affine.scale(60, 60 * flip)
    )
    source = write_tif(folder / "in.tif", noise(shape), transform=transform)
    output = mosaic(source, folder, grid={"resolution": resolution}, resampling="nearest")
    assert share_differing(read(output), exact_warp(source, output, "nearest")) < 1e-4


@pytest.mark.parametrize("resolution", [30, 400])
def test_threads_and_memory_limits_do_not_change_a_byte(tmp_path, monkeypatch, resolution):
    files = [
        write_tif(
            tmp_path / f"{n}.tif", noise((900, 1100), n), origin=(5e5 + 9000 * n, 6e6 - 4000 * n)
        )
        for n in range(3)
    ]
    monkeypatch.setattr(warp, "PATCH_VALUES", 100_000)
    grid = POLAR | {"resolution": resolution}
    expected = mosaic(files, tmp_path, grid=grid, threads=1).read_bytes()
    monkeypatch.setattr(engine, "BATCH_VALUES", 200_000)
    monkeypatch.setattr("strandline.raster.tile_cache.BUDGET", 1 << 20)
    for threads in (2, 7):
        assert mosaic(files, tmp_path, grid=grid, threads=threads).read_bytes() == expected


@pytest.mark.parametrize("cells", [(64, 64), (513, 513), (513, 101)])
def test_interpolated_meshes_are_as_projected_round_a_pole(tmp_path, monkeypatch, cells):
    place = {"crs": "EPSG:4326", "origin": (-180, 90), "cell": 0.25}
    scene = GdalScene(
        write_tif(tmp_path / "in.tif", flat(1, (60, 1440)), **place), "GTiff", None, None
    )
    polar = warp.Warp(scene, Grid("EPSG:3413", -700_000, 800_000, 1000, 1000, 1024, 1024))
    targets = [Window.of_tile(*tile) for tile in polar.grid.window.tiles()]
    meshes = polar._meshes(targets, cells)
    monkeypatch.setattr(chebyshev, "is_worthwhile", lambda *_: False)
    apart = meshes - polar._meshes(targets, cells)
    assert np.abs((apart + 720) % 1440 - 720).max() < 1e-4  # On the seam, 0 is also 1440.


@pytest.mark.parametrize("degrees", [0, 0.4, 30, 89.7, 135, 200, 290])
@pytest.mark.parametrize("blend", [False, True])
def test_no_sample_reads_outside_its_spans(degrees, blend):
    random, angle = np.random.default_rng(0), np.radians(degrees)
    down, across = np.mgrid[-50:50:5j, -60:60:5j]
    turned = (
        across * np.cos(angle) - down * np.sin(angle),
        across * np.sin(angle) + down * np.cos(angle),
    )
    mesh = 75 + np.array(turned) + random.uniform(-3, 3, (2, 5, 5))
    patch = warp.Patch(Window(0, 0, 90, 110), Window(0, 0, 150, 150), mesh)
    values, spans = random.random((1, 150, 150), np.float32), patch.spans(by_area=False)
    is_needed = (spans[:, :1] <= np.arange(150)) & (np.arange(150) < spans[:, 1:])
    outs = np.empty((2, 90, 110), np.float32)
    for source, out in zip((values, np.where(is_needed, values, 1e9)), outs, strict=True):
        patch.sampler(source, False)(0, blend, out[:0], (0, 0), out)
    np.testing.assert_array_equal(*outs)
    assert not is_needed.all()
