"""Applies formulas and mask rules to arrays in which NaN marks a gap."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.formula import Call, Term

if TYPE_CHECKING:
    from strandline.raster.readers.inputs import MaskRule
    from strandline.raster.scene import Layout

_BITWISE = frozenset({"bitwise_and", "bitwise_or", "right_shift"})
_HIDING_GAPS = _BITWISE | {"power", "hypot", "equal", "not_equal"}
_HIDING_GAPS |= {"less", "less_equal", "greater", "greater_equal"}
_HIDING_GAPS |= {"logical_and", "logical_or", "logical_not"}
"""NumPy functions that can make a number of a NaN."""


def evaluate(formula: Term, inputs: Mapping[str, Array], out: Array) -> None:
    """Compute a formula into `out`. What is not finite, such as a division by 0, is a gap."""
    with np.errstate(all="ignore"):
        values = _value(formula, inputs, out.dtype)
        # Infinity times 0 is NaN. Unlike a masked copy, this has no branch to mispredict.
        np.multiply(values, 0, out=out)
        out += values


def _value(term: Term, inputs: Mapping[str, Array], dtype: np.dtype[Any]) -> Any:
    if not isinstance(term, Call):
        return inputs[term] if isinstance(term, str) else dtype.type(term)
    name, values = term.function, [_value(each, inputs, dtype) for each in term.arguments]
    if name == "where":
        result, deciding = np.where(*values), values[:1]
    else:
        operands = [each.astype(np.int64) for each in values] if name in _BITWISE else values
        result = np.asarray(getattr(np, name)(*operands), dtype)
        deciding = values if name in _HIDING_GAPS else []
    for each in deciding:
        result = result + each * 0
    return result


def passing(rule: MaskRule, stored: Array, layout: Layout) -> Array:
    """Return 1 where a mask's stored values let a pixel through, and NaN elsewhere."""
    is_gap = np.isnan(stored)
    is_kept = ~is_gap
    if rule.keep:
        is_kept = _among(stored, rule.keep)
        # Masks in which 0 means clear are often tagged with a nodata value of 0.
        is_kept |= is_gap & (layout.nodata in rule.keep)
    if rule.exclude:
        is_kept &= ~_among(stored, rule.exclude)
    with np.errstate(invalid="ignore"):
        if rule.bits:
            is_kept &= stored.astype(np.int64) & sum(1 << bit for bit in set(rule.bits)) == 0
        for limit, is_beyond in ((rule.min, np.less), (rule.max, np.greater)):
            if limit is not None:
                band = layout.bands[0]
                is_kept &= ~is_beyond(stored, round((limit - band.offset) / band.scale, 6))
        kept = is_kept.astype(np.float32)
        return np.divide(kept, kept, out=kept)


def _among(stored: Array, values: list[int]) -> Array:
    found: Array = stored == values[0]
    for value in values[1:]:
        found |= stored == value
    return found
