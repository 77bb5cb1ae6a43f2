"""Unvented loggers: a generated well with known weather and drift, and what its levels follow."""

import numpy as np
import pytest

import strandline
from strandline.errors import ProjectError
from strandline.series.storage.writing import ReadingsWriter
from strandline.series.unvented import levels as computing
from strandline.series.unvented.hydrostatics import feet_of_water
from strandline.store.database.base import as_time
from tests.series.gauges import day

PSI, KPA = 2.30666, 0.33455  # Feet of water.
ON_GEOPACKAGE = pytest.mark.parametrize("database_address", ["geopackage"], indirect=True)
HOURS = np.arange(30 * 24)


def depth(hours):
    return 50 + 0.004 * hours + 0.2 * np.sin(hours / 24 * 2 * np.pi)


def air(hours):
    """In kPa, with fronts that move a logger by more than a foot."""
    return 84 + 2 * np.sin(hours / 17) + 0.1 * np.cos(hours / 12 * 2 * np.pi)


def sensor(hours):
    """The cable stretches, and then creeps back."""
    return np.interp(hours, [0, 300.4, 719], [70, 70.25, 70.1])


class Field:
    """The files of a well W1 and a barometer, which is on another clock and interval."""

    def __init__(self, loader):
        self.loader, self.root = loader, loader.workspace.file.parent
        self.log()
        self.barometer("all", -1, 721)
        self.tapes([0, 300.4, 719])
        self.declare()

    def write(self, name, header, rows):
        (self.root / name).parent.mkdir(exist_ok=True)
        lines = (f"{site},{day(hour / 24).isoformat()},{rest}\n" for site, hour, rest in rows)
        (self.root / name).write_text(f"site,time,{header}\n" + "".join(lines))

    def log(self, hung=None, names="A" * 720, unit="psi"):
        heads = ((sensor(HOURS) if hung is None else hung) - depth(HOURS)).clip(min=0)
        totals = (heads + air(HOURS) * KPA) / PSI
        rows = [("W1", int(n), f"{totals[n]:.4f},{unit},{names[n]}") for n in HOURS]
        self.write("loggers/w1.csv", "value,unit,deployment", rows)

    def barometer(self, name, first, last):
        rows = [("B", hour, f"{air(hour):.3f},kPa") for hour in np.arange(first + 0.25, last, 0.5)]
        self.write(f"air/{name}.csv", "value,unit", rows)

    def tapes(self, hours):
        rows = [("W1", hour, f"{depth(hour):.2f},ft,-106,34") for hour in hours]
        self.write("tapes/all.csv", "value,unit,longitude,latitude", rows)

    def declare(self, name="levels", loggers=(), tapes=(), **keys):
        table = {"type": "table", "parameters": "pressure"}
        levels = {
            "type": "unvented",
            "logger": {"source": "loggers", "parameter": "pressure"},
            "barometer": {"source": "air", "parameter": "pressure", "site": "B"},
            "tapedowns": {"source": "tapes"},
        }
        sources = {
            name: levels | keys,
            "loggers": table | {"path": "loggers", **dict(loggers)},
            "air": table | {"path": "air"},
            "tapes": table | {"path": "tapes", "parameters": "waterlevel", **dict(tapes)},
        }
        self.loader.write(sources, sum={"type": "summary", "sources": name})

    def rows(self, column, name="levels"):
        sql = f"SELECT time, {column} FROM strandline_observations WHERE source = '{name}'"
        found = self.loader.query(f"{sql} ORDER BY time")
        return {round((as_time(t) - day(0)).total_seconds() / 3600): each for t, each in found}

    def run(self, name="levels"):
        """The hours that have a level. Each is right, and the product has them all."""
        self.report = self.loader.run("sum")
        levels = self.rows("value", name)
        assert np.abs(np.array([*levels.values()]) - depth(np.array([*levels]))).max() < 0.01
        assert self.loader.query("SELECT nrecords FROM sum") == [(len(levels),)]
        assert not self.loader.plan().tasks
        return list(levels)

    def notes(self):
        return " ".join(note for each in self.report.outcomes for note in each.notes)


@pytest.fixture
def field(loader):
    return Field(loader)


def test_the_worked_pressures():
    assert (130 - 85) * feet_of_water("kPa") == pytest.approx(15.055, abs=5e-4)
    assert feet_of_water("psi") == pytest.approx(PSI, abs=1e-5)
    assert feet_of_water("hPa") == pytest.approx(1.01972 * feet_of_water("cmH2O"), rel=1e-5)
    assert feet_of_water("psig") is None


def test_a_logger_with_known_weather_and_drift_is_recovered(field, loader):
    assert field.run() == list(HOURS)
    described = field.rows("parameter || unit || datum").values()
    assert set(described) == {"waterlevelftground"}
    assert set(field.rows("longitude").values()) == {-106}
    before = loader.everything()
    loader.run()
    assert loader.everything() == before
    assert not strandline.verify(loader.project).findings
    assert "720 levels" in repr(strandline.probe(loader.project, "levels"))
    forced = loader.plan("levels", force=True).tasks
    assert [task.products for task in forced] == [("levels",)]
    field.declare("renamed")
    assert field.run("renamed") == list(HOURS)
    assert not field.rows("value")


def test_levels_follow_late_air_pressures_and_new_tape_downs(field, loader):
    field.barometer("all", -1, 100)
    field.barometer("late", 200, 721)
    field.tapes([0, 300.4])
    field.declare(tapedowns={"source": "tapes", "extend": "5h"})
    assert field.run() == [*range(100), *range(201, 306)]
    assert "101 readings with no level, at W1: no air pressure" in field.notes()
    assert [n for n, text in field.rows("qualifier").items() if text] == [302, 303, 304, 305]

    field.barometer("gap", 100, 200)
    loader.run("air")
    [line] = [each for each in strandline.status(loader.project).lines if each.name == "levels"]
    assert line.state == "behind"
    assert field.run() == list(range(306))
    field.tapes([0, 300.4, 719])
    assert field.run() == list(HOURS)
    assert not any(field.rows("qualifier").values())


def test_what_is_excluded_or_out_of_the_water_gives_no_level(field):
    hung = sensor(HOURS)
    hung[400:410] = 0
    field.log(hung)
    assert field.run() == [*range(400), *range(410, 720)]
    assert "10 readings with no level, at W1: the logger is out of the water" in field.notes()
    field.declare(
        loggers={"exclude": [{"from": "2024-01-02", "to": "2024-01-02"}]},
        tapes={"exclude": [{"from": "2024-01-30"}]},
        tapedowns={"source": "tapes", "extend": 0},
    )
    assert field.run() == [*range(24), *range(48, 302)]
    # It may have gone back at another depth, and no later tape-down says otherwise.
    field.tapes([0, 300.4, 390])
    field.declare()
    assert field.run() == list(range(400))


@pytest.mark.parametrize("is_swapped", [False, True])
@ON_GEOPACKAGE
def test_a_moved_logger_starts_afresh(field, is_swapped):
    hung = np.where(HOURS <= 300, 70, 75)
    field.tapes([0, 150, 300, 301, 719])
    field.log(hung, ["A"] * 301 + ["B" if is_swapped else "A"] * 419)
    if not is_swapped:
        assert field.run() == list(HOURS)
        assert "changes by +5.00 ft" in field.notes()
        field.declare(moves=[{"site": "W1", "time": "2024-01-13 12:30"}])
    assert field.run() == list(HOURS)


@ON_GEOPACKAGE
def test_a_suspect_tape_down_makes_the_levels_that_rest_on_it_suspect(field):
    field.declare(tapes={"checks": {"waterlevel": {"range": {"suspect": [0, 52]}}}})
    field.run()
    assert [n for n, text in field.rows("quality").items() if text] == list(range(301, 720))


@ON_GEOPACKAGE
def test_a_slip_or_a_gauge_pressure_fails_and_keeps_the_levels(field, loader):
    field.run()
    field.declare(barometer={"source": "air", "parameter": "pressure", "site": "b"})
    [failure] = loader.workspace.run("levels").failures
    assert "no pressure at the site 'b'" in failure.message
    field.declare(barometer={"source": "air", "parameter": "pressure"})
    [failure] = loader.workspace.run("levels").failures
    assert "--allow-shrink" in failure.message
    field.declare()
    field.log(unit="psig")
    [failure] = loader.workspace.run("levels", allow_shrink=True).failures
    assert "'psig', which is no absolute pressure" in failure.message
    assert len(field.rows("value")) == len(HOURS)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tapedowns": {"source": "tape"}}, "Did you mean 'tapes'"),
        ({"tapedowns": {"source": "levels"}}, "computed itself"),
        ({"logger": {"source": "loggers", "parameter": "head"}}, "only: pressure"),
        ({"barometer": {"source": "loggers", "parameter": "pressure"}}, "the logger itself"),
    ],
)
@ON_GEOPACKAGE
def test_a_mistaken_input_is_refused(field, keys, message):
    field.declare(**keys)
    with pytest.raises(ProjectError, match=message):
        strandline.load_project(field.loader.workspace.file)


@ON_GEOPACKAGE
def test_a_logger_that_is_lifted_for_a_tape_down_starts_afresh(field):
    hung = np.where(HOURS < 300, 70.0, 68.0)
    hung[300] = 0
    field.log(hung)
    field.tapes([0, 300, 719])
    field.loader.run()
    levels = field.rows("value")
    assert list(levels) == [*range(300), *range(301, 720)]
    # The water moves 0.05 ft in the hour between the tape-down and the nearest reading.
    assert list(levels.values()) == pytest.approx(depth(np.array([*levels])), abs=0.06)


@ON_GEOPACKAGE
def test_excluding_a_lift_does_not_hide_it(field):
    hung = np.where(HOURS < 320, 70.0, 68.0)
    hung[320] = 0
    field.log(hung)
    field.tapes([0, 300])
    lifted = day(320 / 24).isoformat()
    field.declare(loggers={"exclude": [{"from": lifted, "to": lifted}]})
    assert field.run() == list(range(320))


def test_only_the_slices_that_differ_are_stored_again(field, loader, monkeypatch):
    monkeypatch.setattr(computing, "SLICE", 100)
    field.barometer("all", -1, 650)
    field.tapes([0, 300.4, 640])
    field.log(np.full(720, 70.0))
    field.declare(tapedowns={"source": "tapes", "extend": "9d"})
    assert field.run() == list(range(650))
    field.barometer("late", 650, 721)
    loader.run("air")
    sizes, put = [], ReadingsWriter.put
    monkeypatch.setattr(ReadingsWriter, "put", lambda w, t: sizes.append(len(t)) or put(w, t))
    assert field.run() == list(HOURS)
    assert sizes == [100, 20]
    field.declare(tapedowns={"source": "tapes", "extend": "1h"})
    assert field.run() == list(range(642))
