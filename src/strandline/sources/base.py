"""The base classes of sources, and the registry of their types."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
)

from strandline.settings import Registry, Settings, StaleAfter, fingerprint
from strandline.sources.granule import Asset, Granule, Period

if TYPE_CHECKING:
    from strandline.sources.remote_tiff import RemoteTiff


class Source(Settings):
    """The settings of a place that data come from: a folder, a catalogue or a service."""

    node_class: ClassVar[str | None] = None
    """For a source with tasks of its own, the `Node` that plans them, as `module:name`."""

    check_class: ClassVar[str | None] = None
    """The `Check` by which `probe` tries the source, as `module:name`."""

    incidental_keys: ClassVar[frozenset[str]] = frozenset({"schedule", "stale_after"})
    """The keys that have no bearing on the source's data."""

    usual_secrets: ClassVar[tuple[str, ...]] = ()
    """The variables in which the login is looked for when the source names no `secret`."""

    type: str
    stale_after: StaleAfter = None

    @property
    def has_tasks(self) -> bool:
        return self.node_class is not None

    def sources_read(self) -> tuple[str, ...]:
        """The names of the sources whose stored readings this one is computed from."""
        return ()

    def check(self, project: Any) -> None:
        """Raise `invalid(...)` if the source does not fit the rest of its `Project`."""

    def identity(self) -> str:
        """A digest that is equal for sources of the same data, whatever they are called."""
        return fingerprint(self.model_dump(mode="json"))


SOURCES: Registry[Source] = Registry(
    "strandline.sources",
    files="strandline.sources.files:Files",
    cmr="strandline.sources.catalogues.cmr:Cmr",
    cdse="strandline.sources.catalogues.cdse:Cdse",
    stac="strandline.sources.catalogues.stac:Stac",
    cmems="strandline.mosaics.cmems:Cmems",
    urls="strandline.sources.urls:Urls",
    features="strandline.sources.ogc_features:OgcFeatures",
    wfs="strandline.sources.ogc_features:Wfs",
    usgs="strandline.series.sources.usgs:Usgs",
    wqp="strandline.series.sources.wqp:Wqp",
    sensorthings="strandline.series.sources.sensorthings:SensorThings",
    arcgis="strandline.series.sources.arcgis:ArcGis",
    table="strandline.series.sources.table.source:TableFiles",
    diverhub="strandline.series.sources.diverhub:DiverHub",
    json="strandline.series.sources.json_api.source:Json",
    nmbgmr="strandline.series.sources.json_api.agencies:Nmbgmr",
    seven_rivers="strandline.series.sources.json_api.agencies:SevenRivers",
    rise="strandline.series.sources.json_api.agencies:Rise",
    ckan="strandline.series.sources.json_api.agencies:Ckan",
    hydrovu="strandline.series.sources.json_api.agencies:HydroVu",
    unvented="strandline.series.unvented.source:Unvented",
)
AnySource = Annotated[SerializeAsAny[Source], BeforeValidator(SOURCES.parse)]


def _named_or_in_place(value: Any, info: ValidationInfo) -> Any:
    return value if isinstance(value, str) else SOURCES.parse(value, info)


# Each source writes itself, and so masks its own secrets.
SourceReference = Annotated[
    str | Source, PlainValidator(_named_or_in_place), PlainSerializer(lambda source: source, Any)
]


@dataclass(frozen=True, slots=True)
class UnusableGranule:
    """A granule that a source holds but that cannot be used, such as one with no date."""

    assets: tuple[Asset, ...]
    reason: str
    """A message that names the granule, the cause and what to declare."""
    day: date | None = None


@dataclass(frozen=True, slots=True)
class Listing:
    """What a source found for a period: usable granules, and refused ones."""

    granules: list[Granule]
    refusals: list[UnusableGranule] = field(default_factory=list)


class GranuleSource(Source):
    """A source of dated raster files."""

    check_class = "strandline.commands.probe.granules:GranuleCheck"

    fallback: SourceReference | None = Field(
        None, exclude=True, description="A source to use for days on which it lists more."
    )

    forecast: bool = Field(False, description="Accept granules dated after today.")

    @property
    def is_local(self) -> bool:
        """Whether fetching is free, so that every granule can be looked at before any is used."""
        return False

    @property
    def is_endless(self) -> bool:
        """Whether the source is too large to list whole, so a product must declare its days."""
        return False

    def account_limit(self) -> tuple[str, int] | None:
        """A name for the account and its most downloads at once, if all machines share a limit."""
        return None

    def choice(self) -> dict[str, Any]:
        """The settings that select the source's quantity, where they are not the default."""
        keys = {"match", "regex", "collection", "collections", "product_type", "assets", "messages"}
        return self.model_dump(mode="json", include=keys, exclude_defaults=True)

    def count(self, period: Period) -> int:
        """A cheap upper bound on how many granules start in a period."""
        return len(self.find(period).granules)

    def sample(self, period: Period) -> Listing:
        """Some of a period's granules, for `probe`. Override it if `find` takes many requests."""
        return self.find(period)

    @abstractmethod
    def find(self, period: Period) -> Listing:
        """Every granule that starts in the period. A partial listing is a SourceError."""

    @abstractmethod
    def fetch(self, asset: Asset, target: Path) -> Path:
        """Return the asset as a local file: downloaded to `target`, or where it already lies."""

    def fetch_header(self, asset: Asset, target: Path) -> RemoteTiff | Path:
        """Begin to read a TIFF by range, into `target`. If that cannot be done, fetch it whole."""
        return self.fetch(asset, target)
