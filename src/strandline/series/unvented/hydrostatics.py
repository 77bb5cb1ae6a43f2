"""Compensates total pressure by a barometer, and references the head to tape-downs.

Times are microseconds, in order. Lengths are feet. NaN is no value.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from strandline.series.harmonise.units import feet

Times = NDArray[np.int64]
Values = NDArray[np.float64]

HOUR = 3_600_000_000
_PASCALS_A_FOOT = 1000 * 9.80665 * 0.3048
_PASCALS = {
    "pa": 1.0,
    **dict.fromkeys(("hpa", "mbar", "mb", "millibar", "millibars"), 100.0),
    "kpa": 1e3,
    **dict.fromkeys(("dbar", "decibar"), 1e4),
    "bar": 1e5,
    "atm": 101_325.0,
    **dict.fromkeys(("psi", "psia"), 6894.757293168),
    **dict.fromkeys(("mmhg", "torr"), 133.322387415),
    "inhg": 3386.389,
}


def feet_of_water(unit: str | None) -> float | None:
    """The feet of fresh water in one of a unit of absolute pressure, or None for any other."""
    plain = re.sub(r"[\s/_.]", "", (unit or "").lower()).replace("\u2082", "2")
    if plain in _PASCALS:
        return _PASCALS[plain] / _PASCALS_A_FOOT
    return feet(re.sub(r"(?:of)?(?:h2o|h20|water|wc)$", "", plain))


def interpolated(times: Times, known: Times, values: Values, max_gap: int) -> Values:
    """Values at `times`, linear between `known` times that are no more than `max_gap` apart."""
    if not len(known):
        return np.full(len(times), np.nan)
    after = np.searchsorted(known, times).clip(max=len(known) - 1)
    gaps = known[after] - known[(after - 1).clip(min=0)]
    is_inside = (known[0] < times) & (times < known[-1]) & (gaps <= max_gap)
    found = np.interp(times - known[0], known - known[0], values)
    return np.where(is_inside | (known[after] == times), found, np.nan)


def visits(times: Times, lifts: NDArray[np.int64], taped: Times, within: int) -> NDArray[np.intp]:
    """Where a logger is back in the water, after a lift with a tape-down near both of its ends.

    `times` are of readings in the water, and `lifts` counts those in the air before each.
    """
    backs = np.flatnonzero(np.diff(lifts)) + 1
    first = np.searchsorted(taped, times[backs] - within)
    return backs[first < np.searchsorted(taped, times[backs - 1] + within, "right")]


@dataclass(frozen=True, slots=True)
class SensorDepths:
    """How far a sensor hangs below the tape's measuring point, at each of its readings."""

    depths: Values
    is_extended: NDArray[np.bool_]
    """Whether a reading lies outside the tape-downs, where drift is not known."""
    doubts: Values
    """Above zero where a depth rests on something suspect."""
    used: NDArray[np.bool_]
    """Which tape-downs had a reading near enough."""
    jumps: list[tuple[int, int, float]]
    """The times of two tape-downs with too much drift between them, and that drift."""


def sensor_depths(
    times: Times,
    heads: Values,
    doubts: Values,
    tapes: tuple[Times, Values, Values],
    within: int,
    extend: int,
    max_drift: float,
) -> SensorDepths:
    """Reference one hanging of a logger to tape-downs, given as times, depths and doubts."""
    taped, depths, taped_doubts = tapes
    after = np.searchsorted(times, taped).clip(max=len(times) - 1)
    gaps = np.abs(times[np.stack([(after - 1).clip(min=0), after])] - taped)
    used = gaps.min(axis=0) <= within
    if not used.any():
        nothing = np.full(len(times), np.nan)
        return SensorDepths(nothing, np.zeros(len(times), bool), doubts, used, [])
    # With a reading near on each side, the head is interpolated. Else the nearer one stands.
    nearest = times[(after - 1 + gaps.argmin(axis=0)).clip(min=0)]
    clock, matched = times - times[0], np.where(gaps.max(axis=0) <= within, taped, nearest)
    matched, taped = matched[used] - times[0], taped[used] - times[0]
    at_tapes = depths[used] + np.interp(matched, clock, heads)
    tape_doubts = taped_doubts[used] + np.interp(matched, clock, doubts)

    found = np.interp(clock, taped, at_tapes)
    beyond = np.maximum(taped[0] - clock, clock - taped[-1])
    found[beyond > max(extend, within)] = np.nan
    jumps = []
    for at in np.flatnonzero(np.abs(drifts := np.diff(at_tapes)) > max_drift):
        # Either of the two may be the wrong one, so nothing is extended from them either.
        first = taped[at] if at else -np.inf
        last = taped[at + 1] if at + 2 < len(taped) else np.inf
        found[(first < clock) & (clock < last)] = np.nan
        jumps.append((int(taped[at] + times[0]), int(taped[at + 1] + times[0]), float(drifts[at])))
    doubts = doubts + np.interp(clock, taped, tape_doubts)
    return SensorDepths(found, beyond > within, doubts, used, jumps)
