"""A zonal table through new days, pruning and edits, on both databases."""

import json
import shutil

import pytest
import shapely

import strandline
from strandline.core.executing import run_task
from strandline.remote.access import side_files
from strandline.remote.packing import pack, unpack
from tests.support.projects import GRID
from tests.support.stored import project_of, status

# Which edits are refused does not depend on the database.
one_database = pytest.mark.parametrize("database_address", ["geopackage"], indirect=True)


class Farm:
    """A mosaic that keeps two days, each of one value, and square fields on it."""

    def __init__(self, workspace, address, database):
        self.workspace, self.address, self.database, self.day = workspace, address, database, 0
        self.draw(a=0, b=2)
        self.declare()

    def draw(self, file="fields.geojson", **columns):
        def feature(code, col):
            square = shapely.box(500_010 + 30 * col, 5_999_900, 500_040 + 30 * col, 5_999_930)
            properties = {"code": code, "number": ord(code)}
            return {
                "type": "Feature",
                "properties": properties,
                "geometry": square.__geo_interface__,
            }

        crs = {"type": "name", "properties": {"name": GRID["crs"]}}
        features = [feature(*each) for each in columns.items()]
        text = json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
        (self.workspace.folder / file).write_text(text)

    def declare(self, name="series", mosaic=None, more=None, **settings):
        self.name = name
        scenes, fields = ({"type": "files", "path": e} for e in ("scenes", "fields.geojson"))
        products = {
            name: {"type": "zonal", "mosaic": "daily", "zones": "fields", "key": "code"} | settings,
            "daily": {"type": "mosaic", "source": scenes, "grid": GRID, "keep": 2} | (mosaic or {}),
            "fields": {"type": "layer", "source": fields, "crs": GRID["crs"]},
        }
        self.workspace.write(database=self.address, products=products | (more or {}))

    def advance(self, days=1):
        for self.day in range(self.day + 1, self.day + days + 1):  # noqa: B020
            self.workspace.granule(f"2024010{self.day}", self.day)

    def run(self, **options):
        """A run that must succeed and leave nothing to do. Returns what it said."""
        report = self.workspace.run(**options)
        assert report.ok, report
        assert self.workspace.steps() == []
        assert strandline.verify(self.project, self.name).findings == []
        return " ".join(" ".join([each.message, *each.notes]) for each in report.outcomes)

    def refusal(self):
        before, report = self.rows("ogc_fid, mean"), self.workspace.run()
        assert self.rows("ogc_fid, mean") == before
        return " ".join(
            e.message for e in (*report.plan.errors, *report.failures) if e.product == "series"
        )

    @property
    def project(self):
        return project_of(self.workspace)

    def rows(self, columns, table="series"):
        return sorted(self.database.query(f"SELECT {columns} FROM {table}"))

    def means(self, key="code", table="series"):
        return " ".join(f"{code}{mean:.0f}" for code, mean in self.rows(f"{key}, mean", table))


@pytest.fixture
def farm(workspace, database_address, database):
    """Three days in the table, of which the first has lost its COG."""
    farm = Farm(workspace, database_address, database)
    farm.advance(2)
    assert "4 rows in 2 periods" in farm.run()
    farm.advance()
    assert "2 rows in 1 period" in farm.run()
    assert not workspace.path("2024-01-01").exists()
    return farm


def test_only_what_changed_is_computed_and_archived_rows_stay(farm):
    ids = set(farm.rows("ogc_fid, code, date"))
    farm.draw(a=0, b=4, c=6)
    said = farm.run()
    assert "4 rows in 2 periods" in said
    assert "b: redrawn, but the old outline holds in 1 period" in said
    assert {row for row in ids if row[1] == "a"} < set(farm.rows("ogc_fid, code, date"))
    farm.workspace.granule("20240103", 7)
    farm.draw(a=0, c=6)
    assert "b: removed, but kept in 1 period" in farm.run()
    assert farm.means() == "a1 a2 a7 b1 c2 c7"
    farm.run(force=True)
    assert farm.means() == "a1 a2 a7 b1 c2 c7"
    farm.declare(prune=True)
    farm.run()
    assert farm.means() == "a1 a2 a7 c2 c7"
    farm.draw(x=0, y=6)
    assert "has lost 2 of its 2 zones" in farm.refusal()


def test_a_new_key_and_a_new_name_carry_every_row(farm):
    farm.declare(key="number")
    farm.run()
    assert farm.means("number") == "971 972 973 981 982 983"
    farm.declare("renamed")
    farm.run()
    strandline.adopt(farm.project, "renamed", "series")
    farm.run()
    assert farm.means(table="renamed") == "a1 a2 a3 b1 b2 b3"
    assert not farm.database.exists("series")


@one_database
def test_other_zones_need_the_users_word(farm):
    farm.draw("other.geojson", a=8, b=10)
    farm.declare(zones="other.geojson")
    assert "have other outlines" in farm.refusal()
    strandline.adopt(farm.project, "series")
    farm.run()
    assert farm.means() == "a1 a2 a3 b1 b2 b3"
    farm.draw("other.geojson", a=8)
    farm.declare(zones="other.geojson", key="number")
    assert "are keyed by code" in farm.refusal()
    strandline.adopt(farm.project, "series")
    farm.run()
    assert farm.means("number") == "971 972 973 b1"


@one_database
@pytest.mark.parametrize("way", ["adopt", "allow_shrink"])
def test_another_quantity_is_not_mixed_with_archived_rows(farm, way):
    shutil.move(farm.workspace.folder / "scenes", farm.workspace.folder / "others")
    farm.declare(mosaic={"source": {"type": "files", "path": "others"}})
    (farm.workspace.folder / "others/20240101.tif").unlink()
    farm.workspace.granule("../others/20240102", 4)
    farm.workspace.granule("../others/20240103", 5)
    assert "hold another quantity" in farm.refusal()
    if way == "adopt":
        strandline.adopt(farm.project, "series")
    farm.run(allow_shrink=way != "adopt")
    assert farm.means() == ("a1 a4 a5 b1 b4 b5" if way == "adopt" else "a4 a5 b4 b5")


@one_database
def test_another_mosaic_does_not_overwrite_archived_rows(farm):
    shutil.copytree(farm.workspace.folder / "scenes", farm.workspace.folder / "others")
    other = {"type": "mosaic", "source": {"type": "files", "path": "others"}}
    zonal = {"type": "zonal", "mosaic": "other", "zones": "fields", "key": "code"}
    farm.declare(more={"other": other, "series": zonal})
    farm.workspace.run("other")
    assert "its rows of 2024-01-01 hold another quantity" in farm.refusal()


@one_database
def test_a_period_is_computed_before_its_cog_is_pruned(farm):
    farm.advance()
    assert farm.workspace.run("daily").ok
    assert status(farm.workspace)["series"]["state"] == "behind"
    farm.advance(2)
    farm.run()
    assert farm.means() == "a1 a2 a3 a4 a5 a6 b1 b2 b3 b4 b5 b6"
    line = status(farm.workspace)["series"]
    assert (line["state"], line["count"], line["newest"]) == ("ok", 12, "2024-01-06")


@one_database
@pytest.mark.parametrize("cause", ["alone", "failing", "paused"])
def test_keep_leaves_no_gap_in_the_table(farm, cause):
    cube = {"cube": {"type": "cube", "mosaic": "daily"}} if cause == "paused" else {}
    farm.declare(key="nothing" if cause == "failing" else "code")
    for _ in range(3):
        farm.advance()
        if cause != "paused":
            assert farm.workspace.run(*["daily"] * (cause == "alone")).ok == (cause == "alone")
    assert not farm.workspace.path("2024-01-03").exists() or cause == "paused"
    farm.declare(more=cube)
    farm.run()
    assert farm.means() == "a1 a2 a3 a4 a5 a6 b1 b2 b3 b4 b5 b6"
    assert not farm.workspace.path("2024-01-04").exists()


@one_database
def test_a_worker_that_cannot_see_the_table_keeps_an_unread_cog(farm):
    for _ in range(2):
        farm.advance()
        assert farm.workspace.run("daily").ok
    farm.advance()
    plan = farm.workspace.plan()
    for task in (each for each in plan if each.products == ("daily",)):
        [outcome] = run_task(*unpack(pack(task, plan.context))).outcomes
        assert outcome.status != "failed"
    assert farm.workspace.path("2024-01-04").exists()
    assert farm.workspace.run("daily", allow_shrink=True).ok
    assert not farm.workspace.path("2024-01-04").exists()


@one_database
def test_rows_follow_the_mosaics_period(farm):
    farm.declare(mosaic={"period": "month", "overlap": "mean"})
    assert "period changed" in farm.refusal()
    farm.run(allow_shrink=True)
    assert farm.rows("code, date, mean") == [("a", "2024-01-01", 2), ("b", "2024-01-01", 2)]


@one_database
def test_verify_finds_lost_rows_and_its_repairs_work(farm):
    with farm.database.transaction():
        farm.database.execute("DELETE FROM series WHERE code = 'b'")
    findings = strandline.verify(farm.project).findings
    assert [each.command[0] for each in findings] == ["run", "adopt"]
    strandline.adopt(farm.project, "series")
    farm.run(force=True)
    assert farm.means() == "a1 a2 a3 b2 b3"


def test_it_is_exported_and_lies_between_two_queries(farm):
    more = {
        "some": {"type": "sql", "query": "SELECT code, geom FROM fields"},
        "peaks": {
            "type": "sql",
            "query": "SELECT code, max(mean) AS mean FROM series GROUP BY code",
        },
    }
    farm.declare(zones="some", more=more, export=["csv", "geoparquet", "geojson", "geopackage"])
    farm.run()
    assert farm.means(table="peaks") == "a3 b3"
    lines = (farm.workspace.store / "exports/series/series.csv").read_text().splitlines()
    assert lines[1].startswith("1,a,2024-01-01,1,1.0,1.0,1.0,0.0,")


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("a,POINT (15 54)\na,POINT (15 55)", "several zones with the same code (a)"),
        ("a,", "zones.csv has no geometry"),
        (",POINT (15 54)", "1 zone(s) of zones.csv have no code"),
        ('a,"LINESTRING (15 54, 15 55)"', "has lines (a)"),
    ],
)
def test_bad_zones_are_explained(workspace, rows, said):
    (workspace.folder / "zones.csv").write_text(
        f"code,wkt\n{rows}\n".replace("P", "SRID=4326;P").replace("LI", "SRID=4326;LI")
    )
    farm = Farm(workspace, "strandline.gpkg", None)
    farm.declare(zones="zones.csv")
    farm.advance()
    [failure] = workspace.run().failures
    assert said in failure.message


def test_a_platform_is_told_of_a_local_file_of_zones(workspace):
    farm = Farm(workspace, "strandline.gpkg", None)
    assert list(side_files(farm.project, ["series"])) == []
    farm.declare(zones="fields.geojson")
    assert [key for key, _ in side_files(farm.project, ["series"])] == ["zones"]
