"""What a run costs of the USGS's hourly quota, and what still arrives when the quota is short."""

import math
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.standins.usgs import Usgs
from tests.support.services import observed

NOW = datetime.now(UTC).replace(microsecond=0)


def ago(days):
    return (NOW - timedelta(days=days)).isoformat()


def add(usgs, site, time, value, **properties):
    return usgs.add(site, time, value, "72019", "continuous", **properties)


@pytest.fixture
def usgs(serve, workspace):
    """Twenty wells that were each read for three years, from 2000 to 2021, and a live one."""
    usgs = serve(Usgs())
    for number in range(20):
        for year in range(2000 + number, 2003 + number):
            add(usgs, f"USGS-{number}", f"{year}-06-01T00:00:00+00:00", year)
    for days in (400, 100, 3):
        add(usgs, "USGS-live", ago(days), days)
    workspace.write(sources={"wells": usgs.source(collection="continuous")})
    return usgs


def run(usgs, workspace, quota=math.inf):
    """Whether a run succeeds in a new hour."""
    usgs.log.clear()
    usgs.quota, usgs.rows_sent = quota, 0
    return not workspace.run().failures


def values(workspace, site):
    return [value for at, value in observed(workspace, "site, value") if at == site]


def execute(workspace, sql):
    with closing(sqlite3.connect(workspace.folder / "strandline.gpkg")) as database, database:
        [(series,)] = database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%strandline_series'"
        )
        database.execute(sql.format(series.removesuffix("series")))


def test_a_new_reading_arrives_within_the_quota_beside_discontinued_wells(usgs, workspace):
    workspace.write(sources={"wells": usgs.source(collection="continuous", connections=1)})
    assert run(usgs, workspace)
    add(usgs, "USGS-live", ago(0.1), 7)
    is_done = run(usgs, workspace, quota=16)
    assert values(workspace, "USGS-live") == [400, 100, 3, 7]
    assert is_done and usgs.rows_sent == 2


def test_it_arrives_first_on_a_database_that_the_release_wrote(usgs, workspace, released):
    workspace.write(sources={"wells": usgs.source(collection="continuous", connections=1)})
    released(workspace.folder, "run")
    add(usgs, "USGS-live", ago(0.1), 7)
    usgs.rows["continuous"][0] |= {"value": "1", "last_modified": ago(50)}
    is_done = run(usgs, workspace, quota=16)
    assert values(workspace, "USGS-live") == [400, 100, 3, 7]
    assert is_done or any(run(usgs, workspace, quota=16) for _ in range(6))
    assert values(workspace, "USGS-0") == [1, 2001, 2002]


@pytest.mark.parametrize("collection", ["field-measurements", "daily"])
def test_a_rerun_does_not_read_history_again(serve, workspace, collection):
    usgs = serve(Usgs())
    for site, years in (("USGS-1", range(1950, 1966)), ("USGS-2", range(1950, 2011))):
        for year in years:
            stamp = {"last_modified": ago(300), "statistic_id": "00003"}
            usgs.add(site, f"{year}-06-01", year, "72019", collection, **stamp)
    usgs.add("USGS-live", ago(3)[:10], 1, "72019", collection, statistic_id="00003")
    keys = {"statistic": "mean"} if collection == "daily" else {}
    workspace.write(sources={"wells": usgs.source(collection=collection, **keys)})
    assert run(usgs, workspace) and len(observed(workspace)) == 78
    before = (workspace.folder / "strandline.gpkg").read_bytes()
    assert run(usgs, workspace)
    assert (usgs.rows_sent, len(usgs.log)) == (1, 4)
    assert (workspace.folder / "strandline.gpkg").read_bytes() == before


@pytest.mark.parametrize("states_ends", [True, False])
def test_a_first_load_larger_than_the_quota_advances_on_every_run(usgs, workspace, states_ends):
    usgs.ends = {} if states_ends else dict.fromkeys(usgs.sites)
    usgs.retry_after, counts = 3600, [0]
    while not run(usgs, workspace, quota=16):
        counts.append(len(observed(workspace)))
        assert counts[-1] > counts[-2] or counts[-1] == 63
        assert values(workspace, "USGS-live")[-1] == 3 and len(counts) < 8
    assert len(counts) > 1 and len(observed(workspace)) == 63


def test_a_429_holds_back_the_whole_source_and_splits_nothing(usgs, workspace):
    assert not run(usgs, workspace, quota=1)
    # One request has its nine tries. The other connections send only what was under way.
    assert 9 <= sum(call.status == 429 for call in usgs.log) <= 9 + 3


def test_corrections_and_revived_wells_arrive(usgs, workspace):
    assert run(usgs, workspace)
    now = {"last_modified": ago(0)}
    usgs.rows["continuous"][0] |= {"value": "1"} | now
    usgs.rows["continuous"][3] |= {"time": "2001-06-02T00:00:00+00:00"} | now
    add(usgs, "USGS-2", "2003-01-01T00:00:00+00:00", 5, **now)
    usgs.ends["USGS-3"] = "2005-06-01T00:00:00+00:00"
    add(usgs, "USGS-3", ago(200), 6, **now)
    add(usgs, "USGS-4", "2012-01-01T00:00:00+00:00", 7, **now)
    assert run(usgs, workspace)
    assert [values(workspace, f"USGS-{number}") for number in range(5)] == [
        [1, 2001, 2002],
        [2001, 2002, 2003],
        [2002, 5, 2003, 2004],
        [2003, 2004, 2005, 6],
        [2004, 2005, 2006, 7],
    ]


def test_a_change_that_shows_late_at_the_service_arrives(usgs, workspace):
    add(usgs, "USGS-live", ago(0.01), 7, last_modified=ago(-2))
    assert run(usgs, workspace)
    usgs.rows["continuous"][0] |= {"value": "1", "last_modified": ago(0.5)}
    assert run(usgs, workspace)
    assert values(workspace, "USGS-0")[0] == 1


@pytest.mark.parametrize(
    "loss", ["UPDATE {}series SET coverage = NULL", "DELETE FROM {}readings WHERE value = 2002"]
)
def test_lost_coverage_or_newest_rows_are_fetched_again(usgs, workspace, loss):
    assert run(usgs, workspace)
    usgs.rows["continuous"][0] |= {"value": "1", "last_modified": ago(0)}
    execute(workspace, loss)
    assert run(usgs, workspace)
    assert values(workspace, "USGS-0") == [1, 2001, 2002]


def test_a_refresh_of_the_whole_record_is_read_in_the_usual_sizes(usgs, workspace, monkeypatch):
    assert run(usgs, workspace)
    monkeypatch.setattr("strandline.series.sources.usgs._MOST_CHECKED", 2)
    for row in usgs.rows["continuous"]:
        row |= {"value": "1", "last_modified": ago(0)}
    assert run(usgs, workspace)
    assert observed(workspace, "value") == [(1,)] * 63


@pytest.mark.parametrize("codes_at_first", [["72019"], ["72019", "61055"]])
def test_a_code_that_is_declared_or_listed_later_brings_its_history(
    serve, workspace, codes_at_first
):
    usgs = serve(Usgs())
    usgs.add("USGS-1", "1980-06-01", 1)
    usgs.add("USGS-1", ago(3)[:10], 3)
    workspace.write(sources={"wells": usgs.source(parameters={"waterlevel": codes_at_first})})
    assert run(usgs, workspace)
    usgs.add("USGS-1", "1990-06-01", 2, "61055")
    workspace.write(sources={"wells": usgs.source(parameters={"waterlevel": ["72019", "61055"]})})
    assert run(usgs, workspace)
    assert values(workspace, "USGS-1") == [1, 2, 3]


def test_a_discontinued_wells_last_date_is_corrected_and_not_doubled(usgs, workspace):
    assert run(usgs, workspace)
    usgs.rows["continuous"][2] |= {"time": "2002-06-11T00:00:00+00:00", "last_modified": ago(0)}
    assert run(usgs, workspace)
    assert values(workspace, "USGS-0") == [2000, 2001, 2002]


def test_a_date_that_is_corrected_across_two_windows_is_not_doubled(usgs, workspace):
    add(usgs, "USGS-live", ago(900), 900)
    wrong = add(usgs, "USGS-live", ago(2 * 366 + 5), 5)
    assert run(usgs, workspace)
    wrong |= {"time": ago(2 * 366 - 5), "last_modified": ago(0)}
    assert run(usgs, workspace)
    assert values(workspace, "USGS-live") == [900, 5, 400, 100, 3]


@pytest.mark.parametrize("days", [(30, 36), (36, 30)])
def test_a_date_that_is_corrected_across_the_lookback_is_not_doubled(serve, workspace, days):
    usgs = serve(Usgs())
    usgs.add("USGS-1", ago(900)[:10], 1)
    usgs.add("USGS-1", ago(3)[:10], 3)
    wrong = usgs.add("USGS-1", ago(days[0])[:10], 2)
    workspace.write(sources={"wells": usgs.source()})
    assert run(usgs, workspace)
    usgs.rows["field-measurements"].remove(wrong)
    usgs.add("USGS-1", ago(days[1])[:10], 2, last_modified=ago(0))
    assert run(usgs, workspace)
    assert values(workspace, "USGS-1") == [1, 2, 3]


@pytest.mark.parametrize(
    ("was", "now"),
    [(800, 435), (435, 800), (366, 1), (10, 375), (40, 1), (9000, 500), (500, 9000)],
)
@pytest.mark.parametrize("idle", [0, 2000], ids=["live", "discontinued"])
def test_a_visit_that_is_corrected_to_any_date_is_not_doubled(serve, workspace, idle, was, now):
    def add(days, value, **properties):
        return usgs.add("USGS-1", ago(idle + days)[:10], value, **properties)

    usgs = serve(Usgs())
    usgs.add("USGS-live", ago(2)[:10], 7)
    add(900, 1), add(600, 2), add(3, 3)
    wrong = add(was, 2)
    workspace.write(sources={"wells": usgs.source()})
    assert run(usgs, workspace)
    usgs.rows["field-measurements"].remove(wrong)
    add(now, 2, last_modified=ago(0))
    assert run(usgs, workspace)
    stored = observed(workspace, "site, local_date")
    given = usgs.rows["field-measurements"]
    assert sorted(stored) == sorted((row["monitoring_location_id"], row["time"]) for row in given)


def test_only_a_new_visit_with_a_stored_value_has_its_record_read_again(serve, workspace):
    usgs = serve(Usgs())
    usgs.add("USGS-1", ago(900)[:10], 1)
    usgs.add("USGS-1", ago(9)[:10], 2)
    workspace.write(sources={"wells": usgs.source()})
    assert run(usgs, workspace)
    requests = []
    for days, value in ((6, 3), (3, 1)):
        usgs.add("USGS-1", ago(days)[:10], value)
        assert run(usgs, workspace)
        requests.append(len(usgs.log))
    assert (requests, values(workspace, "USGS-1")) == ([3, 4], [1, 2, 3, 1])
