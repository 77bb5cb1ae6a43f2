"""What a value and its flags mean: a number, a non-detect, or nothing that can be used."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strandline.series import units
from strandline.series.columns import Given, column, distinct, spread
from strandline.sources.readings import parameter_name

APPROVED = "approved"

_VALUE = re.compile(
    r"([<>\u2264\u2265]?)=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)?\s*(.*)", re.DOTALL
)
_NON_DETECT = re.compile(
    r"(?i)[<\u2264]|no[nt][ _-]?detect|undetect|below (?:\w+ )*(?:limit|detection)|less than"
    r"|^(?:nd|n\.d\.|bdl|brl|uj?)$"
)
_LIMIT_IN_BRACKETS = re.compile(r"(?i)^(?:nd|bdl|brl) ?\( ?<? ?([\d.]+[^()]*)\)$")
_BELOW_FLAGS, _ABOVE_FLAGS = {"<", "\u2264", "LESSTHAN"}, {">", "\u2265", "GREATERTHAN"}
_LABORATORY_FLAGS = {"U", "UJ", "ND", "BDL", "BRL"}
"""These mean a non-detect only beside a concentration. Beside a level, U is for unknown."""
_ABOVE = re.compile(r"(?i)[>\u2265]|above (?:\w+ )*limit|greater than")
_TRACE = re.compile(r"(?i)between|present below")
_BLANK = ("nan", "null", "none", "na", "n/a", "-", "--")
_FRACTIONS = {
    r"unfiltered|^total$": "total",
    r"recoverable|recovrble": "recoverable",
    r"dissolved|^filtered": "dissolved",
}
_APPROVALS = {
    **dict.fromkeys(("approved", "accepted", "final", "validated", "historical"), APPROVED),
    **dict.fromkeys(("a", "true", "yes", "1"), APPROVED),
    **dict.fromkeys(("none", "unknown", ""), None),
}

DESCRIBING = (
    *("parameter", "analyte", "unit", "basis", "condition", "limit_unit", "fraction", "datum"),
    *("approval", "qualifier", "medium", "activity", "problem"),
    *("value_mark", "value_words", "limit_words"),
)
"""The columns from which `meaning` is worked out."""


def numbers(raw: pa.Table, name: str) -> tuple[NDArray[np.float64], dict[str, pa.Array]]:
    """A column's numbers, with NaN for none, and any signs before and words after them."""
    if name not in raw.column_names:
        return np.full(len(raw), np.nan), {}
    try:
        found = column(raw, name).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(found), found, np.nan), {}
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts, index = distinct(raw, [name])
    marks, digits, words = zip(*(_split(each.get(name, "")) for each in texts), strict=True)
    around = {f"{name}_mark": spread(marks, index), f"{name}_words": spread(words, index)}
    found = np.array([float(each or "nan") for each in digits])[index]
    return np.where(np.isfinite(found), found, np.nan), around


def _split(text: str) -> tuple[str, ...]:
    text = _LIMIT_IN_BRACKETS.sub(r"<\1", text)
    found = _VALUE.fullmatch("" if text.lower() in _BLANK else text)
    assert found
    mark, digits, words = found.groups("")
    is_prose = words[:1].isalpha() and not re.search(r"\d", words)
    if digits and words and not (is_prose or _is_unit(words) or _NON_DETECT.search(words)):
        return "", "", "?"  # 1,200 and 12 to 15 are not 1 and 12.
    return mark, digits, words


def _is_unit(words: str | None) -> bool:
    return bool(words and (words[0].isalpha() or words[0] == "%") and units.is_unit(words))


@dataclass(frozen=True, slots=True)
class Meaning:
    """What rows with the same parameter, units and flags share."""

    reason: str | None = None
    """Why they are set aside, whatever their numbers."""
    unconvertible: str | None = None
    """Why a number of theirs would be."""
    factor: float = np.nan
    limit_factor: float = np.nan
    unit: str | None = None
    original_unit: str | None = None
    basis: str | None = None
    fraction: str | None = None
    datum: str | None = None
    approval: str | None = None
    qualifier: str | None = None
    is_non_detect: bool = False
    is_marked: bool = False
    """By a sign or a flag, which makes the number a bound."""
    is_trace: bool = False
    """Below the limit of quantification: an estimate if it has a number, or else a non-detect."""
    is_above: bool = False
    is_text: bool = False
    is_concentration: bool = False


def meaning(cells: Given, parameter: str, declared_unit: str | None) -> Meaning:
    if reason := _why_unwanted(cells):
        return Meaning(reason)
    mark, words = cells.get("value_mark", ""), cells.get("value_words", "")
    condition = cells.get("condition", "")
    unit, remark = _unit_and_remark(words)
    unit = unit or _stated(cells, "unit")
    analyte, qualifier = cells.get("analyte") or cells.get("parameter"), cells.get("qualifier", "")
    flags = set(re.split(r" ?[,;|] ?", qualifier.upper()))
    is_laboratory = units.is_chemistry(parameter) or "g/l" in (unit or declared_unit or "").lower()
    if flags & _BELOW_FLAGS or (is_laboratory and flags & _LABORATORY_FLAGS):
        mark = mark or "<"
    elif flags & _ABOVE_FLAGS:
        mark = mark or ">"
    limit_words = cells.get("limit_words")
    limit_unit = (limit_words if _is_unit(limit_words) else _stated(cells, "limit_unit")) or unit

    def convert(unit: str | None) -> units.Conversion:
        return units.conversion(
            parameter,
            unit,
            declared=declared_unit,
            basis=_stated(cells, "basis"),
            analyte=analyte,
            datum=_stated(cells, "datum"),
        )

    is_trace = bool(_TRACE.search(condition)) and not _NON_DETECT.search(mark)
    is_non_detect = not is_trace and any(map(_NON_DETECT.search, (mark, remark, condition)))
    is_above = not is_non_detect and any(map(_ABOVE.search, (mark, condition)))
    # A value with no number has no unit either, and its limit's stands in.
    unit = unit or (limit_unit if is_non_detect or is_trace or is_above else None)
    unconvertible, limit_factor = None, np.nan
    try:
        ours = convert(unit)
    except units.UnconvertibleError as error:
        ours, unconvertible = units.Conversion(np.nan, None), str(error)
    try:
        # A limit's unit often leaves out the basis that the value's states.
        is_same = (unit or "").lower().startswith((limit_unit or "").lower())
        theirs = ours if is_same else convert(limit_unit)
        limit_factor = (
            theirs.factor if (theirs.unit, theirs.basis) == (ours.unit, ours.basis) else np.nan
        )
    except units.UnconvertibleError:
        pass
    remarks = [">" * is_above, condition * is_trace, remark * (not is_non_detect)]
    notes = "; ".join(filter(None, [*remarks, qualifier * (qualifier != ">")]))
    if notes.startswith(">") and not is_above:
        notes = f"remark: {notes}"  # A leading > is what marks a lower bound.
    named = units.named_fraction(parameter_name(analyte or ""))
    fraction = (_stated(cells, "fraction") or named or "").lower()
    return Meaning(
        unconvertible=unconvertible,
        factor=ours.factor,
        limit_factor=limit_factor,
        unit=ours.unit,
        original_unit=unit or declared_unit,
        basis=ours.basis,
        fraction=next(
            (v for k, v in _FRACTIONS.items() if re.search(k, fraction)), fraction or None
        ),
        datum=ours.datum,
        approval=_APPROVALS.get(cells.get("approval", "").lower(), "provisional"),
        qualifier=notes or None,
        is_non_detect=is_non_detect,
        is_marked=bool(mark),
        is_trace=is_trace,
        is_above=is_above,
        is_text=bool(words),
        is_concentration=units.is_chemistry(parameter),
    )


def _unit_and_remark(words: str) -> tuple[str | None, str]:
    """Of the words after a number: 'mg/L', 'J', or both, as in 'mg/L < MRL'."""
    if not _is_unit(words):
        return None, words
    found = re.fullmatch(r"(.+?)(?: +(<.*|UJ?|J|ND))?", words, re.DOTALL)
    assert found
    is_basis = found[1].lower().endswith(" as")  # Uranium as U.
    return (words, "") if is_basis else (found[1], found[2] or "")


def _stated(cells: Given, name: str) -> str | None:
    text = cells.get(name, "none")
    return None if text.lower() == "none" else text


def _why_unwanted(cells: Given) -> str | None:
    if "problem" in cells:
        return cells["problem"]
    if re.search(r"(?i)quality control|\bqc\b|blank|replicate|spike", cells.get("activity", "")):
        return "a quality-control sample"
    if "water" not in (medium := cells.get("medium", "water").lower()):
        return f"a sample of {medium}, not of water"
    if cells.get("approval", "").lower() == "rejected":
        return "rejected by its provider"
    return None
