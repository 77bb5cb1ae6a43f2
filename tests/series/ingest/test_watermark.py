"""Each rule of the watermark, on both databases."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

import strandline
from strandline.errors import SourceError
from strandline.net.retry import LoginError, QuotaError
from strandline.series.storage.writing import ReadingsWriter
from strandline.sources.readings import TooMuchError
from tests.series.gauges import day


def failing(when, error=None):
    def before_read(series, window):
        if when({each.site for each in series}, window):
            raise error or SourceError("no answer.")

    return before_read


def test_a_run_resumes_at_the_newest_stored_reading_less_the_lookback(loader, agency):
    agency.fill("a", range(-5, 20))
    agency.fill("b", range(10))
    loader.run()
    assert agency.starts() == {"a": day(0), "b": day(0)}
    assert list(loader.values()) == list(range(20))
    loader.run()
    assert agency.starts() == {"a": day(16), "b": day(6)}


def test_the_watermark_is_stored_nowhere(loader, agency, database):
    agency.fill("a", range(20))
    loader.run()
    with database.transaction():
        database.delete(database.internal("readings"), "time > :time", time=day(8))
    agency.requests.clear()
    loader.run()
    assert agency.starts() == {"a": day(5)}
    assert list(loader.values()) == list(range(20))


def test_replacing_a_logger_does_not_fetch_history_again(loader, agency):
    agency.fill("a", range(10), deployment="old")
    loader.run()
    agency.fill("a", range(9, 12), deployment="new")
    agency.requests.clear()
    loader.run()
    assert agency.starts() == {"a": day(6)}
    assert sorted(loader.rows("value, deployment")[8:]) == [
        (8, "old"), (9, "new"), (9, "old"), (10, "new"), (11, "new")
    ]  # fmt: skip


@pytest.mark.parametrize("start", ["2023-12-01", "2024-01-25"])
def test_start_applies_only_to_a_series_never_loaded(loader, agency, start):
    agency.fill("a", range(-20, 10))
    loader.run()
    agency.fill("a", range(10, 30))
    agency.fill("b", range(-20, 30))
    loader.declare(start=start)
    loader.run()
    assert list(loader.values("a")) == list(range(30))
    assert min(loader.values("b")) == (-20 if start < "2024" else 24)


def test_a_rerun_changes_no_row_even_where_the_lookback_passes_the_start(loader, agency):
    loader.declare(lookback="30d", deployments=[{"site": "a", "name": "x"}])
    agency.fill("a", range(-10, 5))
    agency.put("a", 2.5, 1, unit="psi")
    agency.put("a", 3.5, None)
    agency.put("empty", -5, 1)
    loader.run()
    before = loader.everything()
    [outcome] = loader.run().outcomes
    assert loader.everything() == before
    assert outcome.message == "7 rows read from 2 series, nothing new, 2 rejected"


def test_late_and_corrected_readings_arrive_within_the_lookback(loader, agency):
    agency.fill("a", [0, 5, 8, 10])
    loader.run()
    for number in (5, 6, 8, 9):
        agency.put("a", number, 99)
    loader.run()
    assert loader.values() == {0: 0, 5: 5, 8: 99, 9: 99, 10: 10}
    loader.run("wells", force=True)
    assert loader.values() == {0: 0, 5: 99, 6: 99, 8: 99, 9: 99, 10: 10}


def test_a_late_reading_before_the_first_stored_one_arrives(loader, agency):
    agency.fill("a", [2])
    loader.run()
    agency.fill("a", [-1, 1])
    loader.run()
    assert list(loader.values()) == [1, 2]


def test_a_last_modified_filter_finds_old_revisions_despite_an_interruption(loader, agency):
    loader.declare(connections=1)  # Or what the failed run stores depends on a race.
    agency.has_modified_filter, agency.longest_window = True, timedelta(days=200)
    agency.fill("a", range(50))
    loader.run()
    agency.put("a", 3, 99, modified=day(51))
    agency.fill("a", [60, 400])
    agency.before_read = failing(lambda _, window: window.modified_since)
    assert not loader.workspace.run().ok
    agency.before_read = None
    [outcome] = loader.run().outcomes
    assert (loader.values()[3], max(loader.values())) == (99, 400)
    assert outcome.message.startswith("7 rows read")


def test_provisional_data_do_not_overwrite_approved_data(loader, agency):
    for number, approval in enumerate(["Approved", "Approved", "Provisional", "Approved"]):
        agency.put("a", number, 1, approval=approval)
    loader.run()
    for number, approval in enumerate(["Provisional", "Approved", "Approved", None]):
        agency.put("a", number, 2, approval=approval)
    loader.run()
    assert loader.rows("value, approval") == [(v, "approved") for v in (1, 2, 2, 1)]


def test_a_value_that_the_service_blanks_is_withdrawn_unless_approved(loader, agency):
    agency.put("a", 0, 1, approval="Approved")
    agency.fill("a", [1, 2])
    loader.run()
    agency.put("a", 0, None)
    agency.put("a", 1, None)
    loader.run()
    assert loader.values() == {0: 1, 2: 2}


def correct(agency, time, new_time, **changes):
    [key] = (key for key in agency.rows if key[2] == day(time))
    row = agency.rows.pop(key)[0] | {"time": new_time, "modified": day(60)} | changes
    agency.put(code=row.pop("analyte"), **row)


def test_a_corrected_time_or_sample_id_replaces_the_reading(loader, agency):
    loader.declare(lookback="30d")
    agency.fill("a", [0, 2, 3, 9])
    for number in (4, 5, 6, 7):
        agency.put("a", number, number, sample=f"s{number}", approval="Approved")
    loader.run()
    correct(agency, 2, 2.25)
    correct(agency, 9, 8.5)
    correct(agency, 4, 4, sample="t4", value=40)
    correct(agency, 5, 5.5, value=50)
    correct(agency, 6, 6.5, approval="Provisional")
    del agency.rows["a", "DTW", day(3), None, None]
    agency.put("a", 7, 7, sample="second")
    assert "4 withdrawn" in loader.run().outcomes[0].message
    assert loader.values() == {0: 0, 2.25: 2, 3: 3, 4: 40, 5.5: 50, 6: 6, 6.5: 6, 7: 7, 8.5: 9}
    samples = sorted(each for (each,) in loader.rows("sample") if each)
    assert samples == ["s5", "s6", "s6", "s7", "second", "t4"]


@pytest.mark.parametrize(("was", "now"), [(70, 70.5), (149, 148.5)])
def test_a_corrected_time_in_a_long_record_replaces_the_reading(loader, agency, was, now):
    loader.declare(lookback="200d")
    agency.fill("a", range(150))
    loader.run()
    correct(agency, was, now)
    assert "1 new or changed, 1 withdrawn" in loader.run().outcomes[0].message
    assert loader.values() == {now if n == was else n: n for n in range(150)}


def test_a_time_that_is_corrected_behind_the_lookback_replaces_the_reading(loader, agency):
    agency.has_modified_filter = True
    agency.fill("a", range(50))
    loader.run()
    correct(agency, 3, 3.5)
    loader.run()
    assert loader.values() == {3.5 if n == 3 else n: n for n in range(50)}


def test_a_service_that_keeps_only_its_latest_readings_loses_us_none(loader, agency):
    for number in range(4):
        agency.rows.clear()
        agency.put("a", number, 1)
        agency.put("a", number + 1, 1)
        agency.put("b", number, number, sample="latest")
        loader.run()
    assert (len(loader.values("a")), len(loader.values("b"))) == (5, 4)


def test_a_gap_in_an_answer_deletes_nothing_even_among_equal_values(loader, agency):
    for number in range(4):
        agency.put("a", number, 1)
    loader.run()
    del agency.rows["a", "DTW", day(2), None, None]
    agency.put("a", 4, 2)
    loader.run()
    assert list(loader.values()) == [0, 1, 2, 3, 4]


def test_a_date_that_gains_its_time_of_day_is_one_reading(loader, agency):
    agency.put("a", 1, 5)
    next(iter(agency.rows.values()))[0]["time"] = "2024-01-02"
    loader.run()
    correct(agency, 1, 1.75)
    loader.run()
    assert loader.values() == {1.75: 5}


def test_an_empty_answer_deletes_nothing(loader, agency):
    agency.fill("a", range(5))
    loader.run()
    agency.rows.clear()
    agency.put("a", -9, 0)
    loader.run()
    assert len(loader.values()) == 5


def test_a_failed_window_leaves_no_hole_behind_the_watermark(loader, agency):
    agency.longest_window = timedelta(days=100)
    agency.fill("a", range(0, 400, 10))
    agency.before_read = failing(lambda _, window: window.start == day(200))
    assert not loader.workspace.run().ok
    assert list(loader.values()) == list(range(0, 200, 10))
    agency.before_read = None
    loader.run()
    assert list(loader.values()) == list(range(0, 400, 10))


def test_a_future_reading_is_rejected_and_halts_nothing(loader, agency):
    agency.fill("a", range(3))
    agency.put("a", datetime(2099, 1, 1, tzinfo=UTC), 1)
    [outcome] = loader.run().outcomes
    assert "1 rejected: dated in the future." in outcome.notes
    assert [(e.site, e.reason) for e in loader.rejected()] == [("a", "dated in the future")]
    agency.rows.popitem()
    agency.fill("a", [3])
    loader.run()
    assert (list(loader.values()), loader.rejected()) == ([0, 1, 2, 3], [])


def test_a_failing_site_fails_alone_even_in_a_batch(loader, agency):
    agency.sites_per_request = 8
    for site in "abcdefgh":
        agency.fill(site, range(3))
    agency.before_read = failing(lambda sites, _: "c" in sites)
    [failure] = loader.workspace.run().failures
    assert failure.message == "1 of 8 series failed, at c: no answer."
    assert {site for (site,) in loader.rows("site")} == set("abdefgh")


@pytest.mark.parametrize(("error", "most"), [(SourceError("down."), 30), (LoginError("no."), 1)])
def test_a_service_that_refuses_everything_is_not_asked_for_each_site(loader, agency, error, most):
    agency.sites_per_request = 200
    for site in range(200):
        agency.put(str(site), 1, 1)
    agency.before_read = failing(lambda *_: True, error)
    [failure] = loader.workspace.run().failures
    assert failure.message.startswith("200 of 200 series failed")
    assert len(agency.requests) <= most


def test_a_window_that_is_too_much_is_halved(loader, agency):
    agency.fill("a", range(0, 900, 7))
    is_long = lambda _, window: window.end - window.start > timedelta(days=200)  # noqa: E731
    agency.before_read = failing(is_long, TooMuchError("too much."))
    loader.run()
    assert list(loader.values()) == list(range(0, 900, 7))


def test_a_backfill_ignores_start_and_never_moves_the_watermark(loader, agency):
    agency.longest_window = timedelta(days=100)
    agency.fill("a", range(-300, 10))
    loader.run()
    agency.fill("a", range(10, 30))
    agency.requests.clear()
    report = loader.backfill(-250, 20)
    assert list(loader.values()) == list(range(-250, 10))
    assert [window.start for _, window in agency.requests] == [day(-250), day(-150), day(-50)]
    assert "left to 'strandline run'" in report.outcomes[0].notes[0]
    assert "left to 'strandline run'" in report.plan.notes[0].message
    before = loader.everything()
    assert loader.backfill(-250, 20).ok
    assert loader.everything() == before
    loader.run()
    assert list(loader.values()) == list(range(-250, 30))


def test_a_backfill_of_a_series_never_loaded_runs_the_normal_load_first(loader, agency):
    agency.fill("a", range(-20, 10))
    agency.fill("dormant", range(-20, -5))
    assert loader.backfill(-15, -10).ok
    assert list(loader.values("a")) == [*range(-15, -9), *range(10)]
    assert list(loader.values("dormant")) == list(range(-15, -9))


def test_a_backfill_gives_no_watermark_to_a_series_that_was_loaded_and_empty(loader, agency):
    agency.fill("a", range(-20, -5))
    loader.run()
    agency.fill("a", range(5))
    report = loader.backfill(-15, -10)
    assert "normal load" not in report.plan.tasks[0].reason
    assert list(loader.values()) == list(range(-15, -9))
    assert "left to 'strandline run'" in loader.backfill(-7, 2).outcomes[0].notes[0]
    assert max(loader.values()) == -6
    loader.declare(start="2024-01-04")
    assert [task.reason for task in loader.plan()] == [
        "1 series with only backfilled readings: from 2024-01-01 (start)"
    ]
    loader.run()
    assert list(loader.values()) == [*range(-15, -9), -7, -6, *range(5)]


def test_a_backfill_does_not_stand_in_for_a_normal_load_that_failed(loader, agency):
    agency.fill("a", range(-20, 10))
    agency.before_read = failing(lambda _, window: window.is_open)
    assert not loader.backfill(-15, 5).ok
    assert loader.values() == {}


def test_a_backfill_takes_sites_and_its_dry_run_asks_nothing(loader, agency):
    agency.fill("a", range(-5, 2))
    agency.fill("b", range(-5, 2))
    loader.run()
    before, _ = loader.everything(), agency.starts()
    planned = strandline.plan_backfill(
        loader.project, "wells", "2022-01-01", "2023-12-31", sites="b"
    )
    planned.context.close()
    assert [task.reason for task in planned] == ["2022-01-01 to 2023-12-31 at b, in 2 chunks"]
    assert (loader.everything(), agency.requests) == (before, [])
    assert strandline.run(planned).ok
    assert (min(loader.values("a")), min(loader.values("b"))) == (0, -5)
    assert "no series at z" in loader.backfill(-5, -1, sites=["z"]).failures[0].message


def test_the_plan_says_where_each_starts_and_why(loader, agency):
    agency.fill("a", range(20))
    agency.fill("b", [-1])
    assert [t.reason for t in loader.plan()] == ["waterlevel never loaded: from 2024-01-01 (start)"]
    assert not agency.listings
    loader.run()
    assert [task.reason for task in loader.plan()] == [
        "1 series from 2024-01-17 (watermark 2024-01-20 less 3d); "
        "1 series with no readings yet: from 2024-01-01 (start)"
    ]


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_runs_backfills_and_interruptions_ends_with_the_sources_rows(
    loader, agency, monkeypatch, seed
):
    chance, kills = random.Random(seed), random.Random(-seed)
    agency.sites_per_request = chance.choice([1, 2, 3])
    agency.longest_window = timedelta(days=chance.choice([130, 400]))
    agency.has_modified_filter = chance.random() < 0.4
    loader.declare(lookback="20d", connections=chance.choice([1, 3]))
    for site in "abc":
        agency.fill(site, [0, *chance.sample(range(-400, 200), 150)])
    agency.fill("dormant", range(-400, -30, 9))
    today, ranges, risk = 200, [], [0.0]
    put = ReadingsWriter.put

    def killed_while_writing(writer, readings):
        changed = put(writer, readings)
        if kills.random() < risk[0]:
            raise KeyboardInterrupt
        return changed

    monkeypatch.setattr(ReadingsWriter, "put", killed_while_writing)
    agency.before_read = failing(
        lambda sites, window: (
            hash((seed, len(ranges), today, window.start.toordinal())) % 100 < 100 * risk[0]
        )
    )
    for _ in range(10):
        for site in "abc":
            newest = max(key[2] for key in agency.rows if key[0] == site)
            agency.put(site, newest - timedelta(days=chance.randrange(20)), chance.random())
            agency.fill(site, chance.sample(range(today, today + 60), 5))
        today += 60
        risk[0] = chance.choice([0, 0.1, 0.3])
        with suppress(KeyboardInterrupt):
            if chance.random() < 0.5:
                loader.workspace.run()
            else:
                first = chance.randrange(-400, today)
                ranges.append(
                    (first, first + chance.randrange(300), [*chance.sample("abc", 2), "dormant"])
                )
                report = loader.backfill(*ranges[-1][:2], sites=ranges[-1][2])
                # One that succeeded is not run again.
                ranges[-1] += (report.ok,)
    risk[0] = 0
    for first, last, sites, *succeeded in ranges:
        assert any(succeeded) or loader.backfill(first, last, sites=sites).ok
    loader.run()
    for site in [*"abc", "dormant"]:
        held = {
            (k[2] - day(0)).days: row["value"]
            for k, (row, _) in agency.rows.items()
            if k[0] == site
        }
        asked = [(0, today), *(each[:2] for each in ranges if site in each[2])]
        wanted = {n: value for n, value in held.items() if any(a <= n <= b for a, b in asked)}
        assert loader.values(site) == wanted


def test_large_windows_are_written_side_by_side_and_whole(loader, agency, monkeypatch):
    monkeypatch.setattr("strandline.series.storage.writing._MANY", 5)
    agency.longest_window = timedelta(days=300)
    for site in "abcdef":
        agency.fill(site, range(0, 900, 9))
    loader.run(threads=3)
    assert all(list(loader.values(site)) == list(range(0, 900, 9)) for site in "abcdef")


@pytest.mark.parametrize("is_mended", [True, False])
def test_a_row_with_no_time_goes_once_it_is_dated_or_no_longer_given(loader, agency, is_mended):
    agency.put("a", 1, 7.5)
    [(row, _)] = agency.rows.values()
    row["time"] = None
    agency.put("a", 0, 1.0)
    loader.run()
    assert len(loader.rejected()) == 1
    if is_mended:
        agency.put("a", 1, 7.5)
    else:
        del agency.rows[next(iter(agency.rows))]
    loader.run("wells", force=not is_mended)
    assert not loader.rejected()


def test_live_series_come_first_and_a_spent_quota_ends_the_run(loader, agency):
    loader.declare(connections=1)
    agency.sites_per_request = 2
    for site, last in (("a", 1), ("b", 2), ("c", 900), ("d", 1000), ("e", 1001)):
        agency.fill(site, [last])
    loader.run()
    agency.requests.clear()
    agency.before_read = failing(lambda *_: True, QuotaError("over the quota."))
    [failure] = loader.workspace.run().failures
    assert failure.message.startswith("5 of 5 series failed")
    [(series, _)] = agency.requests
    assert series[0].site == "c"
