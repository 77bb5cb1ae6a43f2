"""Reads the id, version and times in the names of well-known satellite products."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache


@dataclass(frozen=True, slots=True)
class ProductName:
    """The name of a product, or of one of its files, taken apart."""

    id: str
    """The same from every source, and for every reprocessing."""
    version: str
    """The processing version; the greatest is the newest. Empty if the name has none."""
    start: datetime
    end: datetime
    name: str
    """The product's own name, without a band or an extension."""


_STAMP = r"\d{8}T\d{6}"
_SENTINEL1 = (
    rf"S1[A-Z]_[A-Z0-9]{{2}}_[A-Z]{{3}}[A-Z_]_[0-2][A-Z]{{3}}_(?P<start>{_STAMP})_(?P<end>{_STAMP})"
    r"_\d{6}_[0-9A-F]{6}"
)

# A product's id is its `id` groups joined, and its version the `version` groups.
_PRODUCTS = [
    pattern + r"(?![A-Za-z0-9])"
    for pattern in (
        # Anything else after a Sentinel-1 name marks a file that someone derived from it.
        rf"(?P<id>{_SENTINEL1})(?:_[0-9A-F]{{4}})?(?:_COG)?"
        r"(?=(?:-(?:GRD_[A-Z]{2}|SLC|OCN|RAW))?(?i:\.SAFE)?(?i:\.zip)?$)",
        rf"(?P<id>OPERA_L\d_[A-Za-z0-9-]+_T[A-Z0-9-]+_(?P<start>{_STAMP})Z)_(?P<version>{_STAMP})Z"
        r"(?:_[A-Z0-9]+_[A-Z0-9]+_v\d+\.\d+)?",
        # Landsat. Reprocessing may change the correction (L1GT to L1TP), but not the level.
        r"(?P<id>L[COTEM]\d\d_L[12])[A-Z]{2}(?P<id2>_\d{6}_(?P<start>\d{8}))"
        r"(?:_(?P<version2>\d{8})_(?P<version>\d\d)_(?:T1|T2|RT))?",
        r"(?P<id>L[COTEM]\d{7}(?P<start>\d{7}))[A-Z]{3}(?P<version>\d\d)",
        # Sentinel-2: as ESA names products and their bands, and as Earth Search names products.
        rf"(?P<id>S2[A-Z]_MSIL(?:1C|2A)_(?P<start>{_STAMP}))_(?P<version>N\d{{4}})"
        rf"(?P<id2>_R\d{{3}}_T\d\d[A-Z]{{3}})_{_STAMP}",
        rf"(?P<id>T\d\d[A-Z]{{3}}_(?P<start>{_STAMP}))(?=_(?:B\d[\dA]|SCL|TCI|AOT|WVP))",
        r"(?P<id>S2[A-Z]_T?\d\d?[A-Z]{3}_(?P<start>\d{8}(?:T\d{6})?)(?:_\d+)?_L(?:1C|2A))",
        r"(?P<id>HLS\.[LS]30\.T\d\d[A-Z]{3}\.(?P<start>\d{7}(?:T\d{6})?))\.(?P<version>v\d\.\d)",
        # MODIS, and VIIRS land products: tiles, swaths and global grids.
        r"(?P<id>(?:M[OYC]D|VNP|VJ\d)\w+\.A(?P<start>\d{7}(?:\.\d{4})?)(?:\.h\d\dv\d\d)?)"
        r"\.(?P<version>\d{3}\.\d{13})",
    )
]

# Names that hold several dates with known meanings, wherever they stand in a file's name.
_ACQUISITIONS = [
    f"(?i){pattern}"
    for pattern in (
        rf"S1[A-Z][_-][A-Z0-9]{{2,3}}[_-][\w-]{{0,10}}?(?P<start>{_STAMP})[_-](?P<end>{_STAMP})",
        rf"S(?:3[A-Z_]_\w{{11}}|5P_\w{{15}})_(?P<start>{_STAMP})_(?P<end>{_STAMP})",
        r"_(?:G\d\d|npp|j0\d|n2\d)_s(?P<start>\d{13,14}?)\d_e(?P<end>\d{13,14}?)\d_c\d",
        r"L[COTE]\d\d_(?:CU|AK|HI)_\d{6}_(?P<start>\d{8})_\d{8}",  # Landsat's ARD tiles.
        *_PRODUCTS,
    )
]


def parse_name(name: str) -> ProductName | None:
    """Take apart the name of a known product or of one of its files. None for any other name."""
    for pattern in _candidates(name, _PRODUCTS):
        if (found := pattern.match(name)) and (times := _times(found)):
            parts = found.groupdict("")
            id_ = parts["id"] + parts.get("id2", "")
            version = parts.get("version", "") + parts.get("version2", "")
            return ProductName(id_, version, *times, found[0])
    return None


def times_in_name(name: str) -> tuple[datetime, datetime] | None:
    """The start and end of a known product whose name is part of `name`, as in derived files."""
    for pattern in _candidates(name, _ACQUISITIONS):
        if (found := pattern.search(name)) and (times := _times(found)):
            return times
    return None


def is_sentinel1(product: ProductName) -> bool:
    return product.id.startswith("S1")


def _candidates(name: str, patterns: list[str]) -> Iterable[re.Pattern[str]]:
    """None for a name that has no date as products write it: compiling them all takes 10 ms."""
    return map(compiled, patterns) if re.search(r"\d{7}", name) else ()


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use: layers and readings import this module, and never parse a name."""
    return re.compile(pattern)


def _times(found: re.Match[str]) -> tuple[datetime, datetime] | None:
    try:
        start = _moment(found["start"])
        return start, _moment(found["end"]) if "end" in found.re.groupindex else start
    except (ValueError, OverflowError):
        return None


def _moment(stamp: str) -> datetime:
    """Read YYYYMMDD or YYYYDDD, then perhaps HHMM or HHMMSS."""
    digits = stamp.upper().replace("T", "").replace(".", "")
    if len(digits) % 2:
        day = day_of_year(int(digits[:4]), int(digits[4:7]))
        digits = f"{day:%Y%m%d}{digits[7:]}"
    return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}Z")


def day_of_year(year: int, number: int) -> datetime:
    """Midnight UTC on a year's day, counted from 1. ValueError if the year has no such day."""
    day = datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)
    if day.year != year:
        raise ValueError(f"{year} has no day {number}")
    return day
