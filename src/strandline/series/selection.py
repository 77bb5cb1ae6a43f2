"""What is stored of some sources, parameters and an area. No source is contacted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.context import Context
    from strandline.series.needs import Need


@dataclass(frozen=True, slots=True)
class StoredSite:
    key: int
    """Unique across services."""
    site: str
    name: str | None
    longitude: float | None
    latitude: float | None
    state: str | None
    elevation: float | None
    elevation_datum: str | None
    well_depth: float | None
    location_note: str | None


@dataclass(frozen=True, slots=True)
class StoredSeries:
    """It may have no reading yet."""

    id: int
    source: str
    """The first of the need's sources that has it."""
    site: StoredSite
    parameter: str
    revision: str


@dataclass(frozen=True, slots=True)
class SourceState:
    source: str
    state: Literal["loaded", "empty", "never loaded", "failed"]
    """Of the last fetch. After a failure, the readings stored earlier still count."""
    error: str | None
    newest: datetime | None


class Selection:
    series: list[StoredSeries]
    """In the order of their ids. A series that two of the sources share is here once."""

    def states(self) -> list[SourceState]:
        """One for each source that has any of the parameters."""
        raise NotImplementedError

    def revision(self) -> str:
        """Changes when these readings, their sites or their deployments do, and only then."""
        raise NotImplementedError

    def where(self, column: str = "series") -> str:
        """An SQL condition for these series: on `Tables.readings`, or the view's `series_id`."""
        raise NotImplementedError

    def readings(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These columns of `tables.READING`, ordered by series and time.

        A series can span batches. Ask the database nothing else until the last one.
        """
        raise NotImplementedError


def select(context: Context, need: Need) -> Selection:
    """Writes nothing, and works on a database that is not set up."""
    raise NotImplementedError
