"""Which kinds of reading are taken as one, in the products and on their charts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strandline.series.harmonise.times import DAY_MICROS
from strandline.series.harmonise.units import feet
from strandline.series.products.site_series import Kind

_SURFACE_FT = 3.3


def pooled_kinds(
    kinds: list[Kind],
    are_bare: Sequence[bool],
    codes: NDArray[np.int32],
    clocks: Callable[[], NDArray[np.int64]],
) -> list[Kind]:
    """The kind that each of a series' kinds counts as.

    `are_bare` says which are non-detects with no limit. `codes` has each reading's index into
    `kinds`, and `clocks()` its time at the site.
    """
    if len({kind[-2:] for kind in kinds}) > 1:
        kinds = _pool_surface(kinds, codes, clocks())
    # A non-detect with no limit has no unit or basis, so it takes those of the other readings.
    ranked = sorted(zip(np.bincount(codes).tolist(), kinds, strict=True), key=_rank)
    stated = {(kind.fraction, *kind[-2:]): kind for _, kind in ranked if kind.unit}
    return [
        stated.get((kind.fraction, *kind[-2:]), kind) if is_bare else kind
        for kind, is_bare in zip(kinds, are_bare, strict=True)
    ]


def _pool_surface(
    kinds: list[Kind], codes: NDArray[np.int32], clocks: NDArray[np.int64]
) -> list[Kind]:
    """Merge the kinds of samples from the top metre or of no depth, unless a day has two.

    The depth of a dipped sample is noted loosely, and would break up its site's history.
    """
    depths: dict[tuple[Any, ...], int] = {}
    for kind in kinds:
        size = feet(kind.depth_unit or "") or np.inf
        if not kind.depth_unit or (
            kind.depth is not None and abs(kind.depth) <= _SURFACE_FT / size
        ):
            depths.setdefault(kind[-2:], len(depths))
    numbers = np.array([depths.get(kind[-2:], -1) for kind in kinds])[codes]
    days, numbers = clocks[numbers >= 0] // DAY_MICROS, numbers[numbers >= 0]
    if len(depths) < 2 or len(np.unique(days * len(depths) + numbers)) > len(np.unique(days)):
        return kinds
    return [Kind(*kind[:-2]) if kind[-2:] in depths else kind for kind in kinds]


def _rank(counted: tuple[int, Kind]) -> tuple[bool, int, str]:
    return counted[1].basis is not None, counted[0], str(counted[1])
