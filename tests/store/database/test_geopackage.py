"""A GeoPackage, as GDAL and plain SQLite see it."""

import errno
import re
import sqlite3
import subprocess
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
import shapely

from strandline.errors import DatabaseError
from strandline.formats import wkb_arrays
from strandline.store.database.schema import Geometry, Table
from tests.support.geopackages import assert_sound, assert_valid, needs_gdal, ogrinfo

WELLS = Table("wells", {"n": "int", "seen": "timestamptz"}, "fid", Geometry(type="Point"))


@pytest.fixture
def database_address(tmp_path):
    return str(tmp_path / "strandline.gpkg")


def wells(places):
    seen = [datetime(2024, 1, 2, tzinfo=UTC)] * len(places)
    shapes = pa.array(shapely.to_wkb(shapely.points(places)), pa.binary())
    return [pa.record_batch({"n": np.arange(len(places)), "seen": seen, "geom": shapes})]


@pytest.mark.parametrize("counts", [(1, 50, 1), (52,), (3000, 7, 3000), (70_000,)])
def test_the_tree_finds_what_a_scan_finds(database, database_address, counts):
    places = np.random.default_rng(1).uniform(-80, 80, (sum(counts), 2))
    database.ensure(WELLS)
    for part in np.split(places, np.cumsum(counts)[:-1]):
        with database.transaction():
            database.insert(WELLS, wells(part))
    assert_sound(database_address)
    box = "minx <= 40 AND maxx >= -10 AND miny <= 70 AND maxy >= 5"
    found = database.query(f"SELECT id - 1 FROM rtree_wells_geom WHERE {box} ORDER BY 1")
    inside = ((places >= (-10, 5)) & (places <= (40, 70))).all(axis=1)
    assert [row[0] for row in found] == np.flatnonzero(inside).tolist()
    extent = database.query("SELECT min_x, min_y, max_x, max_y FROM gpkg_contents")
    assert extent == [(*places.min(axis=0), *places.max(axis=0))]


MIXED = Table("mixed", {"a": "text", "b": "int", "c": "binary", "d": "float", "e": "bool"}, "id")


def mixed(count, seed=0, longest=300):
    """Rows with nulls, every size of integer, and texts of many lengths."""
    dice = np.random.default_rng(seed)
    columns = {
        "a": ["é" * n for n in dice.integers(0, 70, count)],
        "b": dice.integers(-(2**63), 2**63 - 1, count) >> dice.integers(0, 64, count),
        "c": [dice.bytes(n) for n in (longest, *dice.integers(0, 9, count - 1))],
        "d": np.where(dice.random(count) < 0.9, dice.normal(0, 1e9, count), [np.inf]),
        "e": dice.random(count) < 0.5,
    }
    is_null = (dice.random((5, count)) < 0.2) & (np.arange(count) > 0)
    arrays = [
        pa.array(each, mask=mask) for each, mask in zip(columns.values(), is_null, strict=True)
    ]
    return pa.record_batch(arrays, list(columns))


def assert_holds(address, batches):
    with closing(sqlite3.connect(address)) as plain:
        rows = plain.execute("SELECT a, b, c, d, e FROM mixed ORDER BY id").fetchall()
    assert rows == [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
    assert_sound(address)


def test_bulk_rows_keep_their_values_and_order(database, database_address, tmp_path, monkeypatch):
    monkeypatch.setattr("strandline.store.database.geopackage.bulk._LEAVES_A_FILE", 8)
    # Few rows, a row that only just fits in a page and one that does not, and rows of one page.
    batches = [mixed(9000)[7:], mixed(5), mixed(3000, 1, 65_300), mixed(3000, 2, 65_500)]
    batches += [pa.record_batch({n: pa.nulls(2100) for n in MIXED.columns})]
    database.rebuild(MIXED, batches, {})
    assert_holds(database_address, batches)
    database.close()
    assert [path.name for path in tmp_path.iterdir()] == ["strandline.gpkg"]


def test_a_transaction_takes_any_number_of_bulk_inserts(database, database_address):
    batches = [mixed(2000, seed) for seed in range(13)]
    database.ensure(MIXED)
    with pytest.raises(KeyError), database.transaction():
        database.insert(MIXED, batches)
        raise KeyError
    with database.transaction():
        with pytest.raises(KeyError), database.transaction():
            database.insert(MIXED, batches)
            database.execute("CREATE TABLE undone (n)")
            raise KeyError
        for batch in batches:
            database.insert(MIXED, [batch])
    assert_holds(database_address, batches)
    assert {row[1] for row in database.query("PRAGMA database_list")} <= {"main", "temp"}


def test_nothing_is_written_after_a_full_disk_has_undone_the_transaction(database):
    database.ensure(MIXED)
    database.execute(f"PRAGMA max_page_count = {database.value('PRAGMA page_count') + 5}")
    with pytest.raises(DatabaseError, match="is full"), database.transaction():
        with suppress(DatabaseError), database.transaction():
            database.execute("INSERT INTO mixed (c) VALUES (zeroblob(1000000))")
        database.annotate("mixed", {"rows": 1})
    assert database.stamp("mixed").metadata == {}


def test_no_room_for_bulk_rows_is_put_down_to_the_databases_disk(database, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("strandline.store.database.geopackage.pages.write_table", fill_the_disk)
    with pytest.raises(DatabaseError, match=r"strandline\.gpkg: database or disk is full"):
        database.rebuild(MIXED, [mixed(3000)], {})


@pytest.mark.parametrize("longest", [0, 65_400, 65_600, 73_800, 300_000])
def test_a_whole_result_is_read_as_its_rows_are(database, longest, monkeypatch):
    monkeypatch.setattr("strandline.store.database.geopackage.records._LEAVES_AT_ONCE", 3)
    batches = [mixed(count, count, longest) for count in (4000, 1, 9)]
    database.rebuild(MIXED, batches, {})
    monkeypatch.setattr(database, "read", None)
    sql = "SELECT a, b, c, d, e FROM mixed"
    found = pa.Table.from_batches(database.read_all(sql, MIXED.columns))
    found.validate(full=True)
    assert found == pa.Table.from_batches(batches)
    assert database.read_all(f"{sql} WHERE id < 0", MIXED.columns) == []
    [numbers] = database.read_all("VALUES (0), (1), (-2), (0.5), (NULL)", {"n": "float"})
    assert numbers["n"].to_pylist() == [0, 1, -2, 0.5, None]


@pytest.mark.parametrize(("value", "kind"), [("0.5", "int"), ("'x'", "float"), ("7", "text")])
def test_a_value_of_another_type_is_never_misread(database, value, kind):
    database.ensure(MIXED)
    with pytest.raises(pa.ArrowException):
        list(database.read_all(f"SELECT {value}", {"n": kind}))


def test_bounds_agree_with_shapely():
    ring = "(0 0, 4 -1, 4 4, 0 0)"
    shapes = shapely.from_wkt(
        [
            *("POINT (9 9)", "POINT Z (1 2 3)", None, "POINT EMPTY", "LINESTRING (3 1, -2 5, 0 0)"),
            *("LINESTRING Z (3 1 9, -2 5 9)", "LINESTRING EMPTY", "POLYGON EMPTY"),
            *(f"POLYGON ({ring})", f"POLYGON ({ring}, (2 1, 3 1, 3 2, 2 1))"),
            *(f"MULTIPOLYGON (({ring}))", "GEOMETRYCOLLECTION (POINT (7 8))"),
        ]
    )
    column = pa.array(shapely.to_wkb(shapes, flavor="iso")).slice(1)
    np.testing.assert_array_equal(
        wkb_arrays.bounds(column), shapely.bounds(shapes[1:])[:, [0, 2, 1, 3]]
    )


@needs_gdal
def test_gdal_accepts_it_and_can_edit_it(database, database_address, tmp_path):
    places = np.random.default_rng(2).uniform(-80, 80, (300, 2))
    database.rebuild(WELLS, wells(places), {})
    database.put_receipt("a", "b")
    wide = replace(WELLS, columns={"n": "float", "seen": "timestamptz"})
    with database.transaction():
        database.alter(replace(wide, geometry=Geometry(type="MultiPoint")))
        database.delete("wells", "n >= 200")
        polar = Geometry(srid=database.srid("+proj=laea +lat_0=71 +datum=WGS84"))
        database.create(Table("polar", {}, "fid", polar))
    database.close()
    assert [path.name for path in tmp_path.iterdir()] == ["strandline.gpkg"]
    assert_valid(database_address)
    assert re.findall(r"\d: (\w+)", ogrinfo(database_address)) == ["wells", "polar"]
    assert "Feature Count: 200" in ogrinfo("-so", database_address, "wells")
    inside = (places[:200] > 0).all(axis=1).sum()
    near = ogrinfo("-so", "-spat", 0, 0, 90, 90, database_address, "wells")
    assert f"Feature Count: {inside}\n" in near
    for sql in (
        "INSERT INTO wells (geom) SELECT geom FROM wells WHERE n < 60",
        "UPDATE wells SET geom = (SELECT geom FROM wells WHERE n = 0) WHERE n = 1",
        "UPDATE wells SET geom = NULL WHERE n = 2",
        "UPDATE wells SET fid = 1000 WHERE n = 3",
        "DELETE FROM wells WHERE n > 100",
    ):
        subprocess.run(["ogrinfo", "-q", database_address, "-sql", sql], check=True)
    assert "Feature Count: 161" in ogrinfo("-so", database_address, "wells")
    assert_valid(database_address)


def test_another_sqlite_file_is_left_alone(database, database_address):
    with closing(sqlite3.connect(database_address)) as plain:
        plain.execute("CREATE TABLE notes (text)")
    with pytest.raises(DatabaseError, match="is not a GeoPackage"):
        database.ensure(WELLS)
