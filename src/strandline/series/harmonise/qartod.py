"""The QARTOD tests, on arrays that hold many runs of readings end to end."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from strandline.sources.checks import Tests

UNCHECKED, PASS, SUSPECT, FAIL = range(4)
"""The grades. Of several, the highest counts."""

_TICK = timedelta(microseconds=1)

Grades = NDArray[np.int8]
Mask = NDArray[np.bool_]


def grades(
    tests: Tests, times: NDArray[np.int64], values: NDArray[np.float64], starts: NDArray[np.intp]
) -> Iterator[tuple[str, Grades]]:
    """Each test's name, and the grade that it gives each reading.

    A run is in order of time, in microseconds, and has no NaN. `starts` are where the runs begin.
    """
    steps = np.diff(values, prepend=values[0])
    steps[starts] = 0
    if span := tests.range:
        yield "range", _graded(*(e and _outside(values, *e) for e in (span.suspect, span.fail)))
    if spike := tests.spike:
        sizes = np.zeros(len(values))
        if spike.method == "average":
            sizes[1:-1] = np.abs(values[1:-1] - (values[:-2] + values[2:]) / 2)
        else:
            is_turn = steps[:-1] * steps[1:] < 0
            sizes[:-1] = np.minimum(np.abs(steps[:-1]), np.abs(steps[1:])) * is_turn
        found = _above(sizes, spike.suspect, spike.fail)
        found[starts] = found[starts - 1] = UNCHECKED
        yield "spike", found
    if rate := tests.rate:
        elapsed = np.diff(times, prepend=times[0])
        # Samples of one instant have no rate.
        rates = np.abs(steps) / np.where(elapsed > 0, elapsed / (rate.per / _TICK), np.inf)
        yield "rate", _above(rates, rate.suspect, rate.fail)
    if flat := tests.flat:
        is_still = np.abs(steps) < flat.tolerance
        is_still[starts] = False
        masks = (
            _flat(times, values, starts, is_still, each // _TICK, flat.tolerance) if each else None
            for each in (flat.suspect, flat.fail)
        )
        yield "flat", np.broadcast_to(_graded(*masks), len(values))


def _graded(is_suspect: Mask | None, fails: Mask | None) -> Grades:
    found = np.array(PASS, np.int8)
    for mask, grade in ((is_suspect, SUSPECT), (fails, FAIL)):
        if mask is not None:
            found = np.maximum(found, mask * np.int8(grade))
    return found


def _above(sizes: NDArray[np.float64], suspect: float | None, fail: float | None) -> Grades:
    return _graded(*(None if limit is None else sizes > limit for limit in (suspect, fail)))


def _outside(values: NDArray[np.float64], low: float | None, high: float | None) -> Mask:
    return (values < (-np.inf if low is None else low)) | (
        values > (np.inf if high is None else high)
    )


def _flat(
    times: NDArray[np.int64],
    values: NDArray[np.float64],
    starts: NDArray[np.intp],
    is_still: Mask,
    duration: int,
    tolerance: float,
) -> Mask:
    """Whether the readings of the `duration` up to each one span less than the tolerance.

    QARTOD counts readings back by the record's median interval. Going by the clock gives the same
    on a regular record, and no later reading can change the result.
    """
    found = np.zeros(len(times), bool)
    ends = np.flatnonzero(is_still)
    firsts = np.empty_like(ends)
    edges = np.append(starts, len(times))
    for start, (low, high) in zip(starts, pairwise(np.searchsorted(ends, edges)), strict=True):
        if low < high:
            run = times[start : ends[high - 1] + 1]
            firsts[low:high] = start + np.searchsorted(run, times[ends[low:high]] - duration)
    steps, spans = ends - firsts, times[ends] - times[firsts]
    # The readings must fill the duration, to within their own interval.
    is_full = spans + spans // np.maximum(steps, 1) > duration
    is_full &= np.abs(values[ends] - values[firsts]) < tolerance
    ends, firsts, sizes = ends[is_full], firsts[is_full], steps[is_full] + 1
    # `lows` and `highs` are of `width` readings in a row. Two such rows cover any window.
    lows, highs, width = values, values, 1
    while len(sizes) and width * 2 <= sizes.max():
        lows = np.minimum(lows[:-width], lows[width:])
        highs = np.maximum(highs[:-width], highs[width:])
        width *= 2
        now = (sizes >= width) & (sizes < 2 * width)
        left, right = firsts[now], ends[now] - width + 1
        spread = np.maximum(highs[left], highs[right]) - np.minimum(lows[left], lows[right])
        found[ends[now]] = spread < tolerance
    return found
