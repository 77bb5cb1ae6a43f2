"""What a source of files offers: granules, each made of assets."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any


@dataclass(frozen=True, slots=True)
class Asset:
    """One file of a granule."""

    name: str
    """Its file name, or its path within the granule, with forward slashes."""
    href: str
    """A local path or a URL."""
    size: int | None = None
    version: str = ""
    """Changes when the content does. Empty if the granule's id and version say it all."""
    checksum: tuple[str, str] | None = None
    """A hashlib algorithm and the hex digest."""


@dataclass(frozen=True, slots=True)
class Granule:
    """One acquisition."""

    id: str
    """The same from every source, and for every reprocessing."""
    name: str
    """What people call it, for messages and STAC."""
    start: datetime
    end: datetime
    assets: tuple[Asset, ...]
    version: str = ""
    """Tells reprocessings of one acquisition apart; the greatest is the newest."""
    footprint: dict[str, Any] | None = None
    """GeoJSON geometry, where the source has one."""

    @property
    def day(self) -> date:
        """The UTC day on which it starts."""
        return self.start.date()


@dataclass(frozen=True, slots=True)
class Period:
    """A run of UTC days, both ends inclusive."""

    first: date = date.min
    last: date = date.max

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last
