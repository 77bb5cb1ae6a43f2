"""Where a mosaic product's files lie in the store, and which are there."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import TypeVar

from strandline.errors import StrandlineError, UnavailableError
from strandline.mosaics.cog_metadata import CogMetadata, read_metadata
from strandline.store import Entry, Store

T = TypeVar("T")
R = TypeVar("R")

ROOT = "cogs/"


def product_folder(product: str, root: str = ROOT) -> str:
    return root + product


@dataclass(frozen=True, slots=True)
class DayKeys:
    """The store keys of one day's files. `receipt` stands in for the COG on an empty day."""

    product: str
    day: date
    root: str = ROOT
    """What comes before the product's name, which differs for a plugin's folder."""

    @property
    def id(self) -> str:
        # strftime would take a tenth of an idle run on a year of days.
        return f"{self.product}_{str(self.day).replace('-', '')}"

    @property
    def folder(self) -> str:
        return f"{product_folder(self.product, self.root)}/{str(self.day).replace('-', '/')}"

    @property
    def cog(self) -> str:
        return f"{self.folder}/{self.id}_COG.tif"

    @property
    def item(self) -> str:
        return f"{self.folder}/{self.id}.json"

    @property
    def thumbnail(self) -> str:
        return f"{self.folder}/{self.id}_thumbnail.png"

    @property
    def provenance(self) -> str:
        return f"{self.folder}/{self.id}_provenance.tif"

    @property
    def receipt(self) -> str:
        return f"{self.folder}/{self.id}_empty.xml"

    def all(self) -> list[str]:
        """Return every key, the COG last, so that an interrupted prune is planned again."""
        return [self.item, self.thumbnail, self.provenance, self.receipt, self.cog]


@dataclass(frozen=True, slots=True)
class StoredDay:
    """A finished day in the store: its files, and the metadata of its COG or receipt."""

    keys: DayKeys
    files: dict[str, Entry]
    metadata: CogMetadata | None
    """None if someone else wrote the COG."""

    @property
    def has_cog(self) -> bool:
        return self.keys.cog in self.files

    @property
    def metadata_key(self) -> str:
        return self.keys.cog if self.has_cog else self.keys.receipt

    @property
    def stamp(self) -> str | None:
        """The token that ties a STAC item to its COG; None if there is no COG of ours."""
        if not (self.metadata and self.has_cog):
            return None
        return f"{self.metadata.fingerprint}-{self.files[self.keys.cog].size}"


def stored_files(
    store: Store, product: str, day: date | None = None, root: str = ROOT
) -> dict[date, dict[str, Entry]]:
    """List the product's own files by day, oldest first, without reading any."""
    days: dict[date, dict[str, Entry]] = {}
    folder = DayKeys(product, day, root).folder if day else product_folder(product, root)
    for entry in store.list(folder):
        if found := re.search(r"/(\d{4})/(\d\d)/(\d\d)/[^/]+$", entry.key):
            with suppress(ValueError):
                keys = DayKeys(product, date(*map(int, found.groups())), root)
                if entry.key in keys.all():
                    days.setdefault(keys.day, {})[entry.key] = entry
    return days


def stored_days(store: Store, product: str, day: date | None = None) -> dict[date, StoredDay]:
    """Read the metadata of every finished day, or of one."""

    def read(each: tuple[date, dict[str, Entry]]) -> StoredDay | None:
        keys, files = DayKeys(product, each[0]), each[1]
        try:
            if keys.cog in files:
                return StoredDay(keys, files, read_metadata(store, keys.cog))
            metadata = read_metadata(store, keys.receipt) if keys.receipt in files else None
        except (UnavailableError, FileNotFoundError):
            return None  # Another run has pruned it since the listing.
        return StoredDay(keys, files, metadata) if metadata else None

    found = store.each(read, stored_files(store, product, day).items())
    return {stored.keys.day: stored for stored in found if stored}


def unless_pruned(listing: Callable[[], dict[date, T]], read: Callable[[dict[date, T]], R]) -> R:
    """Read some listed days. If that fails and another run has pruned one, start again."""
    days = listing()
    while True:
        try:
            return read(days)
        except (StrandlineError, OSError):
            before, days = days, listing()
            if before.keys() <= days.keys():
                raise
