"""Terrain correction and flattening, on small scenes. `benchmarks.terrain` has the full sizes."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from pyproj import CRS, Geod
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

import strandline
from strandline.commands.demo.safe import Acquisition, write_product
from strandline.mosaics.recipe import Recipe
from strandline.raster.readers.sentinel1 import Sentinel1
from strandline.raster.readers.sentinel1.orbit import RangeDoppler
from strandline.raster.terrain.geoid import geoid_height
from tests.support import terrain
from tests.support.range_doppler import locate
from tests.support.rasters import mosaic, noise, read, write_tif
from tests.support.scenes import EW, IW, IW_LEGACY
from tests.support.terrain import BOX, GRID, SCENE, UTM, VV, mountains, rms, transform

UTM_3D = CRS(UTM).to_3d().to_wkt()


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    return terrain.scene_of_targets(tmp_path_factory.mktemp("targets"))


@pytest.fixture(scope="module")
def dem(tmp_path_factory):
    return terrain.write_dem(tmp_path_factory.mktemp("dem") / "dem.tif", mountains, UTM, BOX)


@pytest.fixture(scope="module")
def flat_field(tmp_path_factory, targets):
    """A scene of the mountains, whose gamma0 is 0 dB everywhere."""
    lines, pixels = np.arange(SCENE.rows), np.arange(SCENE.cols)
    beta0 = terrain.flat_field(terrain.annotation_of(targets[0]), lines, pixels, mountains, UTM)
    dn = np.rint(np.sqrt(beta0) * SCENE.gain(lines[:, None], pixels, "beta0"))
    return write_product(SCENE, tmp_path_factory.mktemp("field"), dn=dn)


def projected_dem(path, heights=mountains, cell=20, crs=UTM_3D, part=np.s_[:, :], **profile):
    """Write a terrain on a UTM grid that holds the scene, or on a part of that grid."""
    x, y = np.meshgrid(np.arange(488_000, 512_000, cell), np.arange(5_162_000, 5_138_000, -cell))
    x, y = x[part], y[part]
    values = heights(x + cell / 2, y - cell / 2).astype("float32")
    return write_tif(path, values, crs, (x[0, 0], y[0, 0]), cell, **profile)


def above_sea(x, y):
    return mountains(x, y) - geoid_height(*transform(UTM, 4326)(x, y))


def assert_alike(one, other, decibels):
    """Rounding may put a few pixels on either side of the scene's edge."""
    assert np.nanmax(abs(one - other)) < decibels
    assert (np.isnan(one) != np.isnan(other)).sum() < 10


def errors(targets, folder, dem, **grid):
    product, truth = targets
    how = VV | {"scale": "power", "dem": dem}
    return terrain.target_errors(mosaic(product, folder, read=how, grid=GRID | grid), *truth)


@pytest.mark.parametrize("resolution", [10, 20])
def test_targets_on_mountains_land_where_they_are(targets, dem, tmp_path, resolution):
    found = errors(targets, tmp_path, dem, resolution=resolution)
    assert len(found) > 100
    assert rms(found) < 2
    assert found.max() < 5


@pytest.mark.parametrize(
    "written",
    [
        {},
        {"heights": above_sea, "crs": UTM},
        {"heights": above_sea, "crs": f"{UTM}+3855"},
        {"heights": lambda x, y: above_sea(x, y) / 0.3048006, "crs": f"{UTM}+6360"},
        {"heights": lambda x, y: (mountains(x, y) - 100) * 4, "scales": [0.25], "offsets": [100]},
    ],
    ids=["ellipsoid", "unsaid", "geoid", "feet", "packed"],
)
def test_a_dem_says_what_its_heights_are(targets, tmp_path, written):
    assert (
        errors(targets, tmp_path, projected_dem(tmp_path / "dem.tif", cell=60, **written)).max() < 5
    )


def test_the_geoid_has_the_published_heights():
    """EGM2008's published height at Timbuktu, and NGA's points for the older EGM96."""
    timbuktu = np.array([-3 - 34 / 3600]), np.array([16 + 46 / 60 + 33 / 3600])
    assert geoid_height(*timbuktu) == pytest.approx(28.788, abs=0.005)
    lon, lat = (
        np.array([269.779155, 305.021114, 102.448729, 359.9995]),
        np.array([38.628155, -14.621217, 46.874319, 38.625473]),
    )
    assert geoid_height(lon, lat) == pytest.approx([-31.628, -2.969, -43.575, 50.066], abs=1)


@pytest.mark.parametrize("scene", [EW.turned(90), IW, IW_LEGACY], ids=["EW", "IW", "2015"])
def test_a_full_scenes_annotation_is_solved_as_the_tests_solve_it(scene):
    reader = Sentinel1(type="sentinel1", polarization="HH", dem=0)
    radar, random = RangeDoppler(scene.xml(), reader), np.random.default_rng(0)
    line, pixel, height = random.uniform(0, [*scene.shape, 5000], (500, 3)).T
    cols, rows = radar.pixels_at(*locate(scene.xml(), line, pixel, height), height)
    assert np.hypot(cols - 0.5 - pixel, rows - 0.5 - line).max() * radar.pixel_m < 0.5
    truth = locate(scene.xml(), line, pixel)
    assert Geod(ellps="WGS84").inv(*radar.to_map(pixel + 0.5, line + 0.5), *truth)[2].max() < 0.5


def test_a_scene_has_no_twin_across_the_track(tmp_path):
    product = write_product(Acquisition(), tmp_path, sigma0=1)
    grid = {"crs": "EPSG:3413", "resolution": 4000, "bounds": [-3e6, -3e6, 3e6, 3e6]}
    values = read(mosaic(product, tmp_path, read={"polarization": "HH"}, grid=grid))
    assert max(np.ptp(each) for each in np.nonzero(np.isfinite(values))) < 6


@pytest.mark.parametrize("resolution", [10, 20, 100])
def test_flattened_mountains_show_no_relief(flat_field, dem, tmp_path, resolution):
    how, grid = VV | {"dem": dem, "calibration": "gamma0"}, GRID | {"resolution": resolution}
    plain = read(mosaic(flat_field, tmp_path, read=how, grid=grid))
    flattened = read(mosaic(flat_field, tmp_path, read=how | {"flatten": True}, grid=grid))
    assert rms(plain) > 1
    assert rms(flattened) < 0.1
    assert np.isfinite(flattened).sum() == pytest.approx(np.isfinite(plain).sum(), rel=0.02)


def test_level_terrain_is_averaged_as_one_height_is(tmp_path):
    product = write_product(SCENE, tmp_path, sigma0=noise((SCENE.rows, SCENE.cols)) / 100)
    level = projected_dem(tmp_path / "dem.tif", lambda x, y: 0 * x + 300, 200)
    grid = GRID | {"bounds": [494_000, 5_144_000, 506_000, 5_156_000]}
    ours, plain = (
        read(mosaic(product, tmp_path, read=VV | {"dem": dem}, grid=grid)) for dem in (level, 300)
    )
    assert rms(ours - plain) < 0.05 < 1 < np.nanstd(plain)
    assert (np.isnan(ours) != np.isnan(plain)).sum() < 50


def test_flattening_the_sea_gives_its_gamma0(tmp_path):
    product = write_product(Acquisition(), tmp_path, sigma0=0.1)
    plain, flattened = (
        read(mosaic(product, tmp_path, read={"polarization": "HH"} | keys))
        for keys in ({"calibration": "gamma0"}, {"flatten": True})
    )
    assert_alike(flattened, plain, 0.02)


def test_neither_the_dems_files_nor_the_grids_tiles_leave_seams(flat_field, tmp_path):
    for number, part in enumerate(np.s_[np.s_[:600, :], np.s_[600:, :590], np.s_[600:, 590:]]):
        projected_dem(tmp_path / "tiles" / f"{number}.tif", part=part)

    def flattened(dem, margin):
        bounds = [495_005 - margin, 5_145_005, 505_005, 5_155_005 + margin]
        how, grid = VV | {"dem": dem, "flatten": True}, GRID | {"bounds": bounds}
        return read(mosaic(flat_field, tmp_path, read=how, grid=grid))[0, -500:, -500:]

    whole = flattened(projected_dem(tmp_path / "dem.tif"), 0)
    assert np.isfinite(whole).mean() > 0.5
    assert_alike(flattened(tmp_path / "tiles", 5000), whole, 0.001)


@pytest.mark.parametrize("heading", [348, 192, 80, 225])
def test_a_ridge_hides_the_ground_before_it_and_behind_it(tmp_path, heading):
    """It is 600 m high and 300 m wide, and runs along the track."""
    scene = replace(SCENE, heading=heading, spacing_m=20, rows=300, cols=300)
    (x0, x1), (y0, y1) = transform(4326, UTM)(*scene.lonlat(150, [150, 151], 0))

    def outward(x, y):
        return ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / np.hypot(x1 - x0, y1 - y0)

    dem = projected_dem(tmp_path / "dem.tif", lambda x, y: (600 - 4 * abs(outward(x, y))).clip(0))
    product, how = write_product(scene, tmp_path, sigma0=1), VV | {"dem": dem}
    # Four tiles meet on the ridge.
    grid = GRID | {"bounds": [x0 - 10_240, y0 - 1500, x0 + 1500, y0 + 10_240]}
    flattened = read(mosaic(product, tmp_path, read=how | {"flatten": True}, grid=grid))[0]
    output = mosaic(product, tmp_path, read=how | {"band": "layover_shadow"}, grid=grid)
    classes, (rows, cols) = read(output)[0], np.indices(flattened.shape)
    np.testing.assert_array_equal(np.isfinite(flattened), classes == 0)
    away = outward(x0 - 10_230 + 20 * cols, y0 + 10_230 - 20 * rows)
    tangent = np.tan(np.radians(scene.incidence(150)))
    for flag, (first, last) in {1: (0, 600 * tangent), 2: (-600 / tangent, 105)}.items():
        is_flagged = np.nan_to_num(classes).astype(int) & flag > 0
        is_inside = np.isfinite(classes) & (away > first + 80) & (away < last - 60)
        assert is_inside.sum() > 1000
        assert is_flagged[is_inside].all()
        fringe = 2 * 20 * 2**0.5  # Two pixels, which may lie along a diagonal.
        assert not is_flagged[(away < first - fringe - 40) | (away > last + fringe + 40)].any()


@pytest.mark.parametrize("resolution", [10, 20, 100])
def test_layover_brightens_no_pixel_beside_it(tmp_path, resolution):
    """The image is made by adding each strip of ground to the radar pixel where it falls."""
    scene = replace(SCENE, rows=200, cols=400)
    (x0, x1), (y0, y1) = transform(4326, UTM)(*scene.lonlat(100, [200, 201], 0))

    def outward(x, y):
        return ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / np.hypot(x1 - x0, y1 - y0)

    def ridge(away):
        return 300 * np.exp(-((away / 120) ** 2))

    angle, away = np.radians(scene.incidence(200)), np.arange(-2100, 2100, 0.05)
    across_beam = np.maximum.accumulate(away * np.cos(angle) + ridge(away) * np.sin(angle))
    pixels = 200.5 + (away - ridge(away) / np.tan(angle)) / 10
    echoes = np.histogram(pixels, np.arange(401), weights=np.gradient(across_beam))[0]
    gain = scene.gain(np.arange(200)[:, None], np.arange(400), "beta0")
    dn = np.rint(np.sqrt(echoes / (10 * np.sin(angle)) + 1e-4) * gain)
    dem = projected_dem(
        tmp_path / "dem.tif", lambda x, y: ridge(outward(x, y)), 10, part=np.s_[900:1500, 900:1500]
    )
    # Tiles meet on the ridge.
    bounds = [x0 - 512 * resolution, y0 - 500, x0 + 1000, y0 + 500]
    how, grid = VV | {"dem": dem, "flatten": True}, {"resolution": resolution, "bounds": bounds}
    product = write_product(scene, tmp_path, dn=dn)
    gamma0 = read(mosaic(product, tmp_path, read=how, grid=GRID | grid))[
        0, :, -2000 // resolution :
    ]
    assert 0.15 < np.isnan(gamma0).mean() < 0.4
    assert np.nanmax(abs(gamma0)) < 0.5


@pytest.mark.parametrize("edges", [[-180], [179, -180]], ids=["global", "two files"])
def test_a_dem_joins_across_the_antimeridian(tmp_path, edges):
    product = write_product(replace(SCENE, lon=180, rows=300, cols=300), tmp_path, sigma0=1)
    for west in edges:
        heights = np.full((4, 720 if len(edges) == 1 else 2), 500, "int16")
        write_tif(tmp_path / f"dem/{west}.tif", heights, "EPSG:4979", (west, 47.5), 0.5)
    grid = {"crs": "EPSG:4326", "resolution": 0.0005}
    ours, level = (
        read(mosaic(product, tmp_path, read=VV | {"dem": dem, "flatten": True}, grid=grid))
        for dem in (tmp_path / "dem", 500)
    )
    assert np.isfinite(ours).sum() == pytest.approx(np.isfinite(level).sum(), abs=5)
    assert np.nanmax(abs(ours - np.nanmean(level))) < 0.05


def test_polarisations_are_flattened_together(dem, tmp_path):
    scene = replace(SCENE, polarizations=("VV", "VH"), rows=200, cols=200)
    product = write_product(scene, tmp_path, sigma0={"VV": 1, "VH": 0.1})
    inputs = {name: {"polarization": name} for name in scene.polarizations}
    how = VV | {"dem": dem, "flatten": True, "inputs": inputs}
    vv, vh = read(mosaic(product, tmp_path, read=how, grid=GRID))
    assert rms(vv - vh - 10) < 0.05 < np.nanstd(vv)


def test_ground_with_no_height_is_left_out_and_named(flat_field, dem, tmp_path):
    half = projected_dem(tmp_path / "half.tif", part=np.s_[:, :600])
    grid = GRID | {"bounds": [494_000, 5_145_000, 504_000, 5_155_000]}
    output = tmp_path / "out.tif"
    outcome = strandline.mosaic(flat_field, output, read=VV | {"dem": half}, grid=grid)
    assert "half.tif has no heights" in outcome.notes[0]
    whole = read(mosaic(flat_field, tmp_path, read=VV | {"dem": dem}, grid=grid))
    assert np.isnan(read(output)[..., 300:]).all()
    assert rms((read(output) - whole)[..., :300]) < 0.01


def test_rpcs_place_pixels_as_gdal_does(dem, tmp_path):
    def terms(**given):
        names = ["one", "L", "P", "H", "LP", "LH", "PH", "LL", "PP", "HH"]
        return [given.get(name, 0.0) for name in names] + list(np.linspace(-2e-3, -1e-5, 10))

    rpcs = RPC(
        long_off=9.0,
        long_scale=0.05,
        lat_off=46.5,
        lat_scale=0.035,
        height_off=700,
        height_scale=600,
        samp_off=400,
        samp_scale=400,
        line_off=400,
        line_scale=400,
        samp_num_coeff=terms(L=1, P=0.1, H=0.08, LP=0.01, LH=0.004, HH=0.002),
        line_num_coeff=terms(P=-1, L=0.1, H=-0.05, PP=0.01, PH=0.003),
        samp_den_coeff=terms(one=1, L=0.01),
        line_den_coeff=terms(one=1, P=-0.02, H=0.002),
    )
    own = np.indices((800, 800), "float32") + 0.5
    image = write_tif(tmp_path / "image.tif", own, None, transform=None, rpcs=rpcs)
    grid = {"crs": UTM, "resolution": 10}
    with rasterio.open(mosaic(image, tmp_path, read={"dem": dem}, grid=grid)) as raster:
        found = raster.read()
        rows, cols = (each[::97] for each in np.nonzero((abs(found - 400) < 398).all(axis=0)))
        x, y = raster.transform @ (cols + 0.5, rows + 0.5)
    with RPCTransformer(rpcs) as gdal:
        expected = gdal.rowcol(*transform(UTM, 4326)(x, y), mountains(x, y), op=lambda each: each)
    np.testing.assert_allclose(found[:, rows, cols], expected, atol=0.03)
    assert np.nanmin(found) < 1 and np.nanmax(found) > 799


def test_a_project_follows_its_dem_and_not_where_it_lies(workspace, targets, tmp_path_factory):
    shutil.copytree(targets[0], workspace.folder / "scenes" / targets[0].name)
    grid = GRID | {"resolution": 200}
    workspace.declare(read=VV | {"dem": 0}, grid=grid)
    assert workspace.run().ok
    projected_dem(workspace.folder / "dem.tif", above_sea, 100, UTM)
    workspace.declare(read=VV | {"dem": "dem.tif"}, grid=grid)
    assert "taken to be above the geoid" in workspace.plan().notes[0].message
    assert "read.dem changed" in workspace.steps("build")["2024-03-01"]
    assert workspace.run().ok

    moved = type(workspace)(tmp_path_factory.mktemp("moved") / "project")
    workspace.folder.rename(moved.folder)
    assert not moved.steps("build")
    projected_dem(moved.folder / "dem.tif", mountains, 100)
    assert list(moved.steps("build")) == ["2024-03-01"]
    assert not moved.plan().notes
    (moved.folder / "dem.tif").unlink()
    before = moved.files()
    assert "dem.tif does not exist" in moved.plan().errors[0].message
    assert not moved.run().ok
    assert moved.files() == before


@pytest.mark.parametrize("always_read", [0, 1 << 30], ids=["large", "small"])
def test_any_edit_of_a_dem_changes_its_version(tmp_path, monkeypatch, always_read):
    def version():
        return Recipe.model_validate({"read": VV | {"dem": tmp_path}}).pixel_settings()["read.dem"]

    monkeypatch.setattr("strandline.raster.terrain.dem_digest._ALWAYS_READ_BYTES", always_read)
    path = projected_dem(tmp_path / "dem.tif", cell=40, crs=UTM)
    first = version()
    (tmp_path / "._dem.tif").write_bytes(b"Mac OS X")
    with rasterio.open(path) as raster:
        raster.stats()
    assert (tmp_path / "dem.tif.aux.xml").exists()
    assert version() == first
    with rasterio.open(path, "r+") as raster:
        raster.write(np.zeros((1, 1, 1), "float32"), window=((20, 21), (20, 21)))
    second = version()
    (tmp_path / "dem.tif.aux.xml").write_text(f"<PAMDataset><SRS>{UTM_3D}</SRS></PAMDataset>")
    versions = {first, second, version()}
    arcgis = '<refSysID><identCode code="32634"/></refSysID>'
    for ending, text in ((".xml", arcgis), (".wld", "40 0 0 -40 0 0")):
        path.with_suffix(ending).write_text(text)
        versions.add(version())
    assert len(versions) == 5


def test_days_placed_by_tie_points_are_named_beside_new_ones(workspace, released):
    def add(day):
        write_product(
            Acquisition(start=datetime(2024, 3, day, tzinfo=UTC)),
            workspace.folder / "scenes",
            sigma0=1,
        )

    add(1)
    workspace.declare(read={"type": "sentinel1", "polarization": "HH"}, grid={"resolution": 2000})
    released(workspace.folder, "run")
    add(2)
    assert list(workspace.steps("build")) == ["2024-03-02"]
    assert "--from 2024-03-01 --to 2024-03-01 --force" in workspace.plan().notes[0].message
    assert workspace.run(force=True).ok
    add(3)
    assert not workspace.plan().notes


def test_the_new_keys_rebuild_no_stored_day():
    stored_by_the_release = {"read.type": "sentinel1", "read.polarization": "VV"}
    assert Recipe.model_validate({"read": VV}).pixel_settings() == stored_by_the_release


def test_a_scene_with_no_orbit_is_placed_by_its_tie_points(tmp_path):
    product = write_product(Acquisition(), tmp_path, sigma0=1, layout="safe")
    [file] = product.glob("annotation/*.xml")
    tree = ElementTree.parse(file)
    tree.find("*/orbitList").clear()
    tree.write(file)
    outcome = strandline.mosaic(product, tmp_path / "out.tif", read={"polarization": "HH"})
    assert "placed by its tie points alone" in outcome.notes[0]
    with pytest.raises(strandline.StrandlineError, match="has no orbit"):
        mosaic(product, tmp_path, read={"polarization": "HH", "dem": 0})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"dem": True}, "must be a GeoTIFF"),
        ({"dem": "nan"}, "must be from -600 to 9000"),
        ({"dem": "http://127.0.0.1:9/dem.tif"}, "is a URL"),
        ({"dem": {"type": "copernicus", "ulr": "x"}}, "Did you mean 'url'"),
        ({"dem": "copernics"}, "copernics does not exist"),
        ({"dem": __file__}, "the DEM .* is damaged or not a GTiff"),
        ({"flatten": True, "calibration": "sigma0"}, "gives gamma0"),
        ({"inputs": {"a": {"flatten": True}, "b": {"scale": "db"}}}, "flatten: holds for all"),
        ({"inputs": {"a": {"dem": 0}}}, "dem: holds for all"),
        ({"inputs": {"a": {"band": "layover_shadow"}}}, "band: holds for all"),
        (
            {"band": "layover_shadow", "inputs": {"a": {"scale": "db"}}, "compute": {"b": "a"}},
            "cannot follow 'band'",
        ),
    ],
)
def test_a_bad_setting_is_named_and_never_skips_the_scene(targets, tmp_path, keys, cause):
    with pytest.raises(strandline.StrandlineError, match=cause):
        mosaic(targets[0], tmp_path, read=VV | keys, on_bad_granule="skip")
