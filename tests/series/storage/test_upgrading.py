"""Readings that the released version stored carry on in the current format."""

from datetime import UTC, date, datetime

import pytest
from pytest import approx

import strandline
from strandline.store.database import open_database
from strandline.store.database.base import as_time
from tests.standins.wqp import Wqp
from tests.support.water import LAB, Water, by_id, fields, reading

DAY = "2024-01-10"


@pytest.fixture
def water(workspace, database_address):
    return Water(workspace, database_address)


def stored(water, columns="series_id, site, parameter, time, original_value"):
    with open_database(water.address) as database:
        return sorted(database.query(f"SELECT {columns} FROM strandline_observations"), key=str)


def stored_format(water):
    with open_database(water.address) as database:
        return database.stored_format()


def test_files_carry_on_with_their_ids_and_names_and_none_is_doubled(water, released):
    rows = [
        reading("symbol", DAY, 900, "As", unit="ug/L"),
        reading("long", DAY, 900, "Arsenic, total recoverable", unit="ug/L"),
        reading("solids", DAY, 900, "Total dissolved solids"),
        reading("rejected", DAY, 20, "arsenic", unit="ug/L", qualifier="R"),
        reading("undetected", DAY, 2, "arsenic", unit="ug/L", qualifier="UB"),
        reading("aside", "2020-01-10", 2, "arsenic", unit="ug/L"),
        reading("aside", DAY, 900, "arsenic", unit="ug/kg"),
        reading("twice", DAY, 50, "arsenic", unit="ug/L"),
        reading("twice", DAY, 2, "arsenic", unit="ug/L"),
        reading("evening", "2023-12-31 18:30", 2, "arsenic", unit="ug/L", method="200.8"),
        reading("logger", DAY, 2, "specific conductance", unit="mS/cm"),
        reading("logger", DAY, 50, "Temp", unit="°F"),
        reading("logger", DAY, 3, "flow", unit="m3/s"),
    ]
    water.sources["lab"] = LAB | {"timezone": "America/Denver"}
    water.readings(rows)
    water.declare(screen="exceedance", totals="summary", series="timeseries")
    released(water.workspace.folder, "run")
    before = stored(water)

    assert all("lab" not in task.products for task in water.workspace.plan())
    assert strandline.status(strandline.load_project(water.workspace.file))
    assert len(list(strandline.rejected(strandline.load_project(water.workspace.file)))) == 2
    assert stored_format(water) == 1

    water.run()
    assert (stored(water), stored_format(water)) == (before, 2)
    screen = by_id(water.table("screen"))
    assert {site: row["any_exceedance"] for site, row in screen.items()} == {
        **dict.fromkeys(("symbol", "long"), True),
        **dict.fromkeys(("solids", "rejected", "aside", "twice")),
        **dict.fromkeys(("undetected", "evening"), False),
    }
    assert screen["solids"]["total_dissolved_solids_exceeds"] is True
    assert screen["evening"]["arsenic_date"] == date(2023, 12, 31)
    assert date(2023, 12, 31) in [row["date"] for row in water.table("series")]
    logger = [row for row in water.table("totals") if row["id"] == "logger"]
    assert {row["parameter"]: fields(row, "latest_value latest_units") for row in logger} == {
        "specific_conductance": (2000, "uS/cm"),
        "temp": (approx(10), "degC"),
        "flow": (3, "m3/s"),
    }

    # An export under a new name gives the old readings again, and one more.
    sound = [row for row in rows if row["site"] not in ("rejected", "twice")]
    water.readings([*sound, reading("symbol", "2024-02-10", 1, "As", unit="ug/L")], "lab/next.csv")
    water.run()
    after = stored(water)
    assert len(after) == len(before) + 1 and set(before) < set(after)
    assert {row[0] for row in after} == {row[0] for row in before}


def test_a_forced_run_sets_aside_what_the_release_misread(water, released):
    rows = [reading("a", DAY, 20, "arsenic", unit="ug/L", flag="R")]
    rows += [reading("a", f"2024-02-0{n}", value) for n, value in enumerate((-7999, 5, -6999), 1)]
    water.readings(rows)
    water.declare(screen="exceedance")
    released(water.workspace.folder, "run")
    water.run("lab", force=True)
    water.run()
    assert stored(water, "value") == [(5,)]
    assert [row["any_exceedance"] for row in water.table("screen")] == [None]


def test_a_lookback_gives_old_readings_their_depth_and_method(water, released, serve):
    wqp = serve(Wqp())
    wqp.add("well", "2024-01-01", "Arsenic", 0.002, method="200.8", status="Final")
    wqp.add("well", "2024-01-01", "Turbidity", 2, "NTU")
    for depth, value in ((0.5, 8.9), (5, 6.1), (12, 0.4)):
        wqp.add("lake", "2024-01-01", "Oxygen", value, depth=depth, depth_unit="m")
    water.sources = {"portal": wqp.source(parameters=["Arsenic", "Oxygen", "Turbidity"])}
    water.declare(screen="exceedance")
    released(water.workspace.folder, "run")
    before = stored(water)

    wqp.add("well", "2024-02-01", "Arsenic", 0.003, method="200.8")
    for _ in range(2):
        water.run()
        assert set(before) < set(stored(water))
        assert stored(water, "value, sample_depth, method") == [
            (0.002, None, "200.8"),
            (0.003, None, "200.8"),
            (0.4, 12, None),
            (2, None, None),
            (6.1, 5, None),
            (8.9, 0.5, None),
        ]
    assert not list(strandline.rejected(strandline.load_project(water.workspace.file)))


def test_an_old_reading_that_is_rejected_with_its_method_is_withdrawn(water, released, serve):
    wqp = serve(Wqp())
    wqp.add("well", "2024-01-01", "Arsenic", 0.002, method="200.8")
    later = wqp.add("well", "2024-02-01", "Arsenic", 0.05, method="200.8", status="Final")
    water.sources = {"portal": wqp.source(parameters=["Arsenic"])}
    water.declare(screen="exceedance")
    released(water.workspace.folder, "run")
    later["Result_MeasureStatusIdentifier"] = "Rejected"
    water.run()
    assert stored(water, "value") == [(0.002,)]


def test_a_forced_run_moves_a_reading_to_the_zone_of_its_header(water, released):
    file = water.workspace.folder / "lab" / "logger.csv"
    file.parent.mkdir(exist_ok=True)
    file.write_text("site,Date Time (MST),Level (m)\nA,2024-07-01 12:00,1.2\n")
    water.sources = {"lab": LAB | {"timezone": "America/Denver"}}
    water.declare(totals="summary")
    released(water.workspace.folder, "run")
    water.run("lab", force=True)
    [(time,)] = stored(water, "time")
    assert as_time(time) == datetime(2024, 7, 1, 19, tzinfo=UTC)


def test_readings_of_the_release_are_flagged_with_no_file_read(water, released):
    evenings = {"2024-01-09 18:30": 2, "2024-01-10 18:30": 50, "2024-01-11 18:30": 9000}
    water.sources["lab"] = LAB | {"timezone": "America/Denver"}
    water.readings([reading("w", at, n, "arsenic", unit="ug/L") for at, n in evenings.items()])
    water.declare(totals="summary")
    released(water.workspace.folder, "run")

    rules = {"checks": {"arsenic": {"range": [0, 5]}}, "exclude": [{"from": DAY, "to": DAY}]}
    water.sources["lab"] |= rules
    water.declare(totals="summary")
    assert [task.action for task in water.workspace.plan()] == ["flag", "build"]
    assert (
        strandline.status(strandline.load_project(water.workspace.file)).lines[0].state == "behind"
    )
    water.run()
    found = stored(water, "time, quality, quality_reason")
    assert [row[1:] for row in found] == [("pass", None), ("fail", "excluded"), ("fail", "range")]
    assert [row["nrecords"] for row in water.table("totals")] == [1]
