"""Finds the gaps in a product's days, given their usual interval."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from itertools import pairwise

_MONTH = 30.44
_LONGEST_CYCLE, _FEWEST_CYCLES = 24, 3


def gaps(days: Iterable[date]) -> list[date]:
    """The days between the first and the last on which one was due, and none came."""
    held = sorted(set(days))
    if len(held) < 2:
        return []
    step, times = _usual_step(held)
    due = [day for one, other in pairwise(held) for day in _due_between(one, other, step)]
    if step > 1 and times < 2 and len(due) > len(held):  # A few stray scenes have no rhythm.
        return []
    return _without_days_off(due, held) if due else []


def _usual_step(days: Sequence[date]) -> tuple[int, int]:
    """The shortest interval that is common, and how many are near it.

    A stray day does not make a series daily.
    """
    intervals = sorted((other - one).days for one, other in pairwise(days))
    quartile = intervals[(len(intervals) - 1) // 4]
    near = Counter(each for each in intervals if quartile <= each < 1.5 * quartile)
    return near.most_common(1)[0][0], near.total()


def _due_between(one: date, other: date, step: int) -> Iterator[date]:
    months = round(step / _MONTH)
    is_by_calendar = one.day == other.day <= 28 and months and abs(step - months * _MONTH) < 3
    for number in range(1, round((other - one).days / step - 1e-6)):
        if is_by_calendar:
            year, month = divmod(one.year * 12 + one.month - 1 + number * months, 12)
            day = date(year, month + 1, one.day)
        else:
            day = one + timedelta(number * step)
        if day < other:
            yield day


def _without_days_off(due: list[date], held: Sequence[date]) -> list[date]:
    """Leave out days on which a repeating pattern never has data, such as weekends."""
    span = (held[-1] - held[0]).days + 1
    for cycle in range(2, min(_LONGEST_CYCLE, span // _FEWEST_CYCLES) + 1):
        phases = {day.toordinal() % cycle for day in held}
        is_kept_up = len(held) >= 0.75 * len(phases) * span / cycle
        if len(phases) < cycle and is_kept_up:
            between = (held[0] + timedelta(number) for number in range(span))
            present = set(held)
            return [d for d in between if d.toordinal() % cycle in phases and d not in present]
    return due
