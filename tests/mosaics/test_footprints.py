"""The export of a mosaic's granules as STAC GeoParquet."""

from datetime import date

import pyarrow.parquet as pq
import pytest
import rasterio
import shapely
from rasterio.warp import transform_bounds

import strandline
from tests.support.projects import GRID
from tests.support.rasters import flat, write_tif


def exported(workspace):
    return pq.read_table(workspace.store / "exports/daily/daily.parquet").to_pylist()


def test_the_export_follows_the_stored_days(workspace):
    files = [workspace.granule(f"{name}_20240301", col=col) for name, col in (("a", 0), ("b", 90))]
    workspace.declare(grid=GRID, keep=1)
    assert workspace.run().ok
    workspace.declare(grid=GRID, keep=1, export="geoparquet")
    assert [step[:2] for step in workspace.steps()] == [("export", "geoparquet")]
    assert workspace.run().ok and workspace.steps() == []
    file = workspace.store / "exports/daily/daily.parquet"
    for row, granule in zip(exported(workspace), files, strict=True):
        with rasterio.open(granule) as raster:
            bounds = transform_bounds(raster.crs, "EPSG:4326", *raster.bounds)
        assert shapely.from_wkb(row["geometry"]).bounds == pytest.approx(bounds, abs=1e-6)
        assert list(row["bbox"].values()) == pytest.approx(bounds, abs=1e-6)
        assert (row["title"], row["datetime"].date()) == (granule.name, date(2024, 3, 1))
        assert (file.parent / row["assets"]["mosaic"]["href"]).samefile(
            workspace.path("2024-03-01")
        )
    assert pq.read_metadata(file).metadata.keys() >= {b"geo", b"stac-geoparquet"}

    workspace.granule("c_20240302")
    assert workspace.run().ok
    assert [row["title"] for row in exported(workspace)] == ["c_20240302.tif"]

    file.write_bytes(file.read_bytes()[:-20])
    project = strandline.load_project(workspace.file)
    assert "daily.parquet is damaged" in str(strandline.verify(project).findings)
    assert "behind" in str(strandline.status(project))
    assert workspace.run().ok and len(exported(workspace)) == 1


@pytest.mark.parametrize(
    ("place", "inside", "outside"),
    [
        ({"crs": "EPSG:32660", "origin": (600e3, 7e6), "cell": 5e3}, (-179.5, 62.6), (0, 62.6)),
        ({"crs": "EPSG:3413", "origin": (-5e5, 5e5), "cell": 5e4}, (10, 89.9), (10, 70)),
        ({"crs": "EPSG:4326", "origin": (-180, 90), "cell": 9}, (10, 89.9), (10, 0)),
    ],
    ids=["across 180", "over the pole", "global"],
)
def test_a_footprint_is_true_in_degrees(workspace, place, inside, outside):
    shape = (20, 40) if place["crs"] == "EPSG:4326" else (20, 20)
    write_tif(workspace.folder / "scenes/a_20240301.tif", flat(1, shape), **place)
    grid = {"crs": "EPSG:3413", "resolution": 25e3, "bounds": [-4e6, -4e6, 4e6, 4e6]}
    workspace.declare(grid=grid, export=["geoparquet"])
    assert workspace.run().ok
    outline = shapely.from_wkb(exported(workspace)[0]["geometry"])
    assert shapely.contains_xy(outline, *inside) and not shapely.contains_xy(outline, *outside)


def test_another_format_is_refused(workspace):
    workspace.declare(export="csv")
    with pytest.raises(strandline.StrandlineError, match="takes only geoparquet"):
        workspace.plan()
