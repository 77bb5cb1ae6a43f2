"""`checks` and `exclude`: the flags, how they follow changes, and what products make of them."""

from collections import Counter

import numpy as np
import pytest
from ioos_qc import qartod

import strandline
from strandline.errors import ProjectError
from strandline.series.harmonise.qartod import grades
from strandline.series.ingest import flagging
from strandline.sources.checks import Checks
from tests.series.gauges import WELLS, day

CHECKS = {
    "range": {"fail": [90, 112], "suspect": [95, 106]},
    "spike": {"suspect": 1, "fail": 3},
    "rate": {"suspect": 2, "fail": 6},
    "flat": {"tolerance": 0.02, "suspect": "210min", "fail": "9h"},
}
NAMES = {1: "pass", 2: None, 3: "suspect", 4: "fail"}
HOUR = 3_600_000_000


def generated(seed, count):
    """Hourly levels with spikes, steps and flat stretches, to two decimals so that some tie."""
    chance = np.random.default_rng(seed)
    values = 100 + np.cumsum(chance.normal(0, 0.3, count))
    values += (chance.random(count) < 0.06) * chance.normal(0, 8, count)
    for start in chance.integers(0, count, count // 40):
        stretch = values[start : start + chance.integers(2, 16)]
        stretch[:] = stretch[0] + chance.choice([0, 0, 0.01, 0.02], len(stretch))
    return values.round(2)


def by_ioos(values, method="average"):
    times = (np.arange(len(values)) * HOUR).astype("M8[us]")
    return {
        "range": qartod.gross_range_test(values, (90, 112), (95, 106)),
        "spike": qartod.spike_test(values, 1, 3, method),
        "rate": qartod.rate_of_change_test(values, times, 2 / 3600, 6 / 3600),
        "flat": qartod.flat_line_test(values, times, 210 * 60, 9 * 3600, 0.02),
    }


def combined(values):
    return [NAMES[each] for each in qartod.qartod_compare(list(by_ioos(values).values()))]


@pytest.mark.parametrize("method", ["average", "differential"])
def test_each_test_agrees_with_ioos_qc(method):
    runs = [generated(seed, count) for seed, count in enumerate([900, 1, 2, 3, 400, 11, 700] * 3)]
    tests = Checks(**CHECKS | {"spike": CHECKS["spike"] | {"method": method}}).at("a")
    times = np.concatenate([np.arange(len(run)) * HOUR for run in runs])
    starts = np.cumsum([0, *map(len, runs[:-1])])
    theirs = [by_ioos(run, method) for run in runs]
    for name, ours in grades(tests, times, np.concatenate(runs), starts):
        expected = np.concatenate([each[name] for each in theirs])
        assert {1, 3, 4} <= set(expected)
        assert np.array([2, 1, 3, 4])[ours].tolist() == expected.tolist(), name


def test_two_like_readings_across_a_gap_are_no_flat_line():
    tests = Checks(flat={"tolerance": 0.1, "fail": "6h"}).at("a")
    times = np.array([0, 1, 100, 101, 102]) * HOUR
    [(_, found)] = grades(tests, times, np.ones(5), np.array([0]))
    assert found.tolist() == [1] * 5


@pytest.fixture
def files(loader):
    folder = loader.workspace.file.parent / "in"
    folder.mkdir()

    def write(name, rows, header="site,time,value"):
        lines = [f"{header},unit", *(",".join(map(str, [*row, "ft"])) for row in rows)]
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")

    return write


def declare(loader, products=(), **keys):
    source = {"type": "table", "path": "in", "parameters": ["waterlevel"], **keys}
    loader.write({"wells": source}, **dict(products))


def hourly(site, values, first=0, last=None):
    return [(site, day(n / 24).isoformat(), values[n]) for n in range(first, last or len(values))]


def qualities(loader, site="a"):
    return [quality for at, quality in loader.rows("site, quality") if at == site]


def test_flags_are_right_across_files_and_after_late_and_corrected_readings(
    loader, files, monkeypatch
):
    monkeypatch.setattr(flagging, "MOST_READINGS", 150)
    declare(loader, checks={"waterlevel": CHECKS})
    a, b = generated(1, 300), generated(2, 300)
    a[195:215], a[99], a[249] = a[194], 111, 91  # A flat line and two spikes, at files' ends.

    def put(name, first, last):
        files(name, hourly("a", a, first, last) + hourly("b", b, first, last))
        loader.run()

    for name, first, last in (("0", 0, 100), ("1", 100, 200), ("2", 200, 250)):
        put(name, first, last)
        assert qualities(loader) == combined(a[:last])
    put("4", 270, 300)
    put("3", 250, 270)  # Late.
    assert qualities(loader) == combined(a)
    a[99], a[200] = a[98], a[200] + 0.5
    put("0", 0, 100)
    put("2", 200, 250)
    assert (qualities(loader), qualities(loader, "b")) == (combined(a), combined(b))
    assert not loader.plan().tasks
    files("1", hourly("a", a, 100, 150) + hourly("a", a, 151, 200) + hourly("b", b, 100, 200))
    loader.run()
    afterwards = loader.rows("quality, quality_reason")
    for checks in ({}, {"waterlevel": CHECKS}):
        declare(loader, checks=checks)
        loader.run()
    assert len(afterwards) == 599 and loader.rows("quality, quality_reason") == afterwards


def test_flags_are_right_across_a_services_windows_and_change_while_it_is_down(loader, agency):
    values = generated(3, 200)
    agency.longest_window = day(300) - day(0)
    loader.declare(checks={"waterlevel": CHECKS}, start=day(0).isoformat())
    for first, last in ((0, 120), (120, 121), (121, 200)):
        for n in range(first, last):
            agency.put("a", n / 24, values[n])
        loader.run()
        assert qualities(loader) == combined(values[:last])
    before = loader.everything()
    loader.run()
    assert loader.everything() == before

    source = WELLS | {"checks": {"waterlevel": {"range": [0, 100]}}}
    loader.write({"wells": source}, sum={"type": "summary", "sources": "wells"})
    agency.requests.clear()
    loader.run("sum", only=True)
    assert not agency.requests
    assert qualities(loader) == ["pass" if value <= 100 else "fail" for value in values]
    assert loader.query("SELECT nrecords FROM sum") == [((values <= 100).sum(),)]


def test_changed_rules_flag_again_without_reading_and_rebuild_products(loader, files):
    files("0", hourly("a", [10, 11, 900, 12]) + hourly("b", [900, 901]))
    products = {
        "sum": {"type": "summary", "sources": "wells"},
        "all": {"type": "timeseries", "sources": "wells"},
    }

    def highest(**keys):
        declare(loader, products, **keys)
        action = loader.plan().tasks[0].action
        loader.run()
        assert not loader.plan().tasks
        found = dict(loader.query("SELECT id, max FROM sum"))
        assert dict(loader.query('SELECT id, max(parameter_value) FROM "all" GROUP BY id')) == found
        return action, found

    assert highest() == ("read", {"a": 900, "b": 901})
    limit = {"range": [0, 500]}
    assert highest(checks={"waterlevel": limit}) == ("flag", {"a": 12})
    assert loader.rows("quality, quality_reason")[1:3] == [("pass", None), ("fail", "range")]
    own = limit | {"sites": {"b": {"range": None}}}
    assert highest(checks={"waterlevel": own}) == ("flag", {"a": 12, "b": 901})
    assert qualities(loader, "b") == [None, None]
    assert highest() == ("flag", {"a": 900, "b": 901})
    assert qualities(loader) == [None] * 4


def test_an_exclusion_takes_whole_days_at_the_site_and_is_nobodys_neighbour(loader, files):
    values = [0 if 31 <= hour < 79 else 100 for hour in range(96)]  # Two days in Denver.
    files("0", hourly("a", values) + hourly("b", [100] * 96))
    lifted = {"site": "a", "from": "2024-01-02", "to": "2024-01-03", "reason": "logger lifted"}
    hour = {"site": "b", "from": "2024-01-01 03:00", "to": "2024-01-01 04:00"}
    checks = {"waterlevel": {"rate": 1}}
    declare(loader, timezone="America/Denver", checks=checks, exclude=[lifted, hour, {"site": "c"}])
    [outcome] = loader.run().outcomes
    assert qualities(loader) == ["pass" if value else "fail" for value in values]
    assert np.flatnonzero(np.array(qualities(loader, "b")) == "fail").tolist() == [10, 11]
    assert ("excluded: logger lifted",) in loader.rows("quality_reason")
    assert "50 fail" in outcome.notes[0] and "does not have: c" in outcome.notes[1]
    assert len(strandline.read_table(loader.project, "wells")) == 192


def test_two_instruments_at_a_site_are_tested_apart(loader, files):
    declare(loader, checks={"waterlevel": {"spike": 1}})
    for name, first, last in (("0", 0, 20), ("1", 20, 24)):
        rows = [(*row, n) for n in (10, 50) for row in hourly("a", [n] * 24, first, last)]
        files(name, rows, "site,time,value,deployment")
        loader.run()
    assert qualities(loader) == [None] * 2 + ["pass"] * 44 + [None] * 2


def test_an_interrupted_run_passes_nothing_unchecked_and_is_finished_by_the_next(
    loader, files, monkeypatch
):
    declare(loader, checks={"waterlevel": {"range": [0, 500]}})
    files("0", hourly("a", [1, 900, 3], 0, 1))
    loader.run()
    files("1", hourly("a", [1, 900, 3], 1, 3))
    with monkeypatch.context() as patch:
        patch.setattr(flagging, "read_runs", None)
        assert not loader.workspace.run().ok
    assert qualities(loader) == ["pass", None, None]
    [finding] = strandline.verify(loader.project).findings
    assert "not flagged" in str(finding)
    loader.run()
    assert qualities(loader) == ["pass", "fail", "pass"]


def test_products_select_by_days_approval_and_quality(loader, files):
    rows = [
        ("a", "2024-01-01T23:00-07:00", 1, "approved"),
        ("a", "2024-01-02T23:00-07:00", 2, "provisional"),
        ("a", "2024-01-03", 40, "approved"),
        ("a", "2024-01-04T00:30+02:00", 800, ""),
        ("a", "2024-01-05T12:00Z", 16, ""),
    ]
    files("0", rows, "site,time,value,approval")
    choices = {
        "days": ({"days": {"from": "2024-01-02", "to": "2024-01-03"}}, [2, 40]),
        "approved": ({"approval": "approved"}, [1, 40]),
        "passed": ({"quality": "pass"}, [1, 2, 16]),
        "doubted": ({"quality": ["suspect", "fail"], "days": {"to": "2024-01-03"}}, [40]),
        "failed": ({"quality": "fail", "approval": "unknown"}, [800]),
    }
    query = "SELECT value, longitude, latitude FROM strandline_observations"
    kinds = {"summary": {}, "timeseries": {}, "sql": {"query": query}}
    products = {
        f"{name}_{kind}": {"type": kind, "sources": "wells", **keys, **more}
        for name, (keys, _) in choices.items()
        for kind, more in kinds.items()
    }
    declare(
        loader, products, checks={"waterlevel": {"range": {"suspect": [0, 20], "fail": [0, 99]}}}
    )
    loader.run()
    for name, (_, values) in choices.items():
        expected = [(len(values), max(values))]
        assert loader.query(f"SELECT nrecords, max FROM {name}_summary") == expected
        for column, kind in (("parameter_value", "timeseries"), ("value", "sql")):
            assert loader.query(f"SELECT count(*), max({column}) FROM {name}_{kind}") == expected


def test_a_failed_or_suspect_result_is_never_an_all_clear(loader):
    rows = [
        "failed,2023-01-01,0.001",
        "failed,2024-01-01,9",
        "only,2024-01-01,9",
        "suspect,2023-01-01,0.001",
        "suspect,2024-01-01,0.00001",
        "since,2023-01-01,9",
        "since,2024-01-01,0.001",
    ]
    lines = ["site,time,value,unit", *(f"{row},mg/L" for row in rows)]
    (loader.workspace.file.parent / "in.csv").write_text("\n".join(lines) + "\n")
    checks = {"arsenic": {"range": {"fail": [0, 5], "suspect": [0.0001, 5]}}}
    source = {"type": "table", "path": "in.csv", "parameters": ["arsenic"], "checks": checks}
    screen = {"type": "exceedance", "sources": "lab"}
    loader.write(
        {"lab": source},
        screen=screen,
        strict=screen | {"quality": "pass"},
        index=screen | {"type": "wqi"},
    )
    loader.run()
    for table in ("screen", "strict"):
        found = dict(loader.query(f"SELECT id, any_exceedance FROM {table}"))
        assert found == {"failed": None, "only": None, "suspect": None, "since": False}
    [(why,)] = loader.query("SELECT indeterminate_reasons FROM screen WHERE id = 'failed'")
    assert why == "arsenic: set aside: fail (range)"
    unusable = dict(loader.query('SELECT id, n_unusable FROM "index"'))
    assert unusable == {"failed": 1, "only": 1, "suspect": 1, "since": 1}
    assert Counter(loader.rows("quality"))["fail",] == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"checks": {"waterlevl": {"spike": 1}}}, "Did you mean 'waterlevel'"),
        ({"checks": {"waterlevel": {"range": [5, 0]}}}, "lower bound first"),
        ({"checks": {"waterlevel": {"spike": {"suspect": 3, "fail": 1}}}}, "wider than 'fail'"),
        ({"checks": {"waterlevel": {"flat": {"tolerance": 1}}}}, "needs 'suspect', 'fail'"),
        ({"exclude": [{"reason": "bad"}]}, "every site for all time"),
        ({"exclude": [{"from": "2024-02-02", "to": "2024-02-01"}]}, "Swap them"),
        ({"exclude": [{"from": "Feb 2"}]}, "must be a day or a time"),
    ],
)
def test_a_mistaken_rule_is_refused(workspace, keys, message):
    workspace.write(
        sources={"w": {"type": "table", "path": ".", "parameters": "waterlevel"} | keys}
    )
    with pytest.raises(ProjectError, match=message):
        strandline.load_project(workspace.file)
