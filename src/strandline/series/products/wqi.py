"""The water quality index of the Canadian Council of Ministers of the Environment (CCME)."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from strandline.series.harmonise.analytes import usual_name
from strandline.series.products.base import Columns, Row
from strandline.series.products.limits import Limit, exceeds, scale_for, unit_of
from strandline.series.products.screening import Screening, require_one_unit
from strandline.series.products.verdicts import listed_aside

if TYPE_CHECKING:
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable

_CLASSES = (45, 65, 80, 95), ("poor", "marginal", "fair", "good", "excellent")
_SIGNS = {-1: "<", 0: None, 1: ">"}


class WaterQualityIndex(Screening):
    """One point for each site, from all its selected results that have a limit."""

    needs_set_aside = True

    type: Literal["wqi"]
    min_analytes: int = Field(4, ge=1, description="The fewest analytes that give an index.")
    min_samples: int = Field(4, ge=1, description="The fewest tests of each of those analytes.")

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
            "set_aside": "text",
            "earliest_date": "date",
            "latest_date": "date",
        }

    def notes(self, staged: StagedTable, parameters: list[str]) -> list[str]:
        return self.idle_limits(parameters)

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        tests: dict[str, dict[int, float]] = defaultdict(dict)
        units: dict[str, set[str]] = defaultdict(set)
        used, unusable = [], 0
        for record in records:
            if (limit := self.limit_of(record)) and len(record):
                analyte = usual_name(record.parameter)
                unusable += _add_tests(tests[analyte], record, limit)
                used.append(record)
                if not limit.unit and (unit := unit_of(record.parameter, record.of, limit)):
                    units[analyte].add(unit)
        # The records of one series share its set-aside results.
        aside = {each.series.id: each.set_aside for each in records if self.limit_of(each)}
        unusable += sum(each.left_out for results in aside.values() for each in results)
        for analyte, names in units.items():
            require_one_unit(analyte, names)
        if used:
            first = min(used, key=lambda record: record.times.item(0))
            last = max(used, key=lambda record: record.times.item(-1))
            row: Row = {"earliest_date": first[0].date, "latest_date": last[-1].date}
            row["set_aside"] = listed_aside(
                [e for e in records if e.set_aside and self.limit_of(e)]
            )
            excursions = {name: list(tests[name].values()) for name in sorted(tests) if tests[name]}
            yield row | {"n_unusable": unusable} | self._index(excursions)

    def _index(self, excursions: dict[str, list[float]]) -> Row:
        failed = [name for name, values in excursions.items() if any(values)]
        count = sum(map(len, excursions.values()))
        failures = [each for name in failed for each in excursions[name] if each]
        row: Row = {"n_analytes_tested": len(excursions), "n_exceeding": len(failed)}
        row |= {"n_tests": count, "n_failed_tests": len(failures), "wqi_class": "not enough data"}
        row["analytes"] = ", ".join(excursions) or None
        row["exceeded_analytes"] = ", ".join(failed) or None
        if sum(len(each) >= self.min_samples for each in excursions.values()) < self.min_analytes:
            return row
        scope, frequency = 100 * len(failed) / len(excursions), 100 * len(failures) / count
        amplitude = 100 - 100 / (sum(failures) / count + 1)
        index = max(100 - math.hypot(scope, frequency, amplitude) / 1.732, 0)
        grade = _CLASSES[1][bisect_right(_CLASSES[0], index)]
        return row | {
            "wqi": index,
            "wqi_class": grade,
            "f1": scope,
            "f2": frequency,
            "f3": amplitude,
        }


def _add_tests(tests: dict[int, float], record: SiteSeries, limit: Limit) -> int:
    """Note each instant's worst excursion, 0 for a pass. Returns how many results say nothing."""
    if (scale := scale_for(record.parameter, record.of, limit)) is None:
        return len(record)
    low, high, unusable = limit.min, limit.max, 0
    values = record.values * scale.factor + scale.offset
    columns = (each.tolist() for each in (record.times, values, record.marks, record.codes))
    for time, value, mark, code in zip(*columns, strict=True):
        is_sound = value == value and not record.details[code].quality
        verdict = exceeds(value if is_sound else None, _SIGNS[mark], low, high)
        if verdict is None:
            unusable += 1
        elif verdict:
            tests[time] = max(tests.get(time, 0), _excursion(value, low, high))
        else:
            tests.setdefault(time, 0.0)
    return unusable


def _excursion(value: float, low: float | None, high: float | None) -> float:
    """How many times a failing value is beyond its limit. It is always above 0."""
    larger, smaller = (value, high) if high is not None and value >= high else (low or 0, value)
    return max(larger / smaller - 1, math.ulp(0)) if smaller > 0 else math.inf
