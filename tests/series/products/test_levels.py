from datetime import date, timedelta

import numpy as np
import pytest
from pytest import approx
from scipy.stats import theilslopes

from strandline.series.products import kendall, recency
from tests.support.water import Water, by_id, fields, reading

TOO_LITTLE = "not enough data"
VERDICTS = "direction status amplitude_status depletion_status"


def monthly(site, depth, years=range(2005, 2025), **more):
    days = [date(year, month, 15) for year in years for month in range(1, 13)]
    return [reading(site, day, depth(day.toordinal() / 365.25, day), **more) for day in days]


def test_levels(water, monkeypatch):
    monkeypatch.setattr(recency, "today", lambda: date(2025, 3, 1))
    end = date(2024, 12, 15).toordinal() / 365.25

    def falling(year, day):
        """Two feet a year, and ten feet deeper in the pumping season."""
        return 100 + 2 * (year - end) + 10 * (day.month in (6, 7))

    def seasonal(_, day):
        return 50 + 10 * (day.month == 12) + day.year % 5 - 2 * (day.year == 2024)

    week = [date(2024, 6, 1) + timedelta(n) for n in range(12)]
    height = {"parameter": "waterlevel_elevation", "datum": "NAVD88"}
    rows = [
        *monthly("falling", falling),
        reading("falling", "2024-12-15T12:00:00Z", 140),
        *monthly("height", lambda *time: 5000 - falling(*time), **height),
        *monthly("no depth", falling),
        *monthly("dry", falling),
        *monthly("seasonal", seasonal),
        *monthly("gone dry", seasonal),
        reading("gone dry", "2025-01-15", ">70"),
        *monthly("old", seasonal, range(1970, 1990)),
        *monthly("one year", falling, [2024]),
        *[reading("week", day, 10 + n) for n, day in enumerate(week)],
        reading("week", "2024-07-01", ">30"),
        reading("opposite", "2019-06-15", 30),
        reading("opposite", "2024-12-15", 20),
        reading("chemistry", "2024-01-01", 1, "arsenic"),
    ]
    water.readings(rows)
    depths = {"falling": {"well_depth": 160}, "dry": {"well_depth": 105}}
    depths["height"] = {"well_depth": 160, "elevation": 5000, "elevation_datum": "NAVD88"}
    water.sources["lab"] = water.sources["lab"] | {"site_list": depths}
    water.declare(made={"type": "levels", "reserve_ft": 10})
    water.run()
    made = by_id(water.table("made"))
    assert "chemistry" not in made

    for row in made["falling"], made["height"]:
        assert fields(row, VERDICTS) == ("declining", "much below normal", "measured", "declining")
        assert fields(row, "change_from_date change_ft change_ft_per_year") == (
            *(date(2019, 12, 15), approx(10, abs=0.01), approx(2)),
        )
        assert fields(row, "status_years dtw_percentile") == (19, 97.5)
        assert fields(row, "amplitude_years min_amplitude_ft max_amplitude_ft") == approx(
            (20, 10, 10)
        )
        assert fields(row, "remaining_ft years_to_depletion") == approx((50, 25), abs=0.02)
        assert row["years_to_depletion_low"] <= 25.02 and row["years_to_depletion_high"] >= 24.98
        assert row["projected_depletion_year"] == 2049
        assert fields(row, "day_count longest_gap_days") == (240, 31)
    assert (made["falling"]["latest_ft"], made["height"]["latest_ft"]) == (100, 4900)
    assert made["falling"]["observations_per_year"] == approx(12.1, abs=0.01)
    assert made["no depth"]["depletion_status"] == "no well depth"
    assert made["dry"]["depletion_status"] == "depleted"
    # December is the deepest month of every year, and this December is an ordinary one.
    assert fields(made["seasonal"], "status depletion_status") == ("normal", "no decline detected")
    assert made["seasonal"]["dtw_percentile"] == 52.5
    assert made["old"]["status"] == made["gone dry"]["status"] == "stale"
    for site in "week", "opposite", "one year":
        assert fields(made[site], VERDICTS) == (TOO_LITTLE,) * 4
    assert fields(made["week"], "observations_per_year latest_ft last_unmeasured_date") == (
        *(None, 21, date(2024, 7, 1)),
    )


def test_a_dry_well_or_a_doubtful_level_gives_no_false_verdict(workspace, monkeypatch):
    monkeypatch.setattr(recency, "today", lambda: date(2025, 1, 1))
    water = Water(workspace, str(workspace.folder / "water.gpkg"))
    last = {"word": ("Dry", ""), "flag": ("", "Dry"), "bound": (">100", "")}
    last |= {"lost": ("obstructed", ""), "spike": (400, "Questionable")}
    rows = [reading(site, f"{year}-03-01", 50) for site in last for year in range(2010, 2025)]
    rows += [reading(s, "2024-09-01", value, qualifier=flag) for s, (value, flag) in last.items()]
    rows += [reading("never", "2024-09-01", "dry")]
    water.readings(rows)
    depths = {site: {"well_depth": 100} for site in last}
    water.sources["lab"] = water.sources["lab"] | {"site_list": depths}
    water.declare(made="levels")
    water.run()
    made = by_id(water.table("made"))
    assert {fields(made[site], "latest_ft status") for site in last} == {(50, "stale")}
    dry = {site for site, row in made.items() if row["depletion_status"] == "dry"}
    assert dry == {"word", "flag", "bound", "never"}
    assert made["lost"]["set_aside"] == "waterlevel: not a number"
    assert fields(made["spike"], "direction suspect_count") == ("stable", 1)


def test_amplitudes_are_of_the_years_with_every_quarter():
    from strandline.series.products.hydrograph import Hydrograph

    random = np.random.default_rng(0)
    for _ in range(200):
        days = np.unique(random.integers(-2000, 2000, random.integers(1, 120)))
        months = days.astype("M8[D]").astype("M8[M]").astype(int)
        years, counts = np.unique(np.unique(months // 3) // 4, return_counts=True)
        found, _ = Hydrograph(Record(days * 86_400_000_000)).amplitudes()
        assert found == (1970 + years[counts == 4]).tolist()


class Record:
    is_depth, is_censored, details = True, False, ()

    def __init__(self, times):
        self.times, self.values = times, np.ones(len(times))

    def clocks(self):
        return self.times


@pytest.mark.parametrize("count", [5, 12, 20])
def test_the_range_of_a_slope_is_scipys(count):
    x = np.arange(count, dtype=float)
    y = x + np.random.default_rng(count).normal(0, 1, count)
    test = kendall.kendall(x, y, np.zeros(count, int))
    assert test.inflation == 1
    assert kendall.slope_interval(x, y, test, 1.959964) == approx(theilslopes(y, x, 0.95)[2:])
