"""What both databases do alike."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, time

import pyarrow as pa
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import arrow_type
from strandline.store.database import open_database
from strandline.store.database.base import as_time
from strandline.store.database.schema import Geometry, Table, quote, quote_all

NOON = datetime(2024, 5, 1, 12, 0, 0, 250_000, UTC)
SAMPLES = {
    "bool": (True, "true"),
    "int": (-(2**63), "-9223372036854775808"),
    "float": (0.1 + 0.2, "0.30000000000000004"),
    "date": (date(1969, 7, 20), "1969-07-20"),
    "time": (time(23, 59, 1), "23:59:01"),
    "timestamp": (datetime(1999, 1, 2, 3, 4, 50), "1999-01-02T03:04:50"),  # noqa: DTZ001
    "timestamptz": (NOON, "2024-05-01T12:00:00.25Z"),
    "binary": (b"\0\xff", "00ff"),
    "json": ('{"a": [1]}', '{"a": [1]}'),
}
VALUES = {
    "bool": st.booleans(),
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(allow_nan=False),
    "text": st.text(st.characters(codec="utf-8", exclude_characters="\0")),
    "date": st.dates(),
    "time": st.times(),
    "timestamp": st.datetimes(),
    "timestamptz": st.datetimes(timezones=st.just(UTC)),
    "binary": st.binary(),
    "json": st.lists(st.integers()).map(json.dumps),
}
LEVELS = Table("levels", {"site": "int", "time": "timestamptz", "value": "float"}, key=("site",))


def rows_of(database, table):
    sql = f"SELECT {quote_all(table.columns)} FROM {quote(table.name)} ORDER BY {table.id or 1}"
    return [row for batch in database.read(sql, table.columns) for row in batch.to_pylist()]


def levels(*rows):
    return [pa.RecordBatch.from_pylist([dict(zip(LEVELS.columns, r, strict=True)) for r in rows])]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.fixed_dictionaries({k: st.none() | v for k, v in VALUES.items()}), max_size=9))
def test_every_kind_comes_back_as_it_went_in(database, rows):
    table = Table("kinds", {kind: kind for kind in VALUES}, id="id")
    schema = pa.schema([(kind, arrow_type(kind)) for kind in VALUES])
    database.rebuild(table, [pa.RecordBatch.from_pylist(rows, schema).slice(1)], {})
    assert rows_of(database, table) == rows[1:]
    assert database.describe("kinds") == table


def test_batches_of_one_insert_may_have_different_columns(database):
    table = Table("mixed", {"a": "int", "b": "int"}, id="id")
    given = [{"a": [1]}, {"b": [2]}, {"b": [4], "a": [3]}, {"a": [5], "b": [6]}]
    database.rebuild(table, map(pa.record_batch, given), {})
    found = [(row["a"], row["b"]) for row in rows_of(database, table)]
    assert found == [(1, None), (None, 2), (3, 4), (5, 6)]


def test_a_load_that_is_rolled_back_leaves_no_gap_in_the_ids(database):
    table = Table("counted", {"a": "int"}, id="id")
    database.rebuild(table, [pa.record_batch({"a": [1, 2]})], {})
    with pytest.raises(KeyboardInterrupt), database.transaction():
        database.insert(table, [pa.record_batch({"id": [3, 4], "a": [3, 4]})])
        database.finish("counted")
        raise KeyboardInterrupt
    with database.transaction():
        assert database.next_id(table) == 3


def test_a_value_is_spelled_alike_whether_it_came_before_or_after_the_widening(database):
    table = Table("wide", {kind: kind for kind in SAMPLES}, id="id")
    batch = pa.record_batch({k: pa.array([v], arrow_type(k)) for k, (v, _) in SAMPLES.items()})
    as_text = replace(table, columns=dict.fromkeys(SAMPLES, "text"))
    with database.transaction():
        database.create(table)
        database.insert(table, [batch])
        database.index("wide", ["int", "float"])
        database.alter(as_text)
        database.insert(as_text, [batch])
    assert rows_of(database, as_text) == [{kind: text for kind, (_, text) in SAMPLES.items()}] * 2
    assert database.describe("wide") == as_text
    assert ("int", "float") in [index.columns for index in database.indexes("wide")]


def test_names_and_values_stay_text(database):
    name = """a"b'; :c %s ?"""
    table = Table(name, {name: "text"}, "id", Geometry(f"{name} geom"))
    database.rebuild(table, [pa.record_batch({name: [name]})], {})
    sql = f"SELECT {quote(name)}, ':x' FROM {quote(name)} WHERE {quote(name)} = :x -- :y"
    assert database.query(sql, x=name) == [(name, ":x")]


def test_asking_writes_nothing(database, tmp_path):
    assert database.describe("levels") is None
    assert (database.stamps(), database.receipts(), database.receipt("a")) == ({}, {}, None)
    assert not database.is_set_up()
    assert list(tmp_path.iterdir()) == []


def test_upsert_changes_only_what_differs(database):
    database.ensure(LEVELS)
    with database.transaction():
        assert database.upsert(LEVELS, levels((1, NOON, 1.0), (2, NOON, 9.0), (2, NOON, None))) == 2
    revision = database.stamp("levels").revision
    with database.transaction():
        assert database.upsert(LEVELS, levels((1, NOON, 1.0), (2, NOON, None))) == 0
        assert database.upsert(LEVELS, levels((1, NOON, 0.5)), "excluded.value > stored.value") == 0
    assert database.stamp("levels").revision == revision
    with database.transaction():
        assert database.upsert(LEVELS, levels((2, NOON, 2.0))) == 1
    assert database.stamp("levels").revision != revision
    assert [row["value"] for row in rows_of(database, LEVELS)] == [1.0, 2.0]
    assert as_time(database.value("SELECT max(time) FROM levels WHERE time = :t", t=NOON)) == NOON


def test_a_failure_undoes_its_own_transaction_only(database):
    database.ensure(LEVELS)
    with database.transaction():
        database.insert(LEVELS, levels((1, NOON, 1.0)))
        with pytest.raises(DatabaseError), database.transaction():
            database.insert(LEVELS, levels((2, NOON, 2.0), (1, NOON, 3.0)))
    stamp = database.stamp("levels")
    with pytest.raises(KeyboardInterrupt), database.transaction():
        database.delete("levels")
        raise KeyboardInterrupt
    database.put_receipt("anything", "commits")
    assert database.query("SELECT site FROM levels") == [(1,)]
    assert database.stamp("levels") == stamp


def test_readers_see_the_old_rows_until_the_commit(database, database_address):
    database.rebuild(LEVELS, levels((1, NOON, 1.0)), {"sources": ["a"]})
    with open_database(database_address) as reader:
        with database.transaction():
            database.rebuild(LEVELS, levels((2, NOON, 2.0)), {"sources": ["b"]})
            assert reader.query("SELECT site FROM levels") == [(1,)]
            assert reader.stamp("levels").metadata == {"sources": ["a"], "rows": 1}
        assert reader.query("SELECT site FROM levels") == [(2,)]
        assert reader.stamp("levels").metadata == {"sources": ["b"], "rows": 1}


def test_views_survive_added_and_widened_columns(database):
    table = Table("wells", {"depth": "int"}, "id", Geometry(type="Point"))
    point = shapely.Point(1, 2).wkb
    database.rebuild(table, [pa.record_batch({"depth": [3], "geom": [point]})], {})
    wide = Table("wells", {"depth": "float", "name": "text"}, "id", Geometry(type="MultiPoint"))
    with database.transaction():
        database.execute("CREATE VIEW deep AS SELECT depth, geom FROM wells WHERE depth > 2")
        database.execute("CREATE VIEW deeper AS SELECT * FROM deep")
        database.alter(wide)
        database.insert(wide, [pa.record_batch({"depth": [4.5], "geom": [point]})])
    multi = shapely.MultiPoint([(1, 2)]).wkb
    found = database.query("SELECT depth, ST_AsBinary(geom) FROM deeper ORDER BY 1")
    assert found == [(3.0, multi), (4.5, multi)]
    assert database.describe("wells") == wide


def test_writers_under_one_lock_take_turns_from_the_very_start(database, database_address):
    def count_up(_):
        with open_database(database_address) as own:
            for _ in range(5):
                with own.transaction(lock="counter"):
                    own.put_receipt("counter", str(int(own.receipt("counter") or 0) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(4)))
    assert database.receipts("count") == {"counter": "20"}
    assert database.receipts("%") == {}
    database.put_receipt("counter", None)
    assert database.receipts() == {}


def test_a_crs_is_registered_once(database):
    own = "+proj=laea +lat_0=71 +lon_0=-41 +datum=WGS84"
    with database.transaction():
        assert database.srid("EPSG:3413") == 3413
        assert database.srid(own) == database.srid(own) >= 200_000


def test_records_of_a_later_format_are_refused(database):
    with database.transaction():
        database.execute(f"UPDATE {database.internal('format')} SET version = 99")
    database.close()
    for attempt in (database.stamps, lambda: database.put_receipt("a", "b")):
        with pytest.raises(DatabaseError, match=r"format 99.*Upgrade"):
            attempt()
