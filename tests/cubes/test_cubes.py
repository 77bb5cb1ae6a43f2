import json
from types import SimpleNamespace

import numpy as np
import pystac
import pytest
import rasterio
import rioxarray  # noqa: F401
import tifffile
import zarr
import zstandard
from pystac.validation import JsonSchemaSTACValidator

import strandline
from strandline.raster import compression
from tests.support import projects
from tests.support.cubes import CUBE, GRID, SHAPE, days_of, open_cube, patchy, write_cog, zarr_store
from tests.support.rasters import flat, noise, read, write_tif


def declare(workspace, store="out", path="cogs", **settings):
    cube = {"type": "cube", "source": {"type": "files", "path": path}} | settings
    workspace.write(store=store, products={"series": cube})


def cog(workspace, day, values, **profile):
    return write_cog(workspace.folder / f"cogs/ice_202403{day:02}.tif", values, **profile)


def with_mosaic(workspace, store="out", **settings):
    source = {"type": "files", "path": "scenes"}
    mosaic = {"type": "mosaic", "source": source, "grid": projects.GRID} | settings
    workspace.write(
        store=store, products={"series": {"type": "cube", "mosaic": "daily"}, "daily": mosaic}
    )


def test_a_cube_follows_its_mosaic(workspace):
    for day in (1, 4):
        workspace.granule(f"a_2024030{day}", day, col=day, units=["dB"])
    with_mosaic(workspace, keep=3)
    *builds, _, sync = workspace.plan("series")
    assert sync.after == tuple(task.id for task in builds)
    assert workspace.run("series").ok
    assert workspace.steps() == []
    workspace.granule("late_20240302", 2, units=["dB"])
    workspace.granule("b_20240304T12", 44, col=30)
    workspace.granule("a_20240305", 5, units=["dB"])
    assert workspace.run().outcomes[-1].message == "3 days: add 2 days, replace 1 day, drop 1 day"
    cube = open_cube(workspace.store)
    assert days_of(cube) == ["2024-03-02", "2024-03-04", "2024-03-05"]
    np.testing.assert_array_equal(
        cube.data, [read(workspace.path(day))[0] for day in days_of(cube)]
    )
    assert (cube.data.dims, cube.data.units) == (("time", "y", "x"), "dB")
    with rasterio.open(workspace.path("2024-03-02")) as raster:
        assert (cube.data.rio.crs, cube.data.rio.transform()) == (raster.crs, raster.transform)
        assert (cube.x[3], cube.y[7]) == raster.xy(7, 3)
    item = pystac.Catalog.from_file(workspace.store / "catalog.json").get_items("series").__next__()
    assert item.assets["data"].get_absolute_href() == str(workspace.store / CUBE)
    assert item.properties["cube:dimensions"]["time"]["extent"][0] == "2024-03-02T00:00:00Z"
    document = json.loads((workspace.store / "zarrs/series/series.json").read_text())
    JsonSchemaSTACValidator().validate_core(document, "Feature", "1.1.0")


def test_a_new_grid_for_the_mosaic_rebuilds_the_cube_once_every_day_is_on_it(workspace):
    files = [workspace.granule(f"a_2024030{day}") for day in (1, 2)]
    with_mosaic(workspace)
    workspace.run()
    with_mosaic(workspace, grid=projects.GRID | {"resolution": 60})
    moved = files[0].rename(workspace.folder / files[0].name)
    assert [error.product for error in workspace.run().plan.errors] == ["daily", "series"]
    assert open_cube(workspace.store).data.shape == (2, 100, 100)
    moved.rename(files[0])
    assert workspace.run().ok
    assert open_cube(workspace.store).data.shape == (2, 50, 50)


def test_a_cube_needs_a_fixed_grid(workspace):
    with_mosaic(workspace, grid={"crs": "EPSG:3413", "resolution": 40})
    with pytest.raises(strandline.ProjectError, match="'bounds' under the 'grid' of 'daily'"):
        workspace.plan()


def test_zstd_tiles_are_copied_and_empty_ones_left_out(workspace, monkeypatch):
    values = np.full(SHAPE, np.nan, "float32")
    values[:300, 600:1000] = noise((300, 400))
    file = cog(workspace, 1, values)
    declare(workspace)
    encoded = []

    def compressor(level):
        encode = zstandard.ZstdCompressor(level).compress
        return SimpleNamespace(compress=lambda data: encoded.append(data.ndim) or encode(data))

    monkeypatch.setattr(compression, "_compressors", SimpleNamespace(at=compressor))
    assert workspace.run().ok
    assert set(encoded) == {1}  # Only coordinates.
    [shard] = [path for path in (workspace.store / CUBE / "data/c").rglob("*") if path.is_file()]
    index = np.frombuffer(shard.read_bytes()[-6 * 16 :], "<u8").reshape(6, 2)
    [(offset, size)] = index[index[:, 0] != 2**64 - 1]
    assert shard.read_bytes()[offset : offset + size] in file.read_bytes()
    np.testing.assert_array_equal(open_cube(workspace.store).data[0], values)


@pytest.mark.parametrize(
    "profile",
    [
        {"compress": "deflate", "predictor": "yes"},
        {"compress": "zstd", "predictor": "yes"},
        {"compress": "zstd", "blocksize": 256},
        {"driver": "GTiff", "compress": "lzw"},
        {
            "driver": "GTiff",
            "tiled": True,
            "blockxsize": 512,
            "blockysize": 512,
            "interleave": "band",
        },
        {
            "driver": "GTiff",
            "tiled": True,
            "blockxsize": 512,
            "blockysize": 512,
            "endianness": "big",
        },
        {},
    ],
)
def test_any_layout_and_several_bands(workspace, profile):
    values = np.array([patchy(1), patchy(2), patchy(3)])
    cog(workspace, 1, values, **profile)
    declare(workspace)
    assert workspace.run().ok
    cube = open_cube(workspace.store)
    assert (cube.data.dims, cube.band.values.tolist()) == (("time", "band", "y", "x"), [1, 2, 3])
    np.testing.assert_array_equal(cube.data[0], values)


@pytest.mark.parametrize("corner", [(0, 0), (0, 512), (77, 490)])
def test_small_rasters_fall_inside_the_declared_grid(workspace, corner):
    (top, left), values = corner, noise((520, 530))
    cog(workspace, 1, values, origin=(30 * left, -30 * top))
    declare(workspace, grid=GRID)
    assert workspace.run().ok
    expected = np.full(SHAPE, np.nan)
    expected[top : top + 520, left : left + 530] = values
    np.testing.assert_array_equal(open_cube(workspace.store).data[0], expected)


@pytest.mark.parametrize(("dtype", "nodata"), [("int16", -999), ("uint8", 0), ("float32", -9999)])
def test_fill_scale_and_offset_are_applied_once(workspace, dtype, nodata):
    stored = np.nan_to_num(patchy(1) * 200 + 1, nan=nodata).astype(dtype)
    declare(workspace)
    for day in (1, 2):
        cog(workspace, day, stored, nodata=nodata, scales=[0.01], offsets=[273.15])
        assert workspace.run().ok
    expected = np.where(stored == nodata, np.nan, stored * 0.01 + 273.15)
    np.testing.assert_allclose(open_cube(workspace.store).data, [expected] * 2, rtol=1e-6)
    assert (zarr.open_array(zarr_store(workspace.store), path="data")[1] == stored).all()


def test_days_that_are_packed_differently_are_unpacked(workspace):
    declare(workspace)
    for day, (value, offset) in enumerate([(500, 0.0), (1500, -0.1), (500, 0.0)], 1):
        cog(workspace, day, flat(value, dtype="uint16"), nodata=0, scales=[1e-4], offsets=[offset])
        assert workspace.run().ok
        np.testing.assert_allclose(
            open_cube(workspace.store).data, flat(0.05, (day, 20, 20)), rtol=1e-6
        )


def test_a_mask_becomes_nan_and_zero_stays_data(workspace):
    valid = np.tri(20, dtype=bool)
    write_tif(workspace.folder / "scenes/a_20240301.tif", flat(0, dtype="uint8"), mask=valid)
    with_mosaic(workspace)
    assert workspace.run().ok
    values = open_cube(workspace.store).data.values[0]
    np.testing.assert_array_equal(values[:20, :20], np.where(valid, 0, np.nan))
    assert np.isnan(values[20:]).all()


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ({"crs": "EPSG:32634"}, "its CRS is"),
        ({"cell": 20}, "its pixels are 20 x 20"),
        ({"origin": (7, 0)}, "part of a pixel"),
        ({"origin": (30, 0)}, "outside the cube's bounds"),
        ({"units": ["C"]}, "it has values in 'C'"),
        ({"values": [flat(1)] * 2}, "it has 2 band"),
    ],
)
def test_a_cog_that_does_not_fit_is_refused_before_anything_is_written(workspace, profile, cause):
    cog(workspace, 2, flat(1), units=["K"])
    declare(workspace)
    workspace.run()
    before = workspace.files()
    cog(workspace, 1, flat(2), units=["K"])
    cog(workspace, 3, **{"values": flat(3)} | profile)
    [failure] = workspace.run().plan.errors
    assert "ice_20240303.tif" in failure.message
    assert cause in failure.message
    assert workspace.files() == before


def test_a_day_that_cannot_be_decoded_is_left_out_alone(workspace):
    files = [cog(workspace, day, noise(SHAPE, day), compress="deflate") for day in (1, 2, 3)]
    good = files[1].read_bytes()
    with tifffile.TiffFile(files[1]) as tiff:
        tile = tiff.pages.first.dataoffsets[3]
    files[1].write_bytes(good[:tile] + bytes(9) + good[tile + 9 :])
    declare(workspace)
    assert "ice_20240302.tif" in workspace.run().failures[0].message
    assert days_of(open_cube(workspace.store)) == ["2024-03-01", "2024-03-03"]
    files[1].write_bytes(good)
    assert workspace.run().ok
    np.testing.assert_array_equal(
        open_cube(workspace.store).data, [read(file)[0] for file in files]
    )


@pytest.mark.parametrize("compress", ["zstd", "deflate"])
def test_a_spoiled_replacement_leaves_the_old_day(workspace, compress):
    file = cog(workspace, 1, noise(SHAPE), compress=compress)
    declare(workspace)
    workspace.run()
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert not workspace.run().ok
    np.testing.assert_array_equal(open_cube(workspace.store).data[0], noise(SHAPE))


@pytest.mark.parametrize("lost", ["data/c/1/0/0", "time/c/0", "x/c/0", "y/zarr.json"])
def test_a_piece_deleted_by_hand_is_written_again(workspace, lost):
    for day in (1, 2, 3):
        cog(workspace, day, patchy(day))
    declare(workspace)
    workspace.run()
    whole = open_cube(workspace.store).load()
    (workspace.store / CUBE / lost).unlink()
    assert workspace.steps("sync") == {"cube": "part of its store is missing"}
    assert workspace.run().ok
    mended = open_cube(workspace.store, consolidated=False)
    assert mended.data.identical(whole.data)
    assert workspace.steps() == []


def test_new_bands_or_units_in_every_day_make_a_new_cube(workspace):
    write_tif(workspace.folder / "scenes/a_20240301.tif", [flat(10), flat(100)])
    for settings, values, unit in (
        ({"bands": [1], "scale": "db"}, [10], "dB"),
        ({"bands": [1]}, [10], None),
        ({}, [10, 100], None),
    ):
        with_mosaic(workspace, read={"type": "geotiff"} | settings)
        assert workspace.run().ok
        data = open_cube(workspace.store).data
        assert (data[..., 0, 0].values.ravel(), data.attrs.get("units")) == (
            pytest.approx(values),
            unit,
        )


@pytest.mark.parametrize("marking", [{"mask": np.ones(SHAPE, bool)}, {}])
def test_zeros_that_a_sparse_file_leaves_out_stay_zeros(workspace, marking):
    values = flat(0, SHAPE, "uint8")
    values[-1, -1] = 7
    cog(workspace, 1, values, nodata=None, sparse_ok=True, **marking)
    declare(workspace, **{} if marking else {"nodata": 255})
    assert workspace.run().ok
    np.testing.assert_array_equal(open_cube(workspace.store).data[0], values)


def test_an_empty_or_doubtful_listing_leaves_the_cube(workspace):
    file = cog(workspace, 1, flat(1))
    declare(workspace)
    workspace.run()
    before = workspace.files()
    twin = write_cog(file.with_name("other_20240301.tif"), flat(2))
    assert "has several files" in workspace.run().plan.errors[0].message
    twin.unlink()
    file.unlink()
    assert "left as it is" in workspace.run(force=True, allow_shrink=True).plan.notes[0].message
    assert workspace.files() == before


def test_someone_elses_store_is_not_overwritten(workspace):
    zarr.create_group(workspace.store / CUBE).create_array("theirs", data=np.ones(3))
    cog(workspace, 1, flat(1))
    declare(workspace)
    assert "--replace-foreign" in workspace.run().plan.errors[0].message
    assert workspace.run(replace_foreign=True).ok
    assert list(open_cube(workspace.store, consolidated=False).data_vars) == ["data"]


def test_an_arctic_day_is_a_few_objects(workspace):
    write_tif(
        workspace.folder / "scenes/a_20240301.tif", noise((600, 600)), "EPSG:3413", (0, 0), 40
    )
    with_mosaic(
        workspace,
        grid={"crs": "EPSG:3413", "resolution": 40, "bounds": [-3.4e6, -3.4e6, 3.4e6, 3.4e6]},
    )
    assert workspace.run().ok
    data = open_cube(workspace.store).data
    assert (data.shape, data.encoding["shards"]) == ((1, 170_000, 170_000), (1, 8192, 8192))
    assert (data[0, 85_000:85_600, 85_000:85_600] == noise((600, 600))).all()
    assert np.isnan(data[0, 5, 5])


def test_rolling_on_s3_moves_kept_days_within_the_bucket(workspace, s3):
    for day in (1, 2, 3):
        workspace.granule(f"a_2024030{day}", day)
    with_mosaic(workspace, s3.url, keep=3)
    assert workspace.run().ok
    workspace.granule("a_20240304", 4)
    workspace.run("daily")
    s3.requests.clear()
    assert workspace.run("series", only=True).ok
    assert not s3.seen(r"GET [^?]*(data/c/|2024030[123]_COG)")
    assert open_cube(s3.url).data[:, 0, 0].values.tolist() == [2, 3, 4]
    assert workspace.steps() == []


def test_cogs_on_s3_are_read_in_place(workspace, s3):
    for day, compress in ((1, "zstd"), (2, "deflate")):
        s3.put(
            f"elsewhere/{day}/ice_2024030{day}.tif",
            cog(workspace, day, patchy(day), compress=compress).read_bytes(),
        )
    declare(workspace, path=f"{s3.url}/elsewhere")
    assert workspace.run().ok
    np.testing.assert_array_equal(open_cube(workspace.store).data, [patchy(1), patchy(2)])
