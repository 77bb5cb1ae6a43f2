"""`inputs`, `mask`, `compute`, `area` and the rules that count acquisitions, against NumPy."""

import json
import warnings

import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from typer.testing import CliRunner

from strandline.cli.commands import app
from strandline.errors import ProjectError, StrandlineError
from strandline.mosaics.area import search_box
from strandline.raster import formula, median, tile_cache
from strandline.raster.arithmetic import evaluate
from strandline.sources.areas import Area
from tests.support.rasters import flat, mosaic, noise, read, write_tif

NDVI = {
    "inputs": {"red": "*_red.tif", "nir": "*_nir.tif", "scl": "*_scl.tif"},
    "mask": {"scl": {"exclude": [3, 8, 9]}},
    "compute": {"ndvi": "(nir - red) / (nir + red)"},
}


def quietly(reduce, stack):
    with warnings.catch_warnings(action="ignore"):
        return reduce(stack, axis=0)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Six scenes that span two tiles, packed in two ways, and the masked NDVI of each."""
    folder, random, expected = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0), []
    for day in range(1, 7):
        offset, bands = -0.1 * (day % 2), []
        for name in ("red", "nir"):
            stored = random.integers(1200, 6000, (40, 600), dtype="uint16")
            stored[random.random(stored.shape) < 0.05] = 0
            packing = {"nodata": 0, "scales": [1e-4], "offsets": [offset]}
            write_tif(folder / f"2024060{day}_{name}.tif", stored, cell=10, **packing)
            bands.append(np.where(stored, stored * 1e-4 + offset, np.nan))
        classes = random.choice(np.array([0, 3, 4, 5, 8, 9], "uint8"), (20, 300))
        write_tif(folder / f"2024060{day}_scl.tif", classes, cell=20, nodata=0)
        is_clear = np.isin(classes, [4, 5]).repeat(2, 0).repeat(2, 1)
        expected.append(np.where(is_clear, (bands[1] - bands[0]) / (bands[1] + bands[0]), np.nan))
    return sorted(folder.iterdir()), np.array(expected)


@pytest.mark.parametrize("rule", ["median", "mean", "sum", "count", "max"])
def test_a_masked_index_agrees_with_numpy(scenes, tmp_path, rule):
    files, stack = scenes
    count = (~np.isnan(stack)).sum(0)
    expected = count if rule == "count" else quietly(getattr(np, f"nan{rule}"), stack)
    found = read(mosaic(files, tmp_path, read=NDVI, overlap=rule))[0]
    np.testing.assert_allclose(found, np.where(count, expected, np.nan), atol=1e-5)


def test_a_median_is_the_same_from_scratch_files_and_in_strips(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(tile_cache, "KEPT_BUDGET", 100_000)
    monkeypatch.setattr(median, "_STACK_BYTES", 200_000)
    monkeypatch.setattr(median, "_FEW_VALUES", 0)
    found = read(mosaic(scenes[0], tmp_path, read=NDVI, overlap="median"))[0]
    np.testing.assert_allclose(found, quietly(np.nanmedian, scenes[1]), atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 7, 33, 150])
def test_the_median_kernel_takes_any_number_of_planes(count):
    from strandline.raster.kernels.merge import median

    stack = noise((count, 3, 512), count)
    stack[noise(stack.shape, 1) < 40] = np.nan
    expected, out = quietly(np.nanmedian, stack), np.empty((3, 512), "float32")
    median(stack, np.empty(512, np.int32), out)
    np.testing.assert_allclose(out, expected, rtol=1e-6)


def test_the_median_of_two_integers_is_their_mean(tmp_path):
    files = [write_tif(tmp_path / f"{n}.tif", flat(n, dtype="uint16")) for n in (1, 2)]
    assert (read(mosaic(files, tmp_path, overlap="median")) == 1.5).all()


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (("S2A_T33UUU_20240601T101031_L2A", "S2A_T33UVU_20240601T101047_L2A"), 1),
        (("S2A_T33UUU_20240601T101031_L2A", "S2B_T33UVU_20240601T101047_L2A"), 2),
        (("LC08_L1TP_014031_20180428_B4", "LC08_L1TP_014032_20180428_B4"), 1),
        (("LC08_L1TP_014002_20180428_B4", "LC08_L1TP_030002_20180428_B4"), 2),
        (("west_20240601", "east_20240601"), 1),
        (("rain_20240601T100000", "rain_20240601T100500"), 2),
        (("one", "other"), 2),
    ],
)
def test_overlapping_tiles_of_one_acquisition_count_once(tmp_path, names, count):
    files = [
        write_tif(tmp_path / f"{name}.tif", flat(3), origin=(500_010 + 300 * n, 6_000_000))
        for n, name in enumerate(names)
    ]
    counts = [1] * 10 + [count] * 10 + [1] * 10
    assert read(mosaic(files, tmp_path, overlap="count"))[0, 0].tolist() == counts
    assert (read(mosaic(files, tmp_path, overlap="sum"))[0, 0] / 3).tolist() == counts


def test_an_acquisition_of_two_tiles_has_one_vote_in_a_median(tmp_path):
    scenes = {"a_20240601": (9, 0), "b_20240601": (9, 10), "a_20240602": (1, 0)}
    files = [
        write_tif(tmp_path / f"{name}.tif", flat(value), origin=(500_010 + 30 * col, 6_000_000))
        for name, (value, col) in scenes.items()
    ]
    assert read(mosaic(files, tmp_path, overlap="median"))[0, 0].tolist() == [5] * 20 + [9] * 10


@pytest.mark.parametrize("grid", [{}, {"resolution": 70}, {"crs": "EPSG:3413", "resolution": 7}])
def test_cloud_bleeds_neither_from_a_coarser_input_nor_into_another_grid(tmp_path, grid):
    cloud = noise((30, 30)) > 70
    files = [
        write_tif(
            tmp_path / "x_fine.tif", np.where(cloud.repeat(2, 0).repeat(2, 1), 99, 1.0), cell=10
        ),
        write_tif(tmp_path / "x_coarse.tif", np.where(cloud, 99, 2.0), cell=20),
        write_tif(tmp_path / "x_qa.tif", cloud.astype("uint16") * 8 + 64, cell=20),
    ]
    inputs = {name: f"*_{name}.tif" for name in ("coarse", "fine", "qa")}
    output = mosaic(
        files, tmp_path, read={"inputs": inputs, "mask": {"qa": {"bits": [1, 3]}}}, grid=grid
    )
    assert [np.unique(band[~np.isnan(band)]).tolist() for band in read(output)] == [[2], [1]]
    with rasterio.open(output) as raster:
        assert (raster.descriptions, raster.res[0]) == (
            ("coarse", "fine"),
            grid.get("resolution", 10),
        )


def test_a_coarser_input_is_resampled_like_any_other(tmp_path):
    coarse = write_tif(tmp_path / "x_a.tif", noise((200, 300)), cell=20)
    files = [coarse, write_tif(tmp_path / "x_b.tif", flat(0, (400, 600)), cell=10)]
    settings = {"inputs": {"a": "*_a.tif", "b": "*_b.tif"}, "compute": {"c": "a + b"}}
    for resampling in ("auto", "nearest"):
        alone = read(mosaic(coarse, tmp_path, grid={"resolution": 10}, resampling=resampling))
        found = read(mosaic(files, tmp_path, read=settings, resampling=resampling))
        np.testing.assert_allclose(found, alone, atol=1e-3)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({"keep": [0, 2]}, [0, 2]),
        ({"exclude": [1]}, [2, 3]),
        ({"bits": [1]}, [1]),
        ({"min": 2}, [2, 3]),
        ({"max": 2, "exclude": [1]}, [2]),
    ],
)
def test_mask_rules_on_a_band_of_the_same_file(tmp_path, rule, kept):
    file = write_tif(
        tmp_path / "a.tif", np.array([[[5, 5, 5, 5]], [[0, 1, 2, 3]]], "uint8"), nodata=0
    )
    output = mosaic(file, tmp_path, read={"bands": [1], "mask": {"b2": rule}})
    assert np.flatnonzero(read(output) == 5).tolist() == kept


def test_netcdf_variables_are_inputs_and_each_band_has_its_unit(tmp_path):
    u, v, good = noise((4, 5)) - 50, noise((4, 5), 1) - 50, (noise((4, 5), 2) > 30).astype("int8")
    axes = {"lat": ("lat", [4.0, 3, 2, 1], {"units": "degrees_north"})}
    axes["lon"] = "lon", np.arange(5.0), {"units": "degrees_east"}
    variables = {name: (("lat", "lon"), a) for name, a in {"u": u, "v": v, "good": good}.items()}
    xr.Dataset(variables, axes).to_netcdf(tmp_path / "wind.nc")
    compute = {
        "speed": {"formula": "hypot(u, v)", "unit": "m s-1"},
        "direction": {"formula": "degrees(atan2(-u, -v)) % 360", "unit": "degree"},
    }
    settings = {"compute": compute, "mask": {"good": {"keep": [1]}}}
    output = mosaic(tmp_path / "wind.nc", tmp_path, read=settings)
    expected = np.where(good, [np.hypot(u, v), np.degrees(np.arctan2(-u, -v)) % 360], np.nan)
    np.testing.assert_allclose(read(output), expected, rtol=1e-5)
    with rasterio.open(output) as raster:
        assert raster.units == ("m s-1", "degree")
    with pytest.raises(StrandlineError, match="directions in 'direction', and 'overlap: median'"):
        mosaic(tmp_path / "wind.nc", tmp_path, read=settings, overlap="median")


def test_a_formula_does_not_hide_that_an_input_changes_its_unit(tmp_path):
    files = [write_tif(tmp_path / f"{unit}.tif", flat(1), units=[unit]) for unit in ("K", "degC")]
    with pytest.raises(StrandlineError, match=r"for the input 'b1', K\.tif has values in 'K'"):
        mosaic(files, tmp_path, read={"compute": {"celsius": "b1 - 273.15"}})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 / a", [-0.5, np.nan, 0.2, np.nan]),
        ("where(a > 0, a, 7)", [7, 7, 5, np.nan]),
        ("where(isnan(a), 7, a)", [-2, 0, 5, 7]),
        ("where(a == 0, nodata, a ** 0)", [1, np.nan, 1, np.nan]),
        ("(-3 < a < 1) + (a > 1 or not a)", [1, 2, 1, np.nan]),
        ("(a >> 2) & 1", [1, 0, 1, np.nan]),
        ("(a > -1) & (a < 1)", [0, 1, 0, np.nan]),
        ("clip(max(a, -1), -9, 2) + sqrt(a)", [np.nan, 0, 2 + 5**0.5, np.nan]),
        ("a + 9 ** 9 ** 9", [np.nan] * 4),
    ],
)
def test_a_gap_or_an_impossible_value_stays_a_gap(text, expected):
    out = np.empty(4, "float32")
    evaluate(formula.parse(text), {"a": np.array([-2, 0, 5, np.nan], "float32")}, out)
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"compute": {"x": "(nir - red"}}, r"read\.compute\.x.*is not a formula"),
        ({"compute": {"x": "nri - red"}}, r"read\.compute\.x: there is no input 'nri'.*'nir'"),
        ({"compute": {"x": "sqr(red)"}}, "no function 'sqr'. Did you mean 'sqrt'"),
        ({"compute": {"x": "where(red, 1)"}}, r"where\(\) takes 3"),
        ({"compute": {"x": "red.real"}}, "'red.real' cannot be in a formula"),
        ({"compute": {"x": "open('f')"}}, "no function 'open'"),
        ({"compute": {"x": "red ^ 2"}}, r"write '\*\*'"),
        ({"compute": {"x": "red > 0 & nir > 0"}}, "needs brackets"),
        ({"compute": {"x": "1 + 1"}}, "names no input"),
        ({"compute": {"x": "-" * 3000 + "red"}}, r"read\.compute\.x"),
        ({"mask": {"slc": {"keep": [4]}}}, r"read\.mask\.slc: there is no input 'slc'"),
        ({"mask": {"scl": {}}}, "needs 'exclude'"),
        ({"inputs": {"scl": "*"}, "compute": {}}, "are all masks"),
        ({"inputs": NDVI["inputs"] | {"red": {"band": 1}}}, r"inputs\.red: unknown key"),
    ],
)
def test_a_bad_declaration_says_where_and_why(scenes, tmp_path, change, message):
    with pytest.raises(ProjectError, match=message):
        mosaic(scenes[0], tmp_path, read=NDVI | change)


@pytest.mark.parametrize("grid", [{}, {"crs": "EPSG:32633", "resolution": 30}])
def test_an_area_clips_and_gives_the_bounds(tmp_path, grid):
    file = write_tif(tmp_path / "a.tif", flat(1, (700, 700)), origin=(500_010, 6_000_000))
    centre = shapely.Point(510_000, 5_990_010)
    ring = centre.buffer(9000) - centre.buffer(2000)
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    (tmp_path / "a.geojson").write_text(json.dumps(ring.__geo_interface__ | {"crs": crs}))
    output = mosaic(file, tmp_path, area=tmp_path / "a.geojson", grid=grid)
    with rasterio.open(output) as raster:
        assert tuple(raster.bounds) == ring.bounds
        x, y = raster.transform @ np.meshgrid(np.arange(600) + 0.5, np.arange(600) + 0.5)
    assert ((read(output)[0] == 1) == shapely.contains_xy(ring, x, y)).all()


def test_an_area_may_cross_the_antimeridian_or_hold_a_pole(tmp_path):
    world = write_tif(tmp_path / "w.tif", flat(1, (180, 360)), "EPSG:4326", (-180, 90), 1)
    grid = {"crs": "EPSG:4326", "resolution": 1}
    found = read(mosaic(world, tmp_path, area=(170, 60, -175, 70), grid=grid))
    assert (found.shape, found.sum()) == ((1, 10, 15), 150)
    cap, file = shapely.Point(1e5, 0).buffer(5e5), tmp_path / "cap.geojson"
    crs = {"type": "name", "properties": {"name": "EPSG:3413"}}
    file.write_text(json.dumps(cap.__geo_interface__ | {"crs": crs}))
    found = read(mosaic(world, tmp_path, area=file, grid={"crs": "EPSG:3413", "resolution": 1e4}))
    assert np.nansum(found) == pytest.approx(cap.area / 1e8, rel=0.01)
    west, south, east, north = search_box(Area(file=str(file)))
    assert (west, round(south), east, north) == (-180, 84, 180, 90)


def test_the_command_takes_inputs_masks_and_formulas(scenes, tmp_path):
    inputs = [f"--input={name}={glob}" for name, glob in NDVI["inputs"].items()]
    options = ["--mask=scl.exclude=3,8,9", "--compute=ndvi=(nir-red)/(nir+red)", "--overlap=median"]
    words = ["mosaic", *map(str, scenes[0]), "-o", str(tmp_path / "a.tif"), *inputs, *options]
    assert CliRunner().invoke(app, words).exit_code == 0
    expected = quietly(np.nanmedian, scenes[1])
    np.testing.assert_allclose(read(tmp_path / "a.tif")[0], expected, atol=1e-5)
