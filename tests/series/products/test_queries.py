from datetime import UTC, datetime

import pytest

from strandline.errors import ProjectError
from tests.support.water import fields, reading

ROWS = [reading("a", "2020-01-01", 2), reading("a", "2020-01-02", 1, "arsenic")]
PLACE = "SELECT longitude, latitude"


def test_a_query_sees_only_what_the_product_selects(water):
    query = (
        f'{PLACE}, site AS "Well", time, value, 1 AS one, NULL AS nothing_, value > 1 AS deep, '
        "'50% :x' AS text FROM strandline_observations; -- the end"
    )
    [row] = water.make(ROWS, "sql", query=query, parameter="waterlevel", types={"deep": "bool"})
    assert fields(row, "well value one nothing_ text") == ("a", 2, 1, None, "50% :x")
    assert fields(row, "time geom") == (datetime(2020, 1, 1, tzinfo=UTC), "POINT (-106.5 35)")
    assert row["deep"] is True


def test_a_query_follows_its_file_and_the_products_that_it_reads(water):
    file = water.workspace.folder / "count.sql"
    file.write_text("SELECT 0 AS longitude, 0 AS latitude, count(*) AS n FROM summary")
    water.readings(ROWS)
    query = {"type": "sql", "file": "count.sql", "reads": "summary"}
    for summary, count in (({}, 2), ({"parameter": "arsenic"}, 1)):
        water.declare(count=query, summary={"type": "summary"} | summary)
        water.run("count")
        assert water.table("count")[0]["n"] == count
    file.write_text(file.read_text().replace("AS n", "AS m"))
    assert water.done() == {("count", "build")}
    assert water.table("count")[0]["m"] == 1


@pytest.mark.parametrize(
    ("query", "said"),
    [
        (f"{PLACE} FROM made; DELETE FROM made", "syntax error"),
        (
            "WITH gone AS (DELETE FROM made RETURNING *) SELECT * FROM gone",
            "syntax error|top level",
        ),
        ("SELECT longitude FROM strandline_observations", "both longitude and latitude"),
        (f"{PLACE}, site, site FROM strandline_observations", "'site' is taken"),
        (f"{PLACE}, depth FROM strandline_observations", "depth"),
        ("SELECT 35 AS longitude, -106.5 AS latitude", "not swapped"),
        ("SELECT 400000 AS longitude, 0 AS latitude", "WGS84 degrees"),
    ],
)
def test_a_bad_query_changes_nothing(water, query, said):
    old = water.make(ROWS, "sql", query=f"{PLACE} FROM strandline_observations")
    water.declare(made={"type": "sql", "query": query})
    [failure] = water.workspace.run().failures
    assert any(words in failure.message for words in said.split("|"))
    assert water.table("made") == old


def test_the_database_itself_refuses_a_write(water, database):
    water.make(ROWS, "summary")
    write = "DELETE FROM made RETURNING 1"
    if database.dialect == "postgis":
        database.execute(f"CREATE FUNCTION tidy() RETURNS int LANGUAGE sql AS '{write}'")
        write = "SELECT tidy()"
    with pytest.raises(Exception, match=r"read-?only"), database.read_only(write) as (_, rows):
        list(rows)
    assert len(water.table("made")) == 2


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"query": "DELETE FROM x"}, "one SELECT"),
        ({}, "either 'query' or 'file'"),
        ({"query": "SELECT 1", "reads": "made"}, "leads back"),
    ],
)
def test_bad_settings(water, settings, said):
    with pytest.raises(ProjectError, match=said):
        water.make(ROWS, "sql", **settings)
