"""Numbers that loggers and databases write where there is no reading."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from strandline.series.harmonise import units
from strandline.series.harmonise.analytes import is_chemistry, usual_name

_ALWAYS = (
    *(-999, -999.9, -999.99, -999.999, -9999, -9999.9, -9999.99, -9999.999, -99999, -99999.9),
    *(-999999, -9999999, -888.88, -8888, -6999, -7999, -32768, 9.96921e36, 9.969209968386869e36),
    *(-99999.99, -999999.9, -8888.88, -32767, -2147483648, -2147483647, 2147483647, 4294967295),
)
_SOMETIMES = (6999, 7999, 9999, 99999, 999999, 999.9, 999.99, 9999.9, 9999.99, -99, -99.9, -99.99)
"""Placeholders that are also real conductances, elevations, flows and redox potentials."""
_IF_IMPOSSIBLE = (
    *(999, 888, 8888, 88888, 888888, 7777, -777, -7777, -888, -888.8, -888.9, -1111, -9990, -9998),
    *(32767, 65535, 327.67, -327.68, 3276.7, -3276.8, 655.35, 6553.5, -127, -273.15, -100, 99.99),
)
"""Too often real to be doubted for their size: a flood is ten times the flows around it."""
_FLOAT_LIMIT = 1e20
_WHOLE_PARTS = np.zeros(100_000, bool)
"""By a number's whole part, whether it may be a placeholder. The last stands for all above it."""
_WHOLE_PARTS[[min(int(abs(n)), 99_999) for n in (*_ALWAYS, *_SOMETIMES, *_IF_IMPOSSIBLE)]] = True
_POSSIBLE = {
    units.DEPTH: (-500, 3000),
    "level": (-500, 3000),
    "temperature": (-90, 320),
    "ph": (-1, 15),
}
"""The range that a parameter can have, in the stored unit."""
_FAR, _NEAR = 10, 0.1


def find(
    given: NDArray[np.float64],
    converted: NDArray[np.float64],
    series: NDArray[np.int64],
    parameter_of: Callable[[int], str],
    declared: Sequence[float],
) -> NDArray[np.bool_]:
    """Which of the `given` numbers are placeholders.

    One that could be real is a placeholder only if no reading of its series comes near it, and the
    parameter cannot have that value or it is ten times the size of all of them. A laboratory's
    result is never one.
    """
    found, is_doubtful = np.isin(given, declared), np.zeros(len(given), bool)
    sizes = np.abs(given)
    is_listed = _WHOLE_PARTS.take(np.fmin(sizes, len(_WHOLE_PARTS) - 1).astype(np.intp))
    if not len(rows := np.flatnonzero(is_listed)):
        return found
    large = given[rows]
    found[rows] |= np.isin(large, _ALWAYS) | (np.abs(large) >= _FLOAT_LIMIT)
    is_doubtful[rows] = np.isin(large, (*_SOMETIMES, *_IF_IMPOSSIBLE)) & ~found[rows]
    is_doubtful &= ~np.isnan(converted)
    if not is_doubtful.any():
        return found
    is_sound = ~(found | is_doubtful | np.isnan(converted))
    for id_ in np.unique(series[is_doubtful]).tolist():
        name, is_own = usual_name(parameter_of(id_)), series == id_
        if is_chemistry(name):
            continue
        low, high = _POSSIBLE.get(name, (-np.inf, np.inf))
        others = converted[is_own & is_sound]
        at = is_own & is_doubtful
        for number, value in set(zip(given[at].tolist(), converted[at].tolist(), strict=True)):
            is_far = number in _SOMETIMES and 0 < _FAR * np.abs(others).max(initial=0) < abs(value)
            if (is_far or value < low or value > high) and not np.isclose(
                others, value, _NEAR
            ).any():
                found |= is_own & is_doubtful & (converted == value)
    return found
