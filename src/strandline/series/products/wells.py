"""A table of every site, which says which sites of different agencies are one well."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from strandline.errors import ProjectError
from strandline.series.products.base import Columns, Row, SiteProduct
from strandline.series.products.crosswalk import Crosswalk, Pair, Tolerances, WellSite, crosswalk
from strandline.series.products.layer_input import check_layer, places, read_layer, revisions
from strandline.settings import Settings, fingerprint, invalid, suggest
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.project import Project
    from strandline.series.products.site_series import SiteSeries
    from strandline.series.products.staged import StagedTable
    from strandline.series.selection import Selection
    from strandline.sources.base import Source

_Groups = tuple[Annotated[tuple[str, ...], Field(min_length=2)], ...]
_DESCRIPTION: Columns = {"longitude": "float", "latitude": "float", "state": "text"}
_DESCRIPTION |= {"elevation": "float", "elevation_datum": "text"}
_DESCRIPTION |= {"usgs_site_id": "text", "alternate_site_id": "text"}
_RECORD: Columns = {"parameters": "text", "record_count": "int"}
_RECORD |= {"earliest_date": "date", "latest_date": "date"}
_MATCH: Columns = {"well": "text", "well_site_count": "int", "well_sites": "text"}
_MATCH |= {"match_method": "text", "match_evidence": "text", "candidates": "text"}


class WellColumns(Settings):
    """The columns of a layer of wells."""

    id: str = Field(description="The column with a well's id.")
    name: str | None = Field(None, description="The column with its name.")
    well_depth: str | None = Field(None, description="The column with its depth, in feet.")
    elevation: str | None = Field(None, description="The column with its elevation, in feet.")


class Wells(SiteProduct):
    """One point for each site, with or without readings, and the well that it is."""

    colour_by = "match_method"

    type: Literal["wells"]
    layers: dict[str, WellColumns] = Field(
        {}, description="Layers of wells that have no readings, such as a register of permits."
    )
    distance_m: float = Field(150, ge=0, description="How far apart one well's sites may lie.")
    depth_ft: float = Field(50, ge=0, description="How far their well depths may differ.")
    elevation_ft: float = Field(20, ge=0, description="How far their elevations may differ.")
    same: _Groups = Field((), description="Lists of sites, as `source:id`, that are one well.")
    different: _Groups = Field((), description="Lists of sites that are never one well.")

    def inputs(self) -> tuple[str | Source, ...]:
        return (*super().inputs(), *self.layers)

    def check(self, name: str, project: Project) -> None:
        if self.pool:
            raise invalid("a table of sites cannot be pooled. Remove the key.", "pool")
        super().check(name, project)
        for layer in self.layers:
            check_layer(layer, project, "layers")
            if layer in self.need.labels:
                raise invalid(f"'{layer}' is also a source's name. Rename one.", "layers")
        known = [*self.need.labels, *self.layers]
        for key, groups in (("same", self.same), ("different", self.different)):
            for label in (label for group in groups for label in group):
                source, _, id_ = label.partition(":")
                if source not in known or not id_:
                    advice = f"Write it as source:id, with one of {', '.join(known)}."
                    raise invalid(f"'{label}' is no site of this product. {advice}", key)
        wells: list[set[str]] = []
        for group in map(set, self.same):
            wells = [w for w in wells if not w & group] + [
                group.union(*(w for w in wells if w & group))
            ]
        for both in (well & set(group) for well in wells for group in self.different):
            if len(both) > 1:
                problem = f"{' and '.join(sorted(both))} are one well under 'same'. Remove either."
                raise invalid(problem, "different")

    def other_inputs(self, context: Context) -> dict[str, str]:
        listed = fingerprint(self._listed(context))
        return {"layers": revisions(self.layers, context), "site lists": listed}

    def columns(self, parameters: list[str]) -> Columns:
        return _DESCRIPTION | _RECORD | _MATCH

    def rows(self, records: list[SiteSeries]) -> Iterator[Row]:
        site = records[0].series.site
        row: Row = {name: getattr(site, name) for name in _DESCRIPTION}
        row["record_count"] = sum(map(len, records))
        if read := list(filter(len, records)):
            row["parameters"] = ", ".join(sorted({each.parameter for each in read}))
            row["earliest_date"] = min(each[0].date for each in read)
            row["latest_date"] = max(each.latest()[-1].date for each in read)
        yield row

    def fill(self, staged: StagedTable, selection: Selection, context: Context) -> None:
        """Add the sites that the pass did not meet, and then say which are one well."""
        from strandline.series.products.staged import point

        rows = {(row["source"], row["id"]): row for row in staged.take_rows()}
        for row in self._listed(context):
            rows.setdefault((row["source"], row["id"]), row | {"record_count": 0})
        order = self.need.labels
        table = sorted(rows.values(), key=lambda row: (order.index(row["source"]), row["id"]))
        sites = [WellSite(*map(row.get, WellSite._fields)) for row in table]  # type: ignore[arg-type]
        sites += [site for layer in self.layers for site in self._registered(layer, context)]
        tolerances = Tolerances(self.distance_m, self.depth_ft, self.elevation_ft)
        found = crosswalk(sites, tolerances, *self._overrides(sites, staged.notes))

        def finished() -> Iterator[tuple[Any, ...]]:
            for place, site in enumerate(sites):
                row = table[place] if place < len(table) else site._asdict() | {"record_count": 0}
                row = row | _match(place, sites, found)
                yield point(site.longitude, site.latitude), *map(row.get, staged.columns)

        staged.add_rows(finished())

    def _listed(self, context: Context) -> list[Row]:
        """The sites in the sources' `site_list`s, which are stored only once they have readings."""
        from strandline.series.ingest.sites import declared_sites

        found = []
        for label, source in self.need.resolve(context.project):
            rows = [
                {"source": label, "id": id_, **known}
                for id_, known in declared_sites(source).items()
                if not source.sites or id_ in source.sites
            ]
            found += self._inside(rows, source.area)
        return found

    def _inside(self, rows: list[Row], *areas: Any) -> list[Row]:
        for area in filter(None, (self.area, *areas) if rows else ()):
            held = area.holds(
                [(r.get("longitude"), r.get("latitude"), r.get("state")) for r in rows]
            )
            rows = [row for row, is_held in zip(rows, held, strict=True) if is_held]
        return rows

    def _registered(self, layer: str, context: Context) -> list[WellSite]:
        """The wells of a layer, inside the product's area."""
        shapes, values = read_layer(
            layer, self.layers[layer].model_dump(exclude_none=True), context
        )
        x, y = ([None if v != v else v for v in axis.tolist()] for axis in places(shapes))
        blank = [None] * len(x)
        for key in ("well_depth", "elevation"):
            if text := next((each for each in values.get(key, ()) if isinstance(each, str)), None):
                raise ProjectError(
                    f"'{key}': the layer '{layer}' has text there, such as '{text}'. "
                    "Name a column of numbers."
                )
        ids, names = ([_text(each) for each in values.get(key, blank)] for key in ("id", "name"))
        columns = names, x, y, values.get("well_depth", blank), values.get("elevation", blank)
        sites, seen = [], defaultdict[str, int](int)
        for id_, *rest in zip(ids, *columns, strict=True):
            # One permit can cover several wells, and each needs a label of its own.
            seen[id_ := id_ or ""] += 1
            site = WellSite(layer, id_, *rest)
            if seen[id_] > 1:
                site = site._replace(id=f"{id_}#{seen[id_]}", shared_id=id_)
            sites.append(site)
        if not (self.area and sites):
            return sites
        held = self.area.holds([(site.longitude, site.latitude, None) for site in sites])
        return [site for site, is_held in zip(sites, held, strict=True) if is_held]

    def _overrides(self, sites: Sequence[WellSite], notes: list[str]) -> list[list[Pair]]:
        """The pairs under `same` and under `different`."""
        named = {label for group in (*self.same, *self.different) for label in group}
        found = {site.label: at for at, site in enumerate(sites) if named and site.label in named}
        for label in sorted(named - found.keys()):
            source, _, id_ = label.partition(":")
            if ids := [site.id for site in sites if site.source == source]:
                raise ProjectError(
                    f"'same' or 'different' names {label}, but {source} has no such site here. "
                    f"{suggest(id_, ids) if len(ids) < 20 else 'Correct its id.'}"
                )
            notes.append(f"{label} is passed over, since {source} has no sites yet.")
        return [
            [pair for group in groups for pair in pairs([found[e] for e in group if e in found])]
            for groups, pairs in ((self.same, pairwise), (self.different, _all_pairs))
        ]


def _all_pairs(places: list[int]) -> Iterator[Pair]:
    return combinations(places, 2)


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _match(place: int, sites: Sequence[WellSite], found: Crosswalk) -> Row:
    members = found.members(place)
    row: Row = {"well": sites[members[0]].label, "well_site_count": len(members)}
    row["well_sites"] = ", ".join(sites[each].label for each in members)
    if links := found.links.get(place):
        row["match_method"] = links[0].method
        row["match_evidence"] = "; ".join(
            f"{sites[sum(link.pair) - place].label} ({link.evidence})" for link in links
        )
    others = [each for each in found.candidates.get(place, ()) if each[0] not in members]
    row["candidates"] = some_of([f"{sites[at].label} ({why})" for at, why in others], 5) or None
    return row
