"""Finds stored readings that a service now gives under another time or sample id.

Those are part of a reading's key, so the upsert has stored it a second time. That a reading is
missing from an answer is no proof by itself: some services keep only their latest readings.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

Row = Mapping[str, Any]

COLUMNS = (
    *("series", "time", "variant", "original_value", "detection_limit", "time_precision"),
    *("sample", "deployment", "fraction", "datum", "approval"),
)
_LOCAL_DAY = timedelta(hours=36)
"""From midnight UTC of a date until that date has ended everywhere."""


def superseded(
    gone: Sequence[Row], written: Sequence[Row], held_from: datetime | None
) -> Iterator[Row]:
    """The readings that are `gone` from a series' answer and that a `written` one replaces.

    `written` are in order of time. The service is known to hold its record from `held_from` on,
    or all of it if that is None.
    """
    heirs = Counter(
        (trait, is_approved)
        for row in written
        for trait in _traits(row).values()
        for is_approved in {False, row["approval"] == "approved"}
    )
    for old in gone:
        traits, is_held = _traits(old), held_from is None or held_from < old["time"]
        if old["time_precision"] == "day" != written[0]["time_precision"]:
            is_held |= written[0]["time"] - old["time"] < _LOCAL_DAY  # It has gained its hour.
        proofs = {
            "instant": True,
            "value": is_held or bool(old["sample"]),
            "sample": is_held and bool(old["sample"]),
        }
        for name in filter(proofs.get, proofs):
            if heirs[key := (traits[name], old["approval"] == "approved")]:
                heirs[key] -= 1
                yield old
                break


def _traits(row: Row) -> dict[str, tuple[Any, ...]]:
    return {
        "instant": (row["time"], row["deployment"], row["fraction"], row["datum"]),
        "value": (row["variant"], row["original_value"], row["detection_limit"]),
        "sample": (row["variant"],),
    }
