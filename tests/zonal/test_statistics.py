"""Zonal statistics against exact clipping in Shapely."""

import json

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from shapely import Point, Polygon, box
from shapely.affinity import affine_transform, translate

import strandline
from tests.support.rasters import noise, write_tif
from tests.support.stored import project_of

UTM = "EPSG:32633", (500_010, 6_000_000), 30
GEOD = pyproj.Geod(ellps="WGS84")


def computed(workspace, values, place, shapes, zones_crs=None, read=None, **profile):
    """The rows of a zonal product over one raster, in the order of `shapes`."""
    crs, (west, north), cell = place
    write_tif(workspace.folder / "scenes/20240101.tif", values, *place, **profile)
    pyogrio.raw.write(
        str(workspace.folder / "zones.gpkg"), shapely.to_wkb(shapes), [np.arange(len(shapes))],
        ["n"], crs=zones_crs or crs, geometry_type="Unknown",
    )  # fmt: skip
    bounds = [west, north - cell * values.shape[-2], west + cell * values.shape[-1], north]
    mosaic = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}}
    mosaic |= {"grid": {"crs": crs, "resolution": cell, "bounds": bounds}, "resampling": "nearest"}
    mosaic |= {"read": {"type": "geotiff"} | read} if read else {}
    zonal = {"type": "zonal", "mosaic": "m", "zones": "zones.gpkg", "key": "n"}
    workspace.write(products={"m": mosaic, "z": zonal})
    report = workspace.run()
    assert report.ok, report
    return strandline.read_table(project_of(workspace), "z").to_pylist()


def on_ground(shape, place):
    """A shape in pixel coordinates, in those of the CRS."""
    _, (west, north), cell = place
    return affine_transform(shape, [cell, 0, 0, -cell, west, north])


def clipped(values, place, shape):
    """The valid values under a shape, the part of each pixel that it covers, and their areas."""
    crs, (west, north), cell = place
    shape = affine_transform(shape, [1 / cell, 0, 0, -1 / cell, -west / cell, north / cell])
    left, top, right, bottom = shape.bounds
    rows, cols = np.nonzero(~np.isnan(values))
    near = (rows + 1 > top) & (rows < bottom) & (cols + 1 > left) & (cols < right)
    rows, cols = rows[near], cols[near]
    cover = shapely.area(shapely.intersection(shapely.box(cols, rows, cols + 1, rows + 1), shape))
    areas = np.ones(len(values))
    if crs == "EPSG:4326":
        strips = [
            box(0, north - cell * (r + 1), 1e-3, north - cell * r) for r in range(len(values))
        ]
        areas = np.array([GEOD.geometry_area_perimeter(each)[0] for each in strips])
    kept = cover > 1e-10
    return values[rows, cols][kept].astype(float), cover[kept], (cover * areas[rows])[kept]


def assert_exact(row, values, place, shape, tolerance=1e-6):
    found, cover, areas = clipped(values, place, shape)
    mean = np.average(found, weights=areas)
    expected = {"mean": mean, "std": np.average((found - mean) ** 2, weights=areas) ** 0.5}
    expected |= {"min": found.min(), "max": found.max(), "pixels": cover.sum()}
    assert {key: row[key] for key in expected} == pytest.approx(expected, abs=tolerance, rel=0)
    assert row["sum"] == pytest.approx(found @ cover, rel=tolerance)


def test_holes_slivers_gaps_and_tile_edges(workspace):
    values, chance = noise((540, 530)), np.random.default_rng(1)
    values[500:505, 495:520] = np.nan
    ring = Point(510.3, 508.8).buffer(17, 100) - Point(512, 512).buffer(6.5)
    shapes = [
        ring,
        shapely.reverse(ring),
        Polygon([(490.1, 470.2), (525.7, 530.9), (525.7001, 530.9)]),
        box(20.5, 30.2, 20.50001, 50.7),
        box(3.2, 4.3, 3.21, 4.31),
        box(10, 10, 14, 13),
        box(-5, 20, 5, 30),
        box(0, 0, 3.5, 3.5) | box(520, 530, 528.5, 545),
        *(
            shapely.make_valid(Polygon(chance.uniform(495, 528, (9, 2))), method="structure")
            for _ in range(8)
        ),
    ]
    shapes = [on_ground(each, UTM) for each in shapes]
    others = [Point(7.9, 2.1), box(496, 501, 499, 503), box(900, 900, 901, 901)]
    rows = computed(workspace, values, UTM, [*shapes, *(on_ground(e, UTM) for e in others), None])
    for row, shape in zip(rows, shapes, strict=False):
        assert_exact(row, values, UTM, shape)
        assert row["coverage"] == pytest.approx(
            clipped(values, UTM, shape)[1].sum() * 900 / shape.area, rel=1e-5
        )
    assert [(row["mean"], row["coverage"]) for row in rows[-4:]] == [
        (values[2, 7], 1),
        *[(None, 0)] * 3,
    ]


@pytest.mark.parametrize(("west", "width"), [(-180, 360), (0, 360), (160, 40)])
def test_the_antimeridian_and_true_areas(workspace, west, width):
    values, place = noise((50, width)), ("EPSG:4326", (west, 90), 1)
    whole = Polygon([(172.3, 50.5), (186.2, 48.1), (188.4, 71.7), (175, 66)]) - box(
        178.5, 55, 183, 60.5
    )
    split = (whole & box(0, 0, 180, 90)) | translate(whole & box(180, 0, 360, 90), -360)
    jumping = shapely.transform(whole, lambda xy: np.where(xy > 180, xy - 360, xy))
    cap = Polygon([(lon, 80.5) for lon in (-135, -45, 45, 135)])
    rows = computed(workspace, values, place, [whole, split, jumping, cap, Point(-179.5, 60.5)])
    for row in rows[:3]:
        assert_exact(row, values, place, split if west < 0 else whole)
        assert row["coverage"] == 1
        assert split.contains(shapely.from_wkb(row["geom"]))
    assert_exact(rows[3], values, place, box(-180, 80.5, 360, 90))
    assert rows[3]["coverage"] == pytest.approx(width / 360)
    assert rows[4]["mean"] == values[29, 180 - west if west >= 0 else 0]


def test_zones_in_degrees_follow_their_parallels_on_a_polar_grid(workspace):
    values, place = noise((60, 60)), ("EPSG:3413", (-1_500_000, 1_500_000), 50_000)
    shapes = [box(170, 78, 200, 84), box(-180, 85, 180, 90), box(-180, -90, 180, -60)]
    rows = computed(workspace, values, place, shapes, "EPSG:4326")
    move = pyproj.Transformer.from_crs(4326, 3413, always_xy=True).transform
    for row, shape in zip(rows[:2], shapes, strict=False):
        curved = shapely.transform(shape.segmentize(0.1), move, interleaved=False).buffer(0)
        found, _, areas = clipped(values, place, curved)
        assert row["mean"] == pytest.approx(np.average(found, weights=areas), abs=0.01)
        assert row["coverage"] == 1
    assert (rows[2]["mean"], rows[2]["coverage"]) == (None, 0)


def test_projected_zones_cross_the_seam_of_a_grid_in_degrees(workspace):
    values, place = noise((20, 360)), ("EPSG:4326", (-180, 90), 1)
    x, y = pyproj.Transformer.from_crs(4326, 3413, always_xy=True).transform(180, 80)
    shapes = [Point(x, y).buffer(200_000), Point(0, 0).buffer(np.hypot(x, y), 200)]
    rows = computed(workspace, values, place, shapes, "EPSG:3413")
    assert [row["coverage"] for row in rows] == [1, 1]
    assert 40 < rows[0]["pixels"] < 70
    found, _, areas = clipped(values, place, box(-180, 80, 180, 90))
    assert rows[1]["mean"] == pytest.approx(np.average(found, weights=areas), abs=0.01)


def test_classes_give_shares_and_no_mean(workspace):
    values = np.array([[10, 10, 20, 255]] * 2, "uint8")
    shape = on_ground(box(0.5, 0, 4, 2), UTM)
    [row] = computed(workspace, values, UTM, [shape], read={"kind": "classes"}, nodata=255)
    assert json.loads(row["shares"]) == {"10": 0.6, "20": 0.4}
    assert (row["mean"], row["majority"], row["coverage"]) == (None, 10, pytest.approx(5 / 7))


def test_bands_are_unpacked_and_directions_average_round_the_circle(workspace):
    values = np.array([[[100, 300]], [[350, 20]]], "int16")
    packing = {"scales": (0.01, 1), "offsets": (5, 0), "units": ("m", "degrees true")}
    depth, wind = computed(workspace, values, UTM, [on_ground(box(0, 0, 2, 1), UTM)], **packing)
    assert [depth[key] for key in ("band", "mean", "min", "max", "std", "sum")] == [
        "1",
        7,
        6,
        8,
        1,
        14,
    ]
    assert (wind["band"], wind["mean"], wind["max"]) == ("2", pytest.approx(5), None)


def test_decibels_are_averaged_in_power(workspace):
    power = np.array([[0.001, 0.1, np.nan]], "float32")
    shapes = [on_ground(box(*span), UTM) for span in ((0, 0, 2, 1), (2, 0, 3, 1))]
    both, gap = computed(workspace, power, UTM, shapes, read={"scale": "db"}, nodata=np.nan)
    found = [both[key] for key in ("mean", "min", "max", "std")]
    assert found == pytest.approx([10 * np.log10(0.0505), -30, -10, 10], abs=1e-4)
    assert both["sum"] is gap["mean"] is None
