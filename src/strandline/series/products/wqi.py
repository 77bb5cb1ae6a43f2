"""The water quality index of the Canadian Council of Ministers of the Environment (CCME)."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from strandline.core.display import TableDisplay
from strandline.series.harmonise.analytes import usual_name
from strandline.series.products.base import Columns, Row
from strandline.series.products.limits import Limit, exceeds, scale_for, unit_of
from strandline.series.products.screening import Screening, require_one_unit
from strandline.series.products.verdicts import listed_aside

if TYPE_CHECKING:
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable

_CLASSES = (45, 65, 80, 95), ("poor", "marginal", "fair", "good", "excellent")
_LEAST_FAILURE = math.ulp(0)
_SIGNS = {-1: "<", 0: None, 1: ">"}


class WaterQualityIndex(Screening):
    """One point for each site, from all its selected results that have a limit."""

    needs_set_aside = True

    colour_by = "wqi_class"

    type: Literal["wqi"]
    min_analytes: int = Field(4, ge=1, description="The fewest analytes that give an index.")
    min_samples: int = Field(4, ge=1, description="The fewest tests of each of those analytes.")

    def display(self) -> TableDisplay:
        return replace(super().display(), grades=_CLASSES[1])

    def columns(self, parameters: list[str]) -> Columns:
        return {
            "wqi": "float",
            "wqi_class": "text",
            "f1": "float",
            "f2": "float",
            "f3": "float",
            "n_analytes_tested": "int",
            "n_exceeding": "int",
            "n_tests": "int",
            "n_failed_tests": "int",
            "n_unusable": "int",
            "analytes": "text",
            "exceeded_analytes": "text",
            "indeterminate_analytes": "text",
            "set_aside": "text",
            "earliest_date": "date",
            "latest_date": "date",
        }

    def notes(self, staged: StagedTable, parameters: list[str]) -> list[str]:
        return self.idle_limits(parameters)

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        analytes: dict[str, _Analyte] = defaultdict(_Analyte)
        screened = [
            (each, limit) for each in self.of_water(records) if (limit := self.limit_of(each))
        ]
        for record, limit in screened:
            analytes[usual_name(record.parameter)].add(record, limit)
        for name, analyte in analytes.items():
            require_one_unit(name, analyte.units)
        own = [record for record, _ in screened]
        # The records of one series share its set-aside results.
        aside = {each.series.id: each.set_aside for each in own}
        unusable = sum(each.left_out for results in aside.values() for each in results)
        row: Row = {"n_unusable": unusable + sum(each.unusable for each in analytes.values())}
        row["set_aside"] = listed_aside(own)
        if used := list(filter(len, own)):
            first = min(used, key=lambda record: record.times.item(0))
            last = max(used, key=lambda record: record.times.item(-1))
            row |= {"earliest_date": first[0].date, "latest_date": last[-1].date}
        if used or row["set_aside"]:
            yield row | self._judged(dict(sorted(analytes.items())))

    def _judged(self, analytes: dict[str, _Analyte]) -> Row:
        tested = {name: list(each.tests.values()) for name, each in analytes.items() if each.tests}
        failed = [name for name, excursions in tested.items() if any(excursions)]
        unsettled = [name for name, each in analytes.items() if each.is_unsettled()]
        row: Row = {"n_analytes_tested": len(tested), "n_exceeding": len(failed)}
        row["n_tests"] = sum(map(len, tested.values()))
        row["n_failed_tests"] = sum(each > 0 for name in failed for each in tested[name])
        row["analytes"] = ", ".join(tested) or None
        row["exceeded_analytes"] = ", ".join(failed) or None
        row["indeterminate_analytes"] = ", ".join(unsettled) or None
        if sum(len(each) >= self.min_samples for each in tested.values()) < self.min_analytes:
            return row | {"wqi_class": "not enough data"}
        index = _index(tested)
        if unsettled:
            failing = {name: [*tested.get(name, ()), _LEAST_FAILURE] for name in unsettled}
            if _index(tested | failing)["wqi_class"] != index["wqi_class"]:
                return row | {"wqi_class": "indeterminate"}
        return row | index


class _Analyte:
    """One analyte's results at a site."""

    def __init__(self) -> None:
        self.tests: dict[int, float] = {}
        """Each instant's worst excursion, which is 0 for a pass."""
        self.units: set[str] = set()
        """The readings' units, if the limit has none."""
        self.unusable = 0
        self._last_test = date.min
        self._doubts: list[date] = []
        """The dates of results that say nothing. A test of a later date settles them."""

    def add(self, record: SiteSeries, limit: Limit) -> None:
        aside = (each for each in record.set_aside if each.parameter and each.mark is None)
        self._doubts += [each.date or date.max for each in aside]
        if not len(record):
            return
        if not limit.unit and (unit := unit_of(record.parameter, record.of, limit)):
            self.units.add(unit)
        if (scale := scale_for(record.parameter, record.of, limit)) is None:
            self.unusable += len(record)
            self._doubts.append(record[-1].date)
            return
        low, high, last_test = limit.min, limit.max, None
        values = record.values * scale.factor + scale.offset
        columns = (each.tolist() for each in (record.times, values, record.marks, record.codes))
        for place, (time, value, mark, code) in enumerate(zip(*columns, strict=True)):
            verdict = exceeds(value if value == value else None, _SIGNS[mark], low, high)
            if verdict is None or record.details[code].quality:
                self.unusable += 1
                # The index is of the whole period, so no later test settles an apparent failure.
                self._doubts.append(date.max if verdict else record[place].date)
                continue
            last_test = place
            excursion = _excursion(value, low, high) if verdict else 0.0
            self.tests[time] = max(self.tests.get(time, 0.0), excursion)
        if last_test is not None:
            self._last_test = max(self._last_test, record[last_test].date)

    def is_unsettled(self) -> bool:
        """Whether it fails no test, but has a result that leaves open whether it should."""
        is_open = bool(self._doubts) and max(self._doubts) >= self._last_test
        return is_open and not any(self.tests.values())


def _index(excursions: dict[str, list[float]]) -> Row:
    tests = [each for values in excursions.values() for each in values]
    scope = 100 * sum(map(any, excursions.values())) / len(excursions)
    frequency = 100 * sum(map(bool, tests)) / len(tests)
    amplitude = 100 - 100 / (sum(tests) / len(tests) + 1)
    index = max(100 - math.hypot(scope, frequency, amplitude) / 1.732, 0)
    grade = _CLASSES[1][bisect_right(_CLASSES[0], index)]
    return {"wqi": index, "wqi_class": grade, "f1": scope, "f2": frequency, "f3": amplitude}


def _excursion(value: float, low: float | None, high: float | None) -> float:
    """How many times a failing value is beyond its limit. It is always above 0."""
    larger, smaller = (value, high) if high is not None and value >= high else (low or 0, value)
    return max(larger / smaller - 1, _LEAST_FAILURE) if smaller > 0 else math.inf
