"""What a value and its flags mean: a number, a non-detect, or nothing that can be used."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strandline.series.harmonise import analytes, flags, units
from strandline.series.harmonise.columns import Given, column, distinct, spread
from strandline.sources.readings import ReadingsSource, parameter_name

APPROVED = "approved"
SUSPECT = "suspect"
REJECTED = "rejected by its provider"
DRY_WELL = "dry well"

_VALUE = re.compile(
    r"([<>\u2264\u2265]?)=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)?\s*(.*)", re.DOTALL
)
_SAYS_BELOW = re.compile(r"(?i)[<\u2264]|no[nt][ _-]?detect|below|less than")
_LIMIT_IN_WORDS = re.compile(
    r"(?i)^(?:(?:nd|bdl|brl|u) ?\( ?<? ?([\d.]+[^()]*)\)|(?:nd ?<|< ?m?[rd]l) ?([\d.]+.*))$"
)
_BOUNDS = {"non_detect", "greater_than"}
_TRACE = re.compile(r"(?i)between|present below|not quantified|^trace$")
_LABORATORY_UNIT = re.compile(r"(?i)cfu|mpn|/ ?100 ?ml|bq ?/")
_DRY = re.compile(r"(?i)\bdry\b")
_LOAD = re.compile(r"(?i)/ ?(?:day|d|yr|year)\b")
_WATER = re.compile(r"water|aqueous|liquid|effluent|^(?:[gsdw]w|w[gspw]?|aq)$")
_CONTROL_CODES = ("FB", "TB", "EB", "RB", "LB", "MB", "MS", "MSD", "LCS", "LCSD")
"""Blanks and spikes, as laboratories' sample types."""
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
    *("approval", "qualifier", "medium", "activity", "problem", "vocabulary"),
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


def number_in(text: str | None) -> float | None:
    """The number in a value as it was given, such as `<0.5 J`."""
    digits = _split(text or "")[1]
    return float(digits) if digits else None


def is_value(text: str, source: ReadingsSource) -> bool:
    """Whether a text is what a column of values holds: a number, a blank or a known flag."""
    mark, digits, words = _split(text)
    if mark or digits or not words or re.fullmatch(r"[-+]?[\d., ]+", text) or _TRACE.search(text):
        return True
    if text.upper() in map(str.upper, source.flags) or text.lower() == "dry":
        return True
    return not flags.read((words,), source.vocabulary or "wqx", {}).doubts


def _split(text: str) -> tuple[str, ...]:
    """A value's text as its sign of inequality, its digits and the words after them."""
    if text.isascii() and text.replace(".", "", 1).isdigit():
        return "", text, ""
    text = _LIMIT_IN_WORDS.sub(r"<\1\2", text)
    found = _VALUE.fullmatch("" if text.lower() in _BLANK else text)
    assert found
    mark, digits, words = found.groups("")
    is_prose = re.match(r"[(*]?[^\W\d]|\*$", words) and not re.search(r"\d", words)
    if digits and words and not (is_prose or _is_unit(words) or _SAYS_BELOW.search(words)):
        return "", "", "?"  # 1,200 and 12 to 15 are not 1 and 12.
    return mark, digits, words


def _is_unit(words: str | None) -> bool:
    return bool(words and (words[0].isalpha() or words[0] in "%\u00b0") and units.is_unit(words))


@dataclass(frozen=True, slots=True)
class ResultRule:
    """What rows with the same parameter, units and flags share."""

    parameter: str
    reason: str | None = None
    """Why the rows are set aside, whatever their numbers."""
    unconvertible: str | None = None
    """Why a row that has a number is set aside: its unit cannot be converted."""
    says_dry: bool = False
    """Whether a level with no value is that of a dry well."""
    is_result: bool = True
    """Whether the rows describe the site's water, as a blank or a soil sample does not."""
    is_replicate: bool = False
    is_withdrawal: bool = False
    """Whether a reading that is stored for the same sample or instant is shown to be false."""
    factor: float = np.nan
    offset: float = 0.0
    limit_factor: float = np.nan
    unit: str | None = None
    original_unit: str | None = None
    basis: str | None = None
    fraction: str | None = None
    datum: str | None = None
    method: str | None = None
    """The method, if the analyte's name gives it."""
    approval: str | None = None
    qualifier: str | None = None
    doubts: tuple[str, ...] = ()
    """The flags that make them suspect."""
    is_non_detect: bool = False
    is_marked: bool = False
    """By a sign or a flag, which makes the number a bound."""
    is_trace: bool = False
    """Below the limit of quantification: an estimate if it has a number, or else a non-detect."""
    is_above: bool = False
    is_text: bool = False
    is_concentration: bool = False

    @property
    def quality(self) -> str | None:
        return SUSPECT if self.doubts else None


def vocabulary_for(parameter: str, unit: str | None) -> str:
    """A laboratory's letters hold only beside its kind of result: a level's U is for unknown."""
    is_amount = analytes.is_concentration(unit) or _LABORATORY_UNIT.search(unit or "")
    is_analyte = analytes.is_chemistry(analytes.usual_name(parameter, unit))
    return "wqx" if is_amount or is_analyte else "words"


def meaning(
    cells: Given, parameter: str, declared_unit: str | None, source: ReadingsSource
) -> ResultRule:
    words, condition = cells.get("value_words", ""), cells.get("condition", "")
    unit, remark = _unit_and_remark(words)
    unit = unit or _stated(cells, "unit")
    analyte, qualifier = cells.get("analyte") or cells.get("parameter"), cells.get("qualifier", "")
    vocabulary = cells.get("vocabulary", source.vocabulary) or vocabulary_for(
        parameter, unit or declared_unit or _stated(cells, "limit_unit")
    )
    is_trace = bool(_TRACE.search(condition))
    marks = cells.get("value_mark", ""), remark, qualifier
    said = flags.read((*marks, "" if is_trace else condition), vocabulary, source.flags)
    is_marked = bool(flags.read(marks, vocabulary, source.flags).flags & _BOUNDS)
    is_non_detect = "non_detect" in said.flags
    is_above = "greater_than" in said.flags and not is_non_detect
    is_trace = is_trace and not is_non_detect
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

    # A value with no number has no unit either, and its limit's stands in.
    unit = unit or (limit_unit if is_non_detect or is_trace or is_above else None)
    unconvertible, limit_factor, is_other = None, np.nan, False
    try:
        ours = convert(unit)
    except units.UnconvertibleError as error:
        ours, unconvertible = units.Conversion(np.nan, None), str(error)
        is_other = isinstance(error, units.OtherQuantityError)
    try:
        # A limit's unit often leaves out the basis that the value's states.
        is_same = (unit or "").lower().startswith((limit_unit or "").lower())
        theirs = ours if is_same else convert(limit_unit)
        if (theirs.unit, theirs.basis, theirs.offset) == (ours.unit, ours.basis, ours.offset):
            limit_factor = theirs.factor
    except units.UnconvertibleError:
        pass
    is_told = is_trace or bool(said.doubts)
    remarks = [">" * is_above, condition * is_told, remark * bool(said.doubts or not is_non_detect)]
    notes = "; ".join(filter(None, [*remarks, qualifier * (qualifier != ">")]))
    if notes.startswith(">") and not is_above:
        notes = f"remark: {notes}"  # A leading > is what marks a lower bound.
    named = analytes.parse(parameter_name(analyte or ""))
    fraction = (_stated(cells, "fraction") or (named and named.fraction) or "").lower()
    is_rejected = "rejected" in said.flags or _is_rejected(cells.get("approval", ""))
    activity, medium = cells.get("activity", ""), cells.get("medium", "water").lower()
    is_control = bool(re.search(r"(?i)quality control|\bqc\b|blank|replicate|spike", activity))
    is_replicate = is_control and not re.search(r"(?i)blank|spike|reference|standard", activity)
    is_control = is_control or activity in _CONTROL_CODES
    is_water = bool(_WATER.search(medium))
    reasons = {
        cells.get("problem"): "problem" in cells,
        "a quality-control sample": is_control,
        f"a sample of {medium}, not of water": not is_water,
        REJECTED: is_rejected,
    }
    is_dry = cells.get("problem") == DRY_WELL
    is_apart = (is_control and not is_replicate) or not is_water
    return ResultRule(
        parameter,
        reason=next(filter(reasons.get, reasons), None),
        unconvertible=unconvertible,
        says_dry=parameter in (units.DEPTH, units.ELEVATION)
        and any(_DRY.search(cells.get(name, "")) for name in ("value_words", "qualifier")),
        is_result=not (is_apart or (unconvertible and _LOAD.search(unit or ""))),
        is_replicate=is_replicate and not is_rejected and "problem" not in cells,
        is_withdrawal=(is_rejected or is_other or is_dry) and not is_control,
        factor=ours.factor,
        offset=ours.offset,
        limit_factor=limit_factor,
        unit=ours.unit,
        original_unit=unit or declared_unit,
        basis=ours.basis,
        fraction=next(
            (v for k, v in _FRACTIONS.items() if re.search(k, fraction)), fraction or None
        ),
        datum=ours.datum,
        method=named and named.method,
        approval=_APPROVALS.get(cells.get("approval", "").lower(), "provisional"),
        qualifier=notes or None,
        doubts=said.doubts,
        is_non_detect=is_non_detect,
        is_marked=is_marked,
        is_trace=is_trace,
        is_above=is_above,
        is_text=bool(words),
        is_concentration=analytes.is_chemistry(parameter),
    )


def _unit_and_remark(words: str) -> tuple[str | None, str]:
    """Split the words after a number into a unit and a remark, as in 'mg/L < MRL'."""
    if not _is_unit(words):
        return None, words
    found = re.fullmatch(r"(.+?)(?: +(<.*|ND|[UJR][UJBH*+-]?))?", words, re.DOTALL)
    assert found
    is_basis = found[1].lower().endswith(" as")  # Uranium as U.
    return (words, "") if is_basis else (found[1], found[2] or "")


def _stated(cells: Given, name: str) -> str | None:
    text = cells.get(name, "none")
    return None if text.lower() == "none" else text


def _is_rejected(approval: str) -> bool:
    return approval.lower() in ("rejected", "invalid", "unusable")
