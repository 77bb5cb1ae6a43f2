"""The `cmems` source: Copernicus Marine's gridded datasets, from their Zarr stores."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeFloat

from strandline.errors import GranuleError, SourceError, UnavailableError
from strandline.net.addresses import ServiceUrl
from strandline.net.limits import concurrently
from strandline.sources.base import Listing
from strandline.sources.catalogues.base import SURPRISES, BoundingBox
from strandline.sources.catalogues.marine import CONFIG_URL, find_version
from strandline.sources.granule import Asset, Granule, Period
from strandline.sources.http import OneOrMany, RemoteSource

if TYPE_CHECKING:
    from strandline.mosaics.cmems.subset import Subset

_FRESH_S = 20
"""How long a look at the catalogue serves: for one search back through the days."""


@dataclass(frozen=True, slots=True)
class TimeStep(Asset):
    """One time of a dataset."""

    time: datetime = field(kw_only=True)


class Cmems(RemoteSource):
    """A gridded dataset of Copernicus Marine. Each time step is fetched as a NetCDF file."""

    how_keys = RemoteSource.how_keys | {"user"}

    type: Literal["cmems"] = Field(description="The kind of source.")
    dataset: str = Field(description="A dataset's id, without its version.")
    variables: OneOrMany[str] = Field(min_length=1, description="The variables to fetch.")
    depth: NonNegativeFloat | None = Field(
        None, description="A layer's depth in metres, such as 0.49. Default: the top layer."
    )
    bbox: BoundingBox | None = Field(
        None, description="West, south, east and north in degrees. Only chunks there are fetched."
    )
    version: str | None = Field(
        None, coerce_numbers_to_str=True, description="Such as 202406. Default: the newest."
    )
    user: str | None = Field(
        None, description="Your Copernicus Marine user name, which the service asks to be told."
    )
    url: ServiceUrl = Field(CONFIG_URL, description="The service's list of its catalogues.")

    _opened: tuple[str, float, Any] = ("", 0.0, None)
    """The last look: for which settings, when, and its Subset. A narrowed copy inherits it."""

    def choice(self) -> dict[str, Any]:
        keys = {"dataset", "variables", "depth"}
        return self.model_dump(mode="json", include=keys, exclude_defaults=True)

    def count(self, period: Period) -> int:
        with self._subset() as subset:
            return sum(each.date() in period for each in subset.times)

    def find(self, period: Period) -> Listing:
        today = datetime.now(UTC).date()
        with self._subset() as subset:
            times = [
                each
                for each in subset.times
                if each.date() in period and (self.forecast or each.date() <= today)
            ]
            versions = concurrently(subset.version, times, self.connections)
        return Listing([self._granule(t, v) for t, v in zip(times, versions, strict=True) if v])

    def _granule(self, start: datetime, version: str) -> Granule:
        name = f"{self.dataset}_{start:%Y%m%dT%H%M%S}"
        asset = TimeStep(
            f"{name}.nc", f"cmems://{self.identity()}/{name}", version=version, time=start
        )
        # An end within the day tells planning that the file holds no other.
        end = datetime.combine(start.date() + timedelta(1), time(), UTC)
        return Granule(name, name, start, end, (asset,))

    def fetch(self, asset: Asset, target: Path) -> Path:
        assert isinstance(asset, TimeStep)
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._subset() as subset:
            if asset.time not in subset.times:
                raise UnavailableError(f"{asset.name} has gone, or is being updated.")
            subset.write(asset.time, target)
            if subset.version(asset.time) != asset.version:
                target.unlink()
                raise SourceError(f"{asset.name} has changed since it was listed. Run again.")
        return target

    def fetch_header(self, asset: Asset, target: Path) -> Path:
        return self.fetch(asset, target)

    @contextmanager
    def _subset(self) -> Iterator[Subset]:
        """Yield the declared part of the dataset. A reply of the wrong shape is a SourceError."""
        from strandline.mosaics.cmems.subset import Selection, Subset
        from strandline.sources.zarr import ZarrStore

        try:
            identity, when, subset = self._opened
            if identity != self.identity() or monotonic() - when > _FRESH_S:
                session = self._download_session()
                found = find_version(session, self.url, self.dataset, self.version)
                params = {"x-cop-user": self.user} if self.user else {}
                store = ZarrStore(session, found.store_url, params)
                wanted = Selection(self.dataset, self.variables, self.depth, self.bbox)
                subset = Subset(wanted, store, found)
                self._opened = self.identity(), monotonic(), subset
            yield subset
        except GranuleError as error:
            raise SourceError(f"{self.dataset}: {error}") from error
        except SURPRISES as error:
            raise SourceError(
                f"{self.url} does not answer for {self.dataset} as Copernicus Marine does "
                f"({type(error).__name__}: {error}). Check 'url' and 'dataset'."
            ) from error
