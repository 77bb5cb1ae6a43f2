"""A table may name its schema."""

import pytest

import strandline
from tests.layers.test_repairs import project


def names(towers, table):
    rows = towers.database.query(f"SELECT name, ogc_fid FROM {towers.database.quoted(table)}")
    return dict(rows)


def test_a_table_lives_in_its_schema_beside_a_namesake(towers):
    towers.by_hand("CREATE TABLE wells (name TEXT)")
    towers.declare(table="gis.wells", key="name", indexes=["height"], export="csv")
    towers.csv("a.csv", "a", "b", height=1)
    towers.run()
    towers.csv("a.csv", "c", "b", "a", height="tall")
    towers.run()
    assert names(towers, "gis.wells") == {"a": 1, "b": 2, "c": 3}
    assert towers.rows("*", "wells") == []
    if towers.database.dialect == "postgis":
        assert towers.database.value("SELECT count(*) FROM gis.wells") == 3
    [export] = towers.workspace.folder.rglob("gis.wells.csv")
    assert export.read_text().count("tall") == 3
    assert strandline.verify(project(towers)).findings == []

    towers.declare(table="water.wells", key="name")
    strandline.adopt(project(towers), "towers", former="gis.wells")
    assert towers.workspace.steps() == []
    assert names(towers, "water.wells") == {"a": 1, "b": 2, "c": 3}


def test_a_query_follows_a_table_in_a_schema(towers):
    layer = {"type": "layer", "source": {"type": "files", "path": "towers"}, "table": "gis.wells"}
    table = "gis.wells" if towers.database.dialect == "postgis" else '"gis.wells"'
    total = {"type": "sql", "query": f"SELECT count(*) AS n FROM {table}"}
    towers.workspace.write(database=towers.address, products={"total": total, "towers": layer})
    for letters in ("ab", "abc"):
        towers.csv("a.csv", *letters)
        towers.run()
        assert towers.rows("n", "total") == [(len(letters),)]


def test_another_programs_table_in_a_schema_is_left_alone(towers):
    if towers.database.dialect != "postgis":
        pytest.skip("A GeoPackage has no schemas.")
    towers.by_hand("CREATE SCHEMA gis", "CREATE TABLE gis.wells AS SELECT 'z' AS name")
    towers.csv("a.csv", "a")
    towers.declare(table="gis.wells")
    assert "rows that no layer wrote" in towers.failures()[0]
    towers.declare(table="gis.wells", mode="overwrite")
    towers.run()
    assert list(names(towers, "gis.wells")) == ["a"]
