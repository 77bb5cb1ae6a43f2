"""Rows go only when that is plainly meant."""

import psycopg
import pytest

import strandline
from tests.standins.arcgis import ArcGis
from tests.support.geopackages import needs_gdal
from tests.support.points import names_in, write_points
from tests.support.services import query

MODES = [{"mode": "overwrite"}, {"mode": "append"}, {"key": "name"}]
MANY = "abcdefghijkl"


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_header_or_a_short_tail_does_not_wipe_a_files_rows(towers, mode):
    towers.declare(**mode)
    towers.csv("a.csv", *MANY)
    towers.run()
    ids = towers.ids()
    for tail, said in (("", "gives no rows"), ("l", "gives only 1 row, and gave 12")):
        towers.csv("a.csv", *tail)
        [failure] = towers.failures(force=bool(tail))
        assert said in failure and "--allow-shrink" in failure
        assert towers.ids() == ids
    towers.csv("a.csv", *MANY[:9])
    towers.run()
    assert towers.names() == MANY[:9]
    towers.csv("a.csv")
    towers.run(allow_shrink=True)
    assert towers.names() == ""


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_rotated_file_hands_its_rows_on(towers, mode):
    towers.declare(**mode)
    current = towers.csv("a.csv", *MANY, height=1.5, seen="2024-01-02")
    towers.run()
    current.rename(towers.folder / "a.1.csv")
    towers.csv("a.csv", "z", height=2, seen="2024-01-03")
    towers.run()
    assert towers.names() == f"{MANY}z"


def test_a_narrower_condition_needs_no_flag_unless_it_leaves_nothing(towers):
    towers.csv("a.csv", *MANY)
    towers.run()
    towers.declare(where="name = 'typo'")
    assert "no rows with these settings" in towers.failures()[0]
    towers.declare(where="name = 'a'")
    towers.run()
    assert towers.names() == "a"


@pytest.mark.parametrize("mode", [*MODES, {"table_template": "{}"}], ids=str)
def test_pruning_stops_when_most_files_vanish(towers, mode):
    def stored():
        tables = MANY if "table_template" in mode else ["towers"]
        return "".join(map(towers.names, tables))

    towers.declare(prune=True, **mode)
    paths = [towers.csv(f"{name}.csv", name) for name in MANY]
    towers.run()
    for typo, said in (("a*", "would leave 1 of 12 rows"), ("*.cvs", "lists no vector files")):
        towers.declare(prune=True, match=typo, **mode)
        # A template's tables are left alone when their files no longer match.
        if "table_template" not in mode or typo == "*.cvs":
            assert said in towers.failures()[0]
        assert stored() == MANY
    towers.declare(prune=True, **mode)
    paths.pop().unlink()
    towers.run()
    for path in paths[1:]:
        path.unlink()
    assert "--allow-shrink" in towers.failures()[0]
    assert stored() == MANY[:-1]
    towers.run(allow_shrink=True)
    assert stored() == "a"


def test_a_snapshot_replaces_the_last_unless_it_is_cut_short(towers):
    towers.declare(prune=True)
    towers.csv("1.csv", *MANY)
    towers.run()
    (towers.folder / "1.csv").unlink()
    towers.csv("2.csv", "z")
    assert towers.failures()
    assert towers.names() == MANY
    towers.csv("2.csv", *MANY[1:], "z")
    towers.run()
    assert towers.names() == f"{MANY[1:]}z"


def test_an_emptied_inbox_is_no_fault_and_a_typo_is(towers):
    towers.declare(mode="append")
    path = towers.csv("a.csv", "a")
    towers.run()
    towers.declare(mode="append", match="*.cvs")
    assert "lists no vector files" in towers.failures()[0]
    path.unlink()
    towers.declare(mode="append")
    towers.run()
    assert towers.names() == "a"


@pytest.mark.parametrize("before", [{"key": "name"}, {"mode": "append"}], ids=str)
@pytest.mark.parametrize(("site", "left"), [("north", "c"), ("south", "abc")])
def test_a_new_key_does_not_drop_the_rows_of_vanished_files(towers, before, site, left):
    towers.declare(**before)
    gone = towers.csv("1.csv", "a", "b", site="north")
    towers.csv("2.csv", "c", site=site)
    towers.run()
    gone.unlink()
    ids = towers.ids()
    towers.declare(key="site")
    assert "would delete rows of 1.csv" in towers.failures()[0]
    assert towers.ids() == ids
    towers.run(allow_shrink=True)
    assert towers.names() == left


def test_a_new_key_does_not_drop_the_rows_of_a_file_that_fails(towers):
    towers.csv("1.csv", "a", site="north")
    towers.csv("2.csv", "b", site="north")
    towers.run()
    towers.csv("1.csv")
    towers.declare(key="site")
    assert "would delete rows of 1.csv" in towers.failures()[0]
    assert towers.names() == "ab"


@needs_gdal
def test_taking_over_a_table_is_guarded_too(towers):
    towers.ogr2ogr(towers.csv("a.csv", "x"), "-a_srs", "EPSG:4326")
    towers.declare(mode="overwrite")
    towers.csv("a.csv")
    assert "the files have no rows" in towers.failures()[0]
    towers.declare(mode="append", already_loaded=False)
    towers.csv("a.csv", "a")
    gone = towers.csv("b.csv", "b")
    towers.run()
    gone.unlink()
    towers.declare(mode="overwrite")
    assert "would delete rows of b.csv" in towers.failures()[0]
    assert towers.names() == "abx"
    towers.run(allow_shrink=True)
    assert towers.names() == "a"


def test_load_overwrites_with_a_smaller_file_and_not_with_an_empty_one(
    tmp_path, database_address, database
):
    for name, rows, is_ok in (("1.csv", MANY, True), ("2.csv", "", False), ("3.csv", "z", True)):
        file = write_points(tmp_path / name, *rows)
        report = strandline.load(file, database=database_address, table="t", mode="overwrite")
        assert report.ok == is_ok
        assert names_in(database, "t") == list(rows or MANY)


def test_a_service_with_no_features_keeps_its_rows(serve, workspace):
    server = serve(ArcGis({"name": "String"}, "Point"))
    server.add({"x": 1, "y": 2}, name="a")
    workspace.write(products={"wells": {"type": "layer", "source": server.source()}})
    assert workspace.run().ok
    server.features.clear()
    [failure] = workspace.run().failures
    assert "gives no features" in failure.message and "geojsonl" not in failure.message
    assert query(workspace, "SELECT name FROM wells") == [("a",)]
    assert workspace.run(allow_shrink=True).ok
    assert query(workspace, "SELECT name FROM wells") == []


@pytest.mark.parametrize("database_address", ["postgis"], indirect=True)
class TestAnOlderSnapshot:
    @pytest.fixture
    def reader(self, towers):
        towers.csv("a.csv", "a", depth=10)
        towers.csv("b.csv", "b", depth=11)
        with psycopg.connect(towers.address) as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            yield connection

    @pytest.mark.parametrize("mode", MODES, ids=str)
    @pytest.mark.parametrize("depth", [10.5, "deep"])
    def test_finds_every_row_after_a_type_changes(self, towers, reader, mode, depth):
        towers.declare(**mode)
        towers.run()
        towers.by_hand("CREATE VIEW seen AS SELECT * FROM towers")
        reader.execute("SELECT 1")
        towers.csv("a.csv", "a", depth=depth)
        towers.run()
        found = reader.execute("SELECT name, depth::text, ST_Y(geom) FROM seen ORDER BY 1")
        assert found.fetchall() == [("a", str(depth), 60.5), ("b", "11", 60.5)]

    def test_holds_up_the_change_of_a_table_that_others_refer_to(self, towers, reader):
        towers.run()
        towers.by_hand("CREATE TABLE visits (tower bigint REFERENCES towers)")
        reader.execute("SELECT 1")
        towers.csv("a.csv", "a", depth=10.5)
        assert str(reader.info.backend_pid) in towers.failures()[0]
        assert reader.execute("SELECT count(*) FROM towers").fetchall() == [(2,)]
        reader.rollback()
        towers.run()


def test_a_new_key_that_merges_most_rows_needs_the_flag(towers):
    towers.csv("a.csv", *MANY, kind="mast")
    towers.run()
    towers.declare(key="kind")
    assert "would leave 1 of 12 rows" in towers.failures()[0]
    assert towers.names() == MANY
    assert "0 changed and 11 removed" in str(towers.workspace.run(allow_shrink=True).outcomes)
    assert towers.names() == "l"


@pytest.mark.parametrize("mode", MODES[1:], ids=str)
def test_an_export_that_rolls_on_does_not_take_its_rows_along(towers, mode):
    more = {"seen": "2024-01-02T03:04:05.678912Z", "height": 1.1, "is_lit": "true"}
    more |= {"built": "2020-05-06", "opens": "08:30:00", "checked": "2024-01-02T03:04:05"}
    towers.declare(**mode)
    towers.csv("a.csv", *MANY[:10], **more)
    towers.run()
    towers.csv("a.csv", *MANY, **more)
    towers.run()
    file = towers.csv("a.csv", *"mnopqrstuvwx", **more)
    assert "now holds none of its 12" in towers.failures()[0]
    assert towers.names() == MANY
    file.rename(file.with_name("b.csv"))
    towers.run()
    assert towers.names() == f"{MANY}mnopqrstuvwx"


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_layer_that_prunes_follows_an_export_that_rolls_on(towers, mode):
    towers.declare(**mode, prune=True)
    for names in (MANY, "mnopqrstuvwx"):
        towers.csv("a.csv", *names)
        towers.run()
    assert towers.names() == "mnopqrstuvwx"


def test_every_row_of_a_key_can_be_corrected(towers):
    towers.declare(key="name")
    for height in (1, 2.5):
        towers.csv("a.csv", *MANY, height=height)
        towers.run()
    assert towers.names() == MANY


@pytest.mark.parametrize(("after", "stored"), [("abcd", "abcd"), ("abxy", "aabbcxy")])
def test_a_renamed_file_that_has_grown_is_not_appended_twice(towers, after, stored):
    towers.declare(mode="append")
    file = towers.csv("a.csv", *"abc")
    towers.run()
    file.unlink()
    towers.csv("b.csv", *after)
    towers.run()
    assert "".join(sorted(towers.names())) == stored


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("column", ["height", "owner"])
def test_a_whole_column_can_be_corrected(towers, mode, column):
    towers.declare(**mode)
    for value in {"height": (10.5, 3.2), "owner": ("ACME", "Acme Ltd")}[column]:
        towers.csv("a.csv", *MANY, seen="2024-01-02", **{column: value})
        towers.run()
    assert towers.rows(column) == [(value,)] * len(MANY)


def test_the_next_day_at_the_same_sites_is_no_correction(towers):
    towers.declare(mode="append")
    towers.csv("a.csv", *MANY, seen="2024-01-02")
    towers.run()
    towers.csv("a.csv", *MANY, seen="2024-01-03")
    assert "now holds none of its 12 rows" in towers.failures()[0]


def test_every_third_key_can_be_deleted(towers):
    names = [f"n{number}" for number in range(1200)]
    towers.declare(key="name")
    towers.csv("a.csv", *names)
    towers.run()
    towers.csv("a.csv", *(name for at, name in enumerate(names) if at % 3))
    towers.run()
    assert len(towers.rows("name")) == 800


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_file_that_breaks_off_in_a_row_is_not_a_correction(towers, mode):
    towers.declare(**mode)
    whole = towers.csv("a.csv", *MANY).read_text()
    towers.run()
    ten_rows = whole[: whole.index("\nk,")]
    towers.write("a.csv", ten_rows.removesuffix(".5"))
    assert "breaks off in the middle of row 10 of 12" in towers.failures()[0]
    assert towers.names() == MANY
    towers.write("a.csv", ten_rows)
    towers.run()
    assert towers.names() == MANY[:10]
