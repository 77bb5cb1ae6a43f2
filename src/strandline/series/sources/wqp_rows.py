"""The rows of the Water Quality Portal's results and stations, whether fetched or downloaded."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any

from strandline.series.sources.usgs_codes import DATUMS
from strandline.sources.readings import Site

Row = dict[str, Any]

# Our name for a column, and its names in legacy and WQX3 files.
RESULT = {
    "site": "MonitoringLocationIdentifier Location_Identifier",
    "time": "ActivityStartDate Activity_StartDate",
    "value": "ResultMeasureValue Result_Measure",
    "analyte": "CharacteristicName Result_Characteristic",
    "clock": "ActivityStartTime/Time Activity_StartTime",
    "zone": "ActivityStartTime/TimeZoneCode Activity_StartTimeZone",
    "code": "USGSPCode USGSpcode",
    "sample": "ActivityIdentifier Activity_ActivityIdentifier",
    "activity": "ActivityTypeCode Activity_TypeCode",
    "medium": "ActivityMediaName Activity_Media",
    "fraction": "ResultSampleFractionText Result_SampleFraction",
    "basis": "MethodSpeciationName MethodSpecificationName Result_MethodSpeciation",
    "unit": "ResultMeasure/MeasureUnitCode Result_MeasureUnit",
    "condition": "ResultDetectionConditionText Result_ResultDetectionCondition",
    "limit": "DetectionQuantitationLimitMeasure/MeasureValue DetectionLimit_MeasureA",
    "limit_unit": "DetectionQuantitationLimitMeasure/MeasureUnitCode DetectionLimit_MeasureUnitA",
    "limit_b": "DetectionLimit_MeasureB",
    "limit_unit_b": "DetectionLimit_MeasureUnitB",
    "approval": "ResultStatusIdentifier Result_MeasureStatusIdentifier",
    "qualifier": "MeasureQualifierCode Result_MeasureQualifierCode",
    "method": "ResultAnalyticalMethod/MethodIdentifier ResultAnalyticalMethod_Identifier",
    "depth": "ResultDepthHeightMeasure/MeasureValue ResultDepthHeight_Measure",
    "depth_unit": "ResultDepthHeightMeasure/MeasureUnitCode ResultDepthHeight_MeasureUnit",
    "sample_depth": "ActivityDepthHeightMeasure/MeasureValue Activity_DepthHeightMeasure",
    "sample_unit": "ActivityDepthHeightMeasure/MeasureUnitCode Activity_DepthHeightMeasureUnit",
    "top": "ActivityTopDepthHeightMeasure/MeasureValue Activity_TopDepthMeasure",
    "bottom": "ActivityBottomDepthHeightMeasure/MeasureValue Activity_BottomDepthMeasure",
    "range_unit": "ActivityTopDepthHeightMeasure/MeasureUnitCode Activity_TopDepthMeasureUnit",
    "channel": "StatisticalBaseCode Result_StatisticalBase",
}
STATION = {
    "id": "MonitoringLocationIdentifier Location_Identifier",
    "longitude": "LongitudeMeasure Location_Longitude",
    "latitude": "LatitudeMeasure Location_Latitude",
    "name": "MonitoringLocationName Location_Name",
    "crs": "HorizontalCoordinateReferenceSystemDatumName Location_HorzCoordReferenceSystemDatum",
    "state": "StateCode Location_StatePostalCode",
    "elevation": "VerticalMeasure/MeasureValue Location_VerticalMeasure",
    "elevation_unit": "VerticalMeasure/MeasureUnitCode Location_VerticalMeasureUnit",
    "elevation_datum": "VerticalCoordinateReferenceSystemDatumName "
    "Location_VertCoordReferenceSystemDatum",
    "well_depth": "WellDepthMeasure/MeasureValue Location_WellDepthMeasure",
    "well_depth_unit": "WellDepthMeasure/MeasureUnitCode Location_WellDepthMeasureUnit "
    "Location_WellDepthUnit",
}
_NEEDED = 3
"""How many columns, from the top of either list, a file must have."""

_DATUMS = DATUMS | {
    "Depth to water level below land surface": "ground",
    "Depth, from ground surface to well water level": "ground",
}
INCOMPLETE = "ERROR: INCOMPLETE DATA"
"""How the line begins with which the portal cuts an answer off."""
COMPUTED = "ALGOR"
_RESULT_KEY = itemgetter("site", "time", "sample", "parameter", "fraction", "depth")


def header_names(columns: Mapping[str, str], header: Collection[str]) -> dict[str, str]:
    """The header's name for each of RESULT's or STATION's columns that it has.

    Case and punctuation do not count: R writes a dot for each slash, and databases change the case.
    """
    given = {_letters(name): name for name in reversed(list(header))}
    spelt = ((ours, _letters(e)) for ours in columns for e in columns[ours].split()[::-1])
    return {ours: given[name] for ours, name in spelt if name in given}


@lru_cache(maxsize=1024)
def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def lacking(columns: Mapping[str, str], header: Collection[str]) -> str | None:
    """The names of the first needed column that a header does not have, if there is one."""
    found = header_names(columns, header)
    absent = (columns[ours] for ours in list(columns)[:_NEEDED] if ours not in found)
    return next((" or ".join(names.split()) for names in absent), None)


def as_site(row: Row) -> Site:
    fields: Row = row | {"crs": row["crs"] or "UNKWN"}
    return Site(**fields)


def measured_methods(rows: Iterable[Row]) -> dict[Any, str | None]:
    """The method of each result that was not computed, for `join_computed`."""
    methods: dict[Any, str | None] = {}
    for row in rows:
        if (method := row["method"]) != COMPUTED:
            key = _RESULT_KEY(row)
            methods[key] = max(method or "", methods.get(key) or "") or None
    return methods


def join_computed(rows: Iterable[Row], methods: Mapping[Any, str | None]) -> None:
    """Give the results that the USGS computes the method of the one that they restate.

    Nitrate as NO3 beside nitrate as N, or a level in metres beside one in feet, is one reading.
    """
    for row in rows:
        if row["method"] == COMPUTED:
            row["method"] = methods.get(_RESULT_KEY(row), COMPUTED)


def as_reading(row: Row) -> Row:
    """Turn a Result row into a raw reading, in place."""
    row["given"] = row["analyte"]
    row["analyte"] = (row["analyte"] or "").partition("***retired***")[0].strip()
    row["code"] = row["code"] and row["code"].zfill(5)
    row["datum"] = _DATUMS.get(row["code"]) or _DATUMS.get(row["analyte"])
    if clock := row.pop("clock"):
        row["time"] = f"{row['time']} {clock}"
    second = row.pop("limit_b"), row.pop("limit_unit_b")
    if row["limit"] is None:
        row["limit"], row["limit_unit"] = second
    # The result's own depth is the most exact. An integrated sample has only a range.
    ends = [end for end in (row.pop("top"), row.pop("bottom")) if end and re.search(r"\d", end)]
    depths = [
        (row["depth"], row["depth_unit"]),
        (row.pop("sample_depth"), row.pop("sample_unit")),
        ("-".join(dict.fromkeys(ends)), row.pop("range_unit")),
    ]
    row["depth"], row["depth_unit"] = next((each for each in depths if each[0]), (None, None))
    return row
