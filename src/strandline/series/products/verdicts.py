"""What a site's latest results of one analyte, used or set aside, say about a limit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from strandline.series.harmonise.analytes import is_concentration, is_unregulated, mentioned, parse
from strandline.series.products.limits import EPA, Limit, Scale, exceeds, scale_for, unit_of

if TYPE_CHECKING:
    from strandline.series.products.site_series import Kind, SetAside, SiteSeries

Row = dict[str, Any]

_GRAVITY = {False: 0, None: 1, True: 2}
_PRIMARY = {name for name, limit in EPA.items() if not limit.get("secondary")}
_SIGNS = {-1: "<", 0: None, 1: ">"}


class UnidentifiedResult(NamedTuple):
    """A result that may be of an analyte with a limit, though its name does not say which."""

    name: str
    """The parameter's name, or empty if the result has none."""
    analytes: frozenset[str]
    date: date | None
    reason: str
    is_grave: bool = False
    """Whether the result may have a primary limit, even one that the product lacks."""


def doubts_from(
    unscreened: Sequence[SiteSeries], records: Sequence[SiteSeries]
) -> list[UnidentifiedResult]:
    """Concentrations under names that the table of analytes lacks, and results with no name."""
    found = []
    for record in unscreened:
        name, reason = record.parameter, f"'{record.parameter}' is not a known analyte"
        named = parse(name)
        if named and not (named.is_symbol and len(name) > 1 and named.analyte in _PRIMARY):
            continue
        if named:
            reason = f"its unit is not one of {named.analyte}"
        analytes = frozenset([named.analyte]) if named else mentioned(name)
        is_grave = bool(analytes & _PRIMARY) or not is_unregulated(name)
        units = {record.of.unit} if len(record) else {each.of.unit for each in record.set_aside}
        is_amount = any(is_concentration(unit) or unit == "ppt" for unit in units)
        if is_amount or (analytes & EPA.keys() and (None in units or (named and "%" in units))):
            dates = [
                each.date for each in (*record.set_aside, *(record.latest() if len(record) else ()))
            ]
            found += [UnidentifiedResult(name, analytes, each, reason, is_grave) for each in dates]
    unnamed = {each.date for record in records for each in record.set_aside if not each.parameter}
    return found + [
        UnidentifiedResult("", frozenset(), each, "a result names no parameter") for each in unnamed
    ]


def unused(record: SiteSeries) -> list[tuple[date | None, str]]:
    """The dates and reasons of a record's results that were set aside, and of its last suspect."""
    found = [(e.date, e.reason) for e in record.set_aside if e.parameter and e.mark is None]
    if (doubted := record.doubted()) is not None and doubted.any():
        last = record[doubted.nonzero()[0].item(-1)]
        found.append((last.date, str(last.quality)))
    return found


def listed_aside(
    records: Sequence[SiteSeries],
    since: date = date.min,
    why: Callable[[SiteSeries], list[tuple[date | None, str]]] = unused,
) -> str | None:
    """For a table, the parameters with an unusable result on or after a day, and why."""
    found = {
        f"{record.parameter}: {reason}"
        for record in records
        for day, reason in why(record)
        if (day or since) >= since
    }
    return "; ".join(sorted(found)) or None


def verdict(
    records: Sequence[SiteSeries], limit: Limit, doubts: Sequence[UnidentifiedResult]
) -> tuple[Row, str | None]:
    """An analyte's columns, by their endings, and the reason if it has no verdict.

    The gravest result of the latest date counts, whatever its depth, fraction, method or sample.
    One that could not be used is graver than one that complies, unless that is of a later date.
    """
    day = date.min
    aside: set[tuple[str, SetAside]] = set()
    results: list[Row] = []
    for record in records:
        name = record.parameter
        for e in record.latest() if len(record) else ():
            if (when := e.date) > day:
                day, results = when, []
            if when == day:
                results.append(_judged(name, record.of, e.mark, e.bound, day, limit, e.quality))
        if record.set_aside:
            aside |= {(name, each) for each in record.set_aside if each.parameter}
    if aside or doubts:
        results += _of_unused(aside, doubts, day, limit)
    result: Row = {"why": "never measured"}
    if results:
        result = results[0] if len(results) == 1 else max(results, key=_gravity)
    if limit.smcl is not None and results:
        verdicts = (each.get("_exceeds_smcl") for each in results)
        result["_exceeds_smcl"] = max(verdicts, key=_GRAVITY.__getitem__)
    reason: str | None = result.pop("why")
    kind = "secondary" if limit.secondary else "primary"
    return result | {
        "_mcl": limit.max,
        "_mcl_min": limit.min,
        "_mcl_type": kind,
        "_smcl": limit.smcl,
    }, reason


def _of_unused(
    aside: set[tuple[str, SetAside]], doubts: Sequence[UnidentifiedResult], day: date, limit: Limit
) -> list[Row]:
    """The results of that day or later that were set aside or could not be identified."""
    results, unusable = [], [(each.date, each.reason) for each in doubts]
    for name, each in aside:
        if each.mark is None:
            unusable.append((each.date, f"set aside: {each.reason}"))
        elif each.date and each.date >= day:
            results.append(_judged(name, each.of, each.mark, each.bound, each.date, limit, None))
    return results + [{"_date": at, "why": why} for at, why in unusable if not at or at >= day]


def _gravity(result: Row) -> tuple[Any, ...]:
    value = result.get("")
    return _GRAVITY[result.get("_exceeds")], value is not None, value or 0, str(result)


@cache
def _scale_and_units(parameter: str, kind: Kind, limit: Limit) -> tuple[Scale | None, str | None]:
    if (scale := scale_for(parameter, kind, limit)) is None:
        return None, kind.unit
    unit = unit_of(parameter, kind, limit)
    return scale, f"{unit} as {limit.basis}" if unit and limit.basis else unit


def _judged(
    parameter: str,
    kind: Kind,
    mark: int,
    bound: float | None,
    day: date,
    limit: Limit,
    quality: str | None,
) -> Row:
    """One result's columns and verdict. A value that cannot be converted is shown as it is."""
    sign, (scale, units) = _SIGNS[mark], _scale_and_units(parameter, kind, limit)
    value = bound * scale.factor + scale.offset if scale and bound is not None else bound
    sound = value if scale and not quality else None
    result = exceeds(sound, sign, limit.min, limit.max)
    if result is not None:
        why = None
    elif quality:
        why = "it has a flag that casts doubt on it, or that is not known"
    elif scale is None and bound is not None:
        why = "its unit or basis is not known to be the limit's"
    else:
        why = "it is only a bound, which does not settle the matter"
    return {
        "": None if sign else value,
        "_units": units,
        "_date": day,
        "_fraction": kind.fraction,
        "_qualifier": sign,
        "_limit": value if sign else None,
        "_exceeds": result,
        "_exceeds_smcl": None if limit.smcl is None else exceeds(sound, sign, None, limit.smcl),
        "why": why,
    }
