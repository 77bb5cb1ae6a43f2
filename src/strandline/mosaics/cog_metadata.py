"""The settings and inputs that a COG records in its GDAL metadata: a mosaic's only state."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from strandline.errors import StoreError
from strandline.errors.masking import masked
from strandline.formats.iso_times import iso_text
from strandline.raster.sidecars import as_in_format_1
from strandline.settings import fingerprint
from strandline.sources.granule import Granule, renamed
from strandline.store import Store

FORMAT = 2
_SUMMARY, _INPUTS = "STRANDLINE", "STRANDLINE_INPUTS"
_FIRST_READ = 1 << 14
_PALETTE_SHORTS = 3 << 16
_LONG_PALETTE = struct.pack("<HHI", 320, 3, _PALETTE_SHORTS)
"""The directory entry of a 16-bit palette, whose colours lie before the metadata."""

Status = Literal["used", "no pixels", "skipped", "unavailable"]


@dataclass(frozen=True, slots=True)
class InputGranule:
    """One granule of a mosaic's day, and whether it was used or why not."""

    id: str
    name: str
    version: str
    start: str
    end: str
    status: Status
    reason: str = ""
    outline: Sequence[Sequence[float]] = field(default=(), compare=False)
    """The corners of its raster in the mosaic's CRS, if it has a simple shape there."""

    @classmethod
    def of(
        cls,
        granule: Granule,
        status: Status,
        reason: str = "",
        outline: Sequence[Sequence[float]] = (),
    ) -> InputGranule:
        start, end = iso_text(granule.start), iso_text(granule.end)
        # With no version it differs from whatever is listed, and so is tried again.
        version = "" if status == "unavailable" else version_of(granule)
        return cls(granule.id, granule.name, version, start, end, status, reason, outline)

    def row(self) -> dict[str, Any]:
        """As `asdict`, which would copy every corner."""
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True, slots=True)
class CogMetadata:
    """How a COG was made: its settings, and a fingerprint of those and of its inputs."""

    fingerprint: str
    settings: dict[str, Any]
    choice: dict[str, Any] | None = field(default=None, compare=False)
    """The settings that picked its files. They act through the inputs, so they rebuild nothing."""

    def is_made_from(self, granules: Iterable[Granule]) -> bool:
        """Whether the COG's inputs were exactly these granules, at these versions."""
        if self.choice is None:
            granules = map(as_in_format_1, granules)
        return self == metadata_for(self.settings, versions_of(granules))


def version_of(granule: Granule) -> str:
    """Fingerprint a granule, with its time of day, which decides which granule lies on top."""
    versions = sorted(asset.version for asset in granule.assets if asset.version)
    return fingerprint([granule.version, f"{granule.start:%H%M%S}", versions])[:12]


def versions_of(granules: Iterable[Granule]) -> dict[str, str]:
    return {granule.id: version_of(granule) for granule in granules}


def metadata_for(settings: dict[str, Any], versions: Mapping[str, str]) -> CogMetadata:
    """Return the metadata of a COG made with these settings and granule versions, by id."""
    return CogMetadata(fingerprint([settings, versions]), settings)


def as_gdal_items(
    settings: dict[str, Any], inputs: Iterable[InputGranule], choice: dict[str, Any] | None = None
) -> dict[str, str]:
    """Return a COG's GDAL metadata items. The short one is first, for a small read to find."""
    rows = [each.row() for each in inputs]
    metadata = metadata_for(settings, {row["id"]: row["version"] for row in rows})
    metadata = replace(metadata, choice=choice)
    return {_SUMMARY: _json({"format": FORMAT, **asdict(metadata)}), _INPUTS: _json(rows)}


def as_receipt(metadata: Mapping[str, str]) -> bytes:
    """Return the items as a file of their own, for a day that has no pixels and so no COG."""
    items = "".join(f'<Item name="{name}">{text}</Item>' for name, text in metadata.items())
    return f"<GDALMetadata>{items}</GDALMetadata>".encode()


def read_metadata(store: Store, key: str) -> CogMetadata | None:
    """Read the metadata of a COG or receipt. Return None if Strandline did not write it."""
    with _undamaged(store, key):
        summary = _read_item(store, key, _SUMMARY)
        if summary is None:
            return None
        if summary["format"] > FORMAT:
            href = store.href(key)
            raise StoreError(f"{href} was written by a newer Strandline. Upgrade this one.")
        return CogMetadata(summary["fingerprint"], dict(summary["settings"]), summary.get("choice"))


def read_inputs(store: Store, key: str, listed: Iterable[Granule] = ()) -> list[InputGranule]:
    """Read a file's input granules. An id that holds a secret takes its `listed` granule's."""
    with _undamaged(store, key):
        inputs = [InputGranule(**row) for row in _read_item(store, key, _INPUTS) or []]
    versions = versions_of(listed)
    ids = renamed({each.id: each.version for each in inputs}, versions)
    return [
        replace(
            each,
            id=ids.get(each.id, each.id) if versions else masked(each.id, is_quoted=True),
            name=masked(each.name),
            reason=masked(each.reason),
        )
        for each in inputs
    ]


@contextmanager
def _undamaged(store: Store, key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, RecursionError):
        message = f"{store.href(key)} has a damaged record. Delete the file, and run again."
        raise StoreError(message) from None


def _json(value: object) -> str:
    """JSON with nothing in it that XML would escape."""
    text = json.dumps(value, separators=(",", ":"))
    return re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _read_item(store: Store, key: str, name: str) -> Any:
    """Read one metadata item from the start of a file, in growing reads; None if absent."""
    size = _FIRST_READ
    while True:
        head = store.read(key, 0, size)
        if size == _FIRST_READ and _LONG_PALETTE in head:
            head = store.read(key, 0, size := size + 2 * _PALETTE_SHORTS)
        if f'<GDALMetadata><Item name="{_SUMMARY}">'.encode() not in head:
            return None
        if found := re.search(f'<Item name="{name}">([^<]*)</Item>'.encode(), head):
            return json.loads(found[1])
        if len(head) < size:
            return None
        size *= 8
