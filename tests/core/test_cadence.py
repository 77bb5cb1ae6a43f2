"""Gaps follow the rhythm in which a product's days really come."""

from datetime import date, timedelta

import pytest

from strandline.core.cadence import gaps

FIRST = date(2024, 1, 1)


def days(numbers):
    return [FIRST + timedelta(number) for number in numbers]


RHYTHMS = {
    "daily": days(range(60)),
    "every 12 days": days(range(0, 240, 12)),
    "two orbits": days(n + k for n in range(0, 240, 12) for k in (0, 5)),
    "two satellites a day apart": days(n + k for n in range(0, 240, 12) for k in (0, 1)),
    "weekdays": days(n for n in range(70) if n % 7 < 5),
    "monthly": [date(2022 + n // 12, n % 12 + 1, 1) for n in range(30)],
    "yearly": [date(year, 1, 1) for year in range(2000, 2020)],
    "eight days, anew each year": [
        date(year, 1, 1) + timedelta(n) for year in (2022, 2023, 2024) for n in range(0, 365, 8)
    ],
}


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_only_a_day_that_was_due_is_a_gap(rhythm):
    whole = RHYTHMS[rhythm]
    assert gaps(whole) == []
    assert gaps(whole[:7] + whole[8:]) == [whole[7]]


def test_a_long_outage_is_no_rhythm():
    assert gaps(days([0, 1, 2, 40])) == days(range(3, 40))


def test_a_stray_day_does_not_make_a_series_daily():
    assert gaps(days([*range(0, 120, 12), 13])) == []


def test_an_interval_seen_once_is_a_rhythm_only_if_it_is_mostly_kept():
    assert gaps(days([0, 33, 8400])) == []
    assert gaps(days([0, 12, 36])) == days([24])
    assert gaps([date(2024, month, 1) for month in (1, 2, 4)]) == [date(2024, 3, 1)]
