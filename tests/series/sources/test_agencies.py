"""The shipped declarations of the `json` source."""

import json

import pytest

from strandline.errors import ProjectError, SourceError
from strandline.series.sources.json_api.agencies import declaration
from tests.standins.agencies import CLIENT, LEVELS, Ckan, HydroVu, Nmbgmr, Rise, SevenRivers
from tests.standins.server import Reply
from tests.support.projects import all_shown
from tests.support.services import (
    WATER,
    fetched,
    made,
    observed,
    query,
    run_twice,
    set_aside,
    window,
)
from tests.support.shared import needs_shared

WELL = 4745648669458432


def reasons(workspace):
    return sorted(row.reason for row in set_aside(workspace))


@pytest.fixture
def bureau(serve):
    bureau = serve(Nmbgmr())
    bureau.level("XX-001", "2024-01-15", 52.3, "08:30:00", LevelStatus="Water level not affected")
    bureau.level("XX-001", "2024-07-02", 61.0, LevelStatus="Water level affected by pumping")
    return bureau


def test_nmbgmr_levels(bureau, workspace):
    bureau.level("XX-001", None, 50)
    bureau.level("XX-001", "2024-08-01", None)
    bureau.level("XX-001", "2024-09-01", 55, PublicRelease=False)
    columns = "substr(time, 1, 16), value, datum, approval, quality, longitude"
    assert run_twice(workspace, bureau.source(), columns) == [
        ("2024-01-15T15:30", 52.3, "ground", None, None, -106.9),
        ("2024-07-02T00:00", 61.0, "ground", None, "suspect", -106.9),
    ]
    assert reasons(workspace) == [
        "no time, or one that cannot be read",
        "no value",
        "not released to the public",
    ]


def test_nmbgmr_sites_keep_their_usgs_numbers(bureau, workspace):
    run_twice(workspace, bureau.source())
    sql = "SELECT site, usgs_site_id, alternate_site_id FROM gpkgext_strandline_sites"
    assert query(workspace, sql) == [("XX-001", "340600106540001", None)]


def test_nmbgmr_asks_ten_wells_at_once_and_keeps_what_is_entered_late(bureau, workspace):
    for well in range(2, 13):
        bureau.level(f"XX-{well:03}", "2024-01-15", well)
    assert len(run_twice(workspace, bureau.source())) == 13
    assert len(bureau.calls("manual.*page=1")) == 2 * 2
    bureau.level("XX-001", "1999-01-01", 40)
    assert not workspace.run().failures
    assert len(observed(workspace)) == 14


def test_nmbgmr_chemistry(bureau, workspace):
    bureau.result("XX-001", "2021-05-04", "Arsenic", 0.004)
    bureau.result("XX-002", "2023-06-01", "Arsenic", 0.5, "ug/L", "<")
    bureau.result("XX-003", "2023-06-01", "Nitrate (as N)", 2)
    bureau.result("XX-004", "2023-06-01", "Uranium (total, by ICP-MS)", 0.02)
    names = {"arsenic": "Arsenic", "nitrate": "Nitrate (as N)", "calcium": "Calcium"}
    keys = bureau.source(parameters=names | {"uranium": "Uranium (total, by ICP-MS)"})
    assert run_twice(workspace, keys, "parameter, value, detection_limit, basis, sample") == [
        ("arsenic", 0.004, None, "As", "XX-001A"),
        ("arsenic", None, 0.0005, "As", "XX-002A"),
        ("nitrate", 2, None, "N", "XX-003A"),
        ("uranium", 0.02, None, "U", "XX-004A"),
    ]


def test_nmbgmr_gives_well_depths_only_when_asked(bureau):
    [site] = made(bureau.source()).inventory().sites
    assert (site.elevation, site.elevation_unit, site.well_depth) == ("1524", "m", None)
    assert not bureau.calls("wells")
    assert made(bureau.source(well_depths=True)).inventory().sites[0].well_depth == "210"


def test_a_shipped_declaration_works_as_a_json_source(bureau):
    own = bureau.source(type="json", parameters={"waterlevel": LEVELS}) | declaration("nmbgmr")
    assert fetched(own) == fetched(bureau.source()) != []


def test_seven_rivers(serve, workspace):
    isc = serve(SevenRivers())
    isc.level(1, "2024-01-15T15:30Z", 48.2)
    isc.level(1, "2024-02-15T15:30Z", None, dry=True)
    isc.level(1, "2024-03-15T15:30Z", 0, noMeasurementTaken=True)
    doubted = isc.level(1, "2024-04-15T15:30Z", 480)
    isc.result(2, "2024-01-15T15:30Z", "TDS calc", 512)
    isc.result(2, "2024-01-16T15:30Z", "Nitrate", 3)
    names = {"waterlevel": "waterlevel", "tds": "TDS calc", "nitrate": "Nitrate"}
    assert len(run_twice(workspace, isc.source(parameters=names))) == 4
    doubted["invalid"] = True
    assert not workspace.run().failures
    assert observed(workspace, "site, parameter, substr(time, 1, 16), value, basis") == [
        ("1", "waterlevel", "2024-01-15T15:30", 48.2, None),
        ("2", "tds", "2024-01-15T15:30", 512, None),
        ("2", "nitrate", "2024-01-16T15:30", 3, None),
    ]
    assert reasons(workspace) == [
        "dry well",
        "no measurement was taken",
        "rejected by its provider",
    ]
    assert {call.status for call in isc.log} == {200}
    with pytest.raises(SourceError, match=r"no 'Calcum'.*Did you mean 'Calcium'"):
        fetched(isc.source(parameters=names | {"calcium": "Calcum"}))
    offered = made(isc.source(parameters=names | {"arsenic": "Arsenic"})).inventory()
    assert {each.parameter for each in offered.series} == set(names)


def test_rise(serve, workspace):
    rise = serve(Rise())
    for location in (5, 6):
        rise.item(location, "Ca")
    tds = rise.item(7, "TDS")
    for year, status in ((2020, None), (2021, None), (2022, "Provisional")):
        rise.add(tds, f"{year}-03-02T07:00:00+00:00", year - 1000, status)
    rise.add(rise.item(7, "TDS", is_modeled=True), "2020-01-01T07:00:00+00:00", 1)
    rise.add(rise.item(7, "As"), "2023-01-01T07:00:00+00:00", 4, unit=None)
    rise.add(rise.item(7, "NO3"), "2024-01-01T07:00:00+00:00", 9)
    keys = rise.source(parameters={"tds": "TDS", "arsenic": "As", "nitrate": "NO3"}, area="NM")
    assert run_twice(workspace, keys, "site, parameter, value, approval, basis") == [
        ("7", "tds", 1020, None, None),
        ("7", "tds", 1021, None, None),
        ("7", "tds", 1022, "provisional", None),
        ("7", "arsenic", 0.004, None, "As"),
        ("7", "nitrate", 9, None, None),
    ]
    assert rise.log[0].params["stateId"] == "NM"
    rise.add(rise.item(7, "TDS"), "1990-01-01T07:00:00+00:00", 900)  # A new item, with its past.
    assert not workspace.run().failures
    assert len(observed(workspace)) == 6
    rise.fail("location", lambda reply: Reply(200, reply.body | {"included": []}), times=9)
    with pytest.raises(SourceError, match="catalogRecords that the reply does not include"):
        fetched(keys)


@pytest.fixture
def catalogue(serve):
    catalogue = serve(Ckan())
    for date, depth in (
        ("2019-01-22", 41.5),
        (None, 43.1),
        ("2316-01-01", 44),
        ("2020-01-22", None),
    ):
        catalogue.add("330000 104300001", date, depth)
    catalogue.add("330000 104300002", "2020-01-22", "12.5")
    return catalogue


def test_ckan(catalogue, workspace):
    assert run_twice(
        workspace, catalogue.source(), "site, substr(time, 1, 10), value, latitude"
    ) == [
        ("330000 104300001", "2019-01-22", 41.5, 33),
        ("330000 104300002", "2020-01-22", 12.5, 33),
    ]
    assert reasons(workspace) == ["dated in the future", "no time, or one that cannot be read"]
    assert len(catalogue.log) == 2 * 2 * 3


def test_ckan_errors_name_its_own_keys(catalogue):
    with pytest.raises(SourceError, match=r"'columns.date' is 'date'.*Did you mean 'Date'"):
        fetched(catalogue.source(columns={"site": "Site_ID", "date": "date"}))
    with pytest.raises(SourceError, match=r"'parameters' is 'DTW'.*Did you mean 'DTWGS'"):
        fetched(catalogue.source(parameters={"waterlevel": "DTW"}))
    with pytest.raises(ProjectError, match="columns"):
        made(catalogue.source(columns={"site": "Site_ID"}))
    catalogue.is_guarded = True
    with pytest.raises(SourceError, match=r"403.*download the resource as CSV"):
        fetched(catalogue.source())


@pytest.fixture
def hydrovu(serve):
    hydrovu = serve(HydroVu())
    hydrovu.add(WELL, "1970-01-01T00:10Z", 1)
    for day in (1, 5, 9):
        hydrovu.add(WELL, f"2024-03-0{day}T12:00Z", day * 0.3048)
        hydrovu.add(WELL, f"2024-03-0{day}T12:00Z", 17, "1", "1")
    hydrovu.add(WELL + 1, "2024-03-01T12:00Z", 20, unit="38")
    hydrovu.places |= {WELL + 1: (-105.06587, 40.58833), WELL + 2: (-104, 33)}
    return hydrovu


def test_hydrovu(hydrovu, workspace):
    rows = run_twice(workspace, hydrovu.source(), "site, round(value, 6), datum, longitude")
    assert rows == [
        *((str(WELL), feet, "casing", -104.4) for feet in (1, 5, 9)),
        (str(WELL + 1), 20, "casing", None),
    ]
    assert len(hydrovu.calls("token")) == 1


def test_hydrovu_reads_all_parameters_at_once_and_stops_past_the_window(hydrovu):
    keys = hydrovu.source(parameters={"waterlevel": 4, "temperature": 1}, sites=str(WELL))
    rows = fetched(keys, "parameter", "unit", during=window(end="2024-03-02"))
    assert rows == [("temperature", "C"), ("waterlevel", "m")]
    assert len(hydrovu.calls("data")) == 2


def test_hydrovu_404_on_a_later_page_is_a_gap(hydrovu):
    hydrovu.fail(f"{WELL}/data", Reply(404), after=1)
    with pytest.raises(SourceError, match="404"):
        fetched(hydrovu.source())


def test_hydrovu_renews_a_token_and_tries_a_wrong_secret_once(hydrovu, workspace):
    assert len(fetched(hydrovu.source())) == 4
    hydrovu.tokens.clear()
    assert len(fetched(hydrovu.source())) == 4
    hydrovu.log.clear()
    workspace.write(sources={"wells": hydrovu.source(client_secret="hunter-two")})
    report = workspace.run()
    assert "Correct 'client_id' and 'client_secret'" in report.failures[0].message
    assert "hunter" not in all_shown(report) and CLIENT not in all_shown(report)
    assert len(hydrovu.log) == 1


@needs_shared
def test_hydrovu_recording(hydrovu):
    recorded = json.loads((WATER / "hydrovu/readings.json").read_text())
    hydrovu.fail("data", Reply(200, recorded))
    during = window("2026-07-01", "2026-08-01")
    rows = fetched(hydrovu.source(sites=str(WELL)), "time", "value", "unit", during=during)
    assert len(rows) == 3 and rows[0] == ("2026-07-05T22:00:00+00:00", "80.983", "m")
