"""Another run prunes a mosaic's day while this one is reading its COG."""

import itertools
import json
import shutil

import pytest
import shapely

from strandline.raster.cog.reader import Cog
from strandline.store.folder import Folder
from tests.cubes.edits import add, held, own
from tests.support.projects import GRID
from tests.support.services import query

READERS = {
    "cube": {"type": "cube", "mosaic": "daily"},
    "zonal": {"type": "zonal", "mosaic": "daily", "zones": "zones.geojson", "key": "code"},
}


def prune_at(moment, workspace, patch):
    """Delete the first day just before its COG is read for the nth time. Returns its folder."""
    folder, reads = workspace.path("2024-03-01").parent, itertools.count()

    def watch(owner, name):
        real = getattr(owner, name)

        def read(self, *arguments, **options):
            if "20240301_COG" in str(arguments) and next(reads) == moment:
                shutil.rmtree(folder)
            return real(self, *arguments, **options)

        patch.setattr(owner, name, read)

    for each in ((Cog, "__init__"), (Folder, "read"), (Folder, "stat")):
        watch(*each)
    return folder


@pytest.mark.parametrize("kind", [*READERS, "export"])
def test_the_day_is_passed_over_at_any_moment(workspace, monkeypatch, kind):
    square = shapely.box(500_010, 5_999_900, 500_040, 5_999_930).__geo_interface__
    crs = {"type": "name", "properties": {"name": GRID["crs"]}}
    zone = {"type": "Feature", "crs": crs, "properties": {"code": "a"}, "geometry": square}
    (workspace.folder / "zones.geojson").write_text(json.dumps(zone))
    daily = {"type": "mosaic", "source": {"type": "files", "path": "scenes"}, "grid": GRID}
    add(workspace, 1, 2)
    workspace.write(products={"daily": daily})
    assert workspace.run().ok
    (workspace.folder / "scenes/a_20240301.tif").unlink()
    built = shutil.copytree(workspace.store, workspace.folder / "built")
    if kind == "export":
        workspace.write(products={"daily": daily | {"export": "geoparquet"}})
    else:
        workspace.write(products={"daily": daily, "series": READERS[kind]})
    for moment in itertools.count():
        shutil.rmtree(workspace.store)
        shutil.copytree(built, workspace.store)
        (workspace.folder / "strandline.gpkg").unlink(missing_ok=True)
        with monkeypatch.context() as patch:
            folder = prune_at(moment, workspace, patch)
            report = workspace.run()
        assert report.ok, (moment, report)
        if kind == "cube":
            assert held(workspace) in (own(2), own(1, 2))
        elif kind == "zonal":
            assert query(workspace, "SELECT mean FROM series") in ([(2,)], [(1,), (2,)])
        if folder.exists():
            break
    assert moment > 2
