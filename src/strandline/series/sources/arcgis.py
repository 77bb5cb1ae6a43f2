"""The `arcgis` source of readings: a layer or table of a FeatureServer, a reading to a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from strandline.errors import SourceError
from strandline.series.harmonise.results import DRY_WELL
from strandline.series.harmonise.units import source_datum
from strandline.settings import invalid, suggest
from strandline.sources.feature_service import DATE, FeatureService, Fields, crs_of, time_text
from strandline.sources.readings import (
    Duration,
    Inventory,
    Series,
    ServiceSource,
    Site,
    Window,
    is_yes,
    raw_table,
)
from strandline.sources.service import quoted

if TYPE_CHECKING:
    import pyarrow as pa

Role = Literal[
    "site", "time", "parameter", "value", "unit", "name", "longitude", "latitude", "sample",
    "deployment", "fraction", "basis", "condition", "limit", "datum", "approval", "qualifier",
    "depth", "depth_unit", "method", "dry", "well_depth", "well_depth_unit", "elevation",
    "elevation_unit", "elevation_datum",
]  # fmt: skip

_OF_WELLS: tuple[Role, ...] = (
    "well_depth", "well_depth_unit", "elevation", "elevation_unit", "elevation_datum",
)  # fmt: skip
_OF_SITES: tuple[Role, ...] = ("site", "name", "longitude", "latitude", "parameter", *_OF_WELLS)
_DAY = timedelta(days=1)


class ArcGis(FeatureService, ServiceSource):
    """Readings in a FeatureServer. With no `parameters`, it is a source for layers alone."""

    how_keys: ClassVar[set[str]] = {*ServiceSource.how_keys, "token", "datum"}
    check_class = ServiceSource.check_class
    sites_per_request = 50
    parameters_per_request = 50

    columns: dict[Role, str] = Field(
        {},
        description="The fields of `site` and `time`, and of whatever else the rows hold. "
        "`parameters` names fields, or with `parameter` and `value` here, that field's values.",
    )
    datum: str | None = Field(
        None, description="What water levels are measured from: ground, casing, NAVD88, ..."
    )
    lookback: Duration = Field(
        timedelta(days=90), description="How much to read again behind the watermark."
    )

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Any:
        if isinstance(obj, dict) and not obj.keys() & {"parameters", "columns"}:
            return FeatureService.model_validate(obj, **options)
        return super().model_validate(obj, **options)

    @model_validator(mode="after")
    def _has_columns(self) -> Self:
        if not {"site", "time"} <= self.columns.keys():
            raise invalid("needs the fields of 'site' and 'time'.", "columns")
        for pair in (("parameter", "value"), ("longitude", "latitude")):
            if len(self.columns.keys() & pair) == 1:
                raise invalid(f"takes '{pair[0]}' and '{pair[1]}' together.", "columns")
        return self

    def row_condition(self) -> str | None:
        return self.where

    def inventory(self) -> Inventory:
        fields, has_geometry = self.describe()
        if not fields:
            return Inventory([], [])
        columns = self._columns(fields)
        self._measured(fields, list(self.parameters))
        names = ",".join(dict.fromkeys(columns[role] for role in _OF_SITES if role in columns))
        query = {"outFields": names}
        if "longitude" in columns or not has_geometry:
            query |= {"returnDistinctValues": "true", "returnGeometry": "false"}
            query |= {"orderByFields": names}
        sites: dict[str, Site] = {}
        wells: dict[str, dict[str, Any]] = {}
        series: dict[tuple[str, str], Series] = {}
        for page in self.pages(fields, query):
            crs = None if "longitude" in columns else crs_of(page)
            for feature in page["features"]:
                said = {role: feature["attributes"].get(name) for role, name in columns.items()}
                if (site := _text(said["site"])) is None:
                    continue
                point = feature.get("geometry") or {}
                place = said.get("longitude", point.get("x")), said.get("latitude", point.get("y"))
                if site not in sites or sites[site].longitude is None:
                    sites[site] = Site(site, _text(said.get("name")), *place, crs=crs)
                # Often only some of a well's rows describe it.
                wells[site] = _well(said) | wells.get(site, {})
                for ours, theirs in self.parameters.items():
                    if "parameter" not in said or _text(said["parameter"]) in theirs:
                        # Ids that differ only in padding are one site, and are all asked for.
                        one = series.setdefault((site, ours), Series(site, ours, (fields, set())))
                        one.handle[1].add(said["site"])
        listed = dict.fromkeys(site for site, _ in series)
        return Inventory([replace(sites[id_], **wells[id_]) for id_ in listed], [*series.values()])

    def read(self, series: Sequence[Series], window: Window) -> pa.Table:
        import pyarrow as pa

        fields: Fields = series[0].handle[0]
        columns = self._columns(fields)
        wanted = list(dict.fromkeys(one.parameter for one in series))
        measured = self._measured(fields, wanted)
        datums = {name: source_datum(name, self.datum, self.units.get(name)) for name in wanted}
        ids = sorted({_literal(id_) for one in series for id_ in one.handle[1]})
        clauses = [f"{columns['site']} IN ({', '.join(ids)})"]
        if fields[time := columns["time"]] == DATE:
            # Replies are in UTC, but a literal is in whatever zone the database keeps.
            clauses.append(f"{time} >= TIMESTAMP '{(window.start - _DAY).date()} 00:00:00'")
            if not window.is_open:
                clauses.append(f"{time} < TIMESTAMP '{(window.end + 2 * _DAY).date()} 00:00:00'")
        names = dict.fromkeys([*columns.values(), *(name for _, name in measured)])
        query = {"outFields": ",".join(names), "returnGeometry": "false"}
        tables = [raw_table([])]
        for page in self.pages(fields, query, clauses):
            rows = []
            for given in (feature["attributes"] for feature in page["features"]):
                row = self._row({role: given.get(name) for role, name in columns.items()})
                row["time"] = time_text(row["time"]) if fields[time] == DATE else row["time"]
                rows += [
                    row | {"parameter": ours, "analyte": name, "value": given.get(name)}
                    for ours, name in measured
                    if given.get(name) not in (None, "") or row["problem"]
                ]
                if not measured:
                    named = (ours for ours in wanted if row["analyte"] in self.parameters[ours])
                    rows += [row | {"parameter": ours} for ours in named]
            for row in rows:
                row["datum"] = row["datum"] or datums[row["parameter"]]
            tables.append(raw_table(rows))
        return pa.concat_tables(tables, promote_options="default")

    def _row(self, said: dict[str, Any]) -> dict[str, Any]:
        row = {role: said[role] for role in said if role not in (*_OF_SITES, "dry")}
        return row | {
            "site": _text(said["site"]),
            "analyte": _text(said.get("parameter")),
            "sample": _text(said.get("sample")),
            "deployment": _text(said.get("deployment")),
            "datum": said.get("datum"),
            "problem": DRY_WELL if is_yes(said.get("dry")) else None,
        }

    def _columns(self, fields: Fields) -> dict[str, str]:
        return {role: self._field(fields, name) for role, name in self.columns.items()}

    def _measured(self, fields: Fields, parameters: list[str]) -> list[tuple[str, str]]:
        """Each parameter with its field, in a table that has a field for each parameter."""
        if "parameter" in self.columns:
            return []
        return [(p, self._field(fields, name)) for p in parameters for name in self.parameters[p]]

    def _field(self, fields: Fields, name: str) -> str:
        """A field's name as the service spells it. No other text is put in a query as a name."""
        for known in fields:
            if known.lower() == name.lower():
                return known
        raise SourceError(f"{self.url} has no field '{name}'. {suggest(name, fields)}")


def _well(said: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Site` that a row gives: depth and elevation, each with its unit."""
    found: dict[str, Any] = {}
    for length in ("well_depth", "elevation"):
        if _text(said.get(length)) not in (None, "0"):  # Services write 0 for unknown.
            roles = [role for role in _OF_WELLS if role.startswith(length) and role in said]
            found |= {role: _text(said[role]) for role in roles}
    return found


def _text(value: Any) -> str | None:
    """An id as text, with no `.0` if the service keeps it in a field of doubles."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value).strip() or None


def _literal(value: Any) -> str:
    return quoted(value) if isinstance(value, str) else str(_text(value))
