"""Gathers a site's results for the major ions into the samples that they came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from typing import Any

import numpy as np

from strandline.series.harmonise.analytes import ANALYTES, usual_name
from strandline.series.harmonise.times import DAY_MICROS
from strandline.series.products.ions import WEIGHTS
from strandline.series.products.limits import Limit, scale_for
from strandline.series.products.site_series import ABOVE, BELOW, MEASURED, Kind, SiteSeries
from strandline.series.products.verdicts import unused

_FRACTIONS = {"dissolved": 0, None: 1}
"""The order of preference. Any other fraction comes last."""

_Result = tuple[str, float, SiteSeries, int]
"""An ion, the factor to mg/L, its record, and its place there."""


class Sample:
    """The usable results of one sample, in mg/L, with one for each ion."""

    def __init__(self, results: list[_Result]) -> None:
        _, _, self._record, place = results[0]
        self._reading = self._record[place]
        self.measured: dict[str, float] = {}
        self.limits: dict[str, float] = {}
        """The detection limits of the non-detects. One that is not stated is NaN."""
        self.doubted_carbonate = 0.0
        """What a carbonate result says, if the sample has none that can be used."""
        self._fractions: dict[str, str | None] = {}
        for ion, factor, record, place in results:  # The preferred fractions come first.
            value, mark = record.values.item(place) * factor, record.marks.item(place)
            is_usable = mark == BELOW or (mark == MEASURED and value >= 0)
            if not is_usable or record.details[record.codes.item(place)].quality:
                if ion == "carbonate":
                    self.doubted_carbonate = np.inf if mark == ABOVE else value
                continue
            # Of two methods for one fraction, the one that detects the ion counts.
            fraction = self._fractions.setdefault(ion, record.of.fraction)
            if fraction == record.of.fraction and ion not in self.measured:
                self.limits.pop(ion, None)
                (self.limits if mark else self.measured)[ion] = value
        if "carbonate" in self._fractions:
            self.doubted_carbonate = 0.0

    @property
    def date(self) -> date:
        return self._reading.date

    def describe(self) -> dict[str, Any]:
        return {
            "date": self.date,
            "time": self._reading.time,
            "sample": self._reading.sample,
            "sample_depth": self._record.of.depth,
            "sample_depth_unit": self._record.of.depth_unit,
            "fractions": ", ".join(sorted({*filter(None, self._fractions.values())})) or None,
        }


def newest_first(records: Sequence[SiteSeries]) -> Iterator[Sample]:
    """A site's samples. Results belong together by their sample's id, or else by their time."""
    ions = [
        (ion, record, record.clocks() // DAY_MICROS)
        for record in sorted(records, key=lambda record: _FRACTIONS.get(record.of.fraction, 2))
        if (ion := _ion(record.parameter, record.of)) and len(record)
    ]
    if not ions:
        return
    all_days = np.concatenate([days for *_, days in ions])
    results = [(ion, record) for ion, record, _ in ions]
    starts = np.cumsum([0, *(len(days) for *_, days in ions)])
    order = np.argsort(-all_days, kind="stable")
    owners = starts.searchsorted(order, "right") - 1
    samples: dict[tuple[Any, ...], list[_Result]] = defaultdict(list)
    current = None
    columns = all_days[order].tolist(), owners.tolist(), (order - starts[owners]).tolist()
    for day, owner, place in zip(*columns, strict=True):
        if day != current:
            yield from _of_one_day(samples)
            samples.clear()
            current = day
        ion, record = results[owner]
        name = (record.samples and record.samples[place]) or record.times.item(place)
        samples[record.series.site.key, name, *record.of[-2:]].append((*ion, record, place))
    yield from _of_one_day(samples)


def _of_one_day(samples: dict[tuple[Any, ...], list[_Result]]) -> Iterator[Sample]:
    def lateness(key: tuple[Any, ...]) -> tuple[int, str]:
        *_, record, place = samples[key][0]
        return record.times.item(place), str(key[1:])

    for key in [key for key in samples if isinstance(key[1], str) and key[2:] == (None, None)]:
        # An ion's depth may be unstated, or merged with the surface, while another's is not.
        others = [each for each in samples if each[:2] == key[:2] and each != key]
        if len(others) == 1 and _ions(samples[key]).isdisjoint(_ions(samples[others[0]])):
            samples[others[0]] += samples.pop(key)
    return (Sample(samples[key]) for key in sorted(samples, key=lateness, reverse=True))


def _ions(results: list[_Result]) -> set[str]:
    return {ion for ion, *_ in results}


def unusable(record: SiteSeries) -> list[tuple[date | None, str]]:
    """The dates and reasons of an ion's results that no sample takes, at least the latest."""
    found = unused(record)
    if not any(record.samples):  # With no ids, each ion's higher duplicate is the one stored.
        found += [(each.date, each.reason) for each in record.set_aside if each.mark is not None]
    if len(record) and not record.of.is_of_solids and not _ion(record.parameter, record.of):
        found.append((record[-1].date, "its unit or basis is not known"))
    elif record.is_censored and len(places := np.flatnonzero(record.marks == ABOVE)):
        found.append((record[places.item(-1)].date, "only a lower bound"))
    return found


@cache
def _ion(parameter: str, kind: Kind) -> tuple[str, float] | None:
    """The ion of such readings and their factor to mg/L, or None if they are no usable ion."""
    ion = usual_name(parameter, kind.unit)
    if ion not in WEIGHTS or kind.is_of_solids:
        return None
    if not kind.unit:  # Of use only as a non-detect with no limit.
        return ion, np.nan
    basis = next(iter(ANALYTES[ion].bases or ()))
    scale = scale_for(parameter, kind, Limit(unit="mg/L", basis=basis))
    return (ion, scale.factor) if scale else None
