"""Joins the records of the sites that are one well, so that a shared reading counts once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from strandline.errors import ProjectError
from strandline.series.harmonise.times import DAY_MICROS, MINUTE_MICROS
from strandline.series.products.site_series import DATES, Kind, SiteSeries
from strandline.series.products.staged import site_values
from strandline.store.database.schema import quote, stored_name

if TYPE_CHECKING:
    from strandline.series.selection import StoredSeries
    from strandline.store.database.base import Database

_LEVEL_FT = 0.02
_SHARE = 0.005
"""How far two agencies' copies of a level, or of another value, may differ through rounding."""


class Well(NamedTuple):
    """A well of several sites."""

    label: str
    depth: float | None
    """The first that any of its sites states, though that be in a register with no readings."""


Wells = Mapping[tuple[str, str], Well]
SiteRecords = tuple[tuple[Any, ...], list[SiteSeries], list[SiteSeries]]
"""The values that begin a site's rows, its records as they are stored, and those merged."""


def wells_of(product: str, database: Database) -> Wells:
    """The well of each source's site, from a `wells` product, where it has several sites."""
    if not database.exists(stored_name(product)):
        raise ProjectError(f"'pool': the product '{product}' has no table yet. Run it first.")
    rows = database.query(
        f"SELECT source, id, well, well_depth FROM {quote(stored_name(product))} "
        "WHERE well_site_count > 1 ORDER BY ogc_fid"
    )
    depths = {well: depth for *_, well, depth in reversed(rows) if depth and depth > 0}
    return {(source, site): Well(well, depths.get(well)) for source, site, well, _ in rows}


def well_of(series: StoredSeries, wells: Wells) -> Well:
    key = series.source, series.site.site
    return wells.get(key) or Well(":".join(key), None)


def by_site(
    series: Sequence[StoredSeries], wells: Wells, sources: Sequence[str]
) -> list[list[StoredSeries]]:
    """The series of each site, or of each well with those of the earlier `sources` first."""
    found: dict[object, list[StoredSeries]] = defaultdict(list)
    for each in series:
        found[wells.get((each.source, each.site.site)) or (each.source, each.site.key)].append(each)
    for well in found.keys() & wells.values():
        found[well].sort(key=lambda each: (sources.index(each.source), each.site.site))
    return list(found.values())


def _leading(records: Sequence[SiteSeries], well: Well) -> StoredSeries:
    """The first series, with what its site lacks taken from the well's other sites."""
    first, site = records[0].series, records[0].series.site
    if well.depth and not site.well_depth:  # Agencies write 0 for unknown.
        site = site._replace(well_depth=well.depth)
    for other in (each.series.site for each in records if each.series.site is not first.site):
        names = ["name"] if site.name is None else []
        names += ["longitude", "latitude", "location_note"] if site.longitude is None else []
        names += ["elevation", "elevation_datum"] if site.elevation is None else []
        site = site._replace(**{name: getattr(other, name) for name in names})
    return first if site is first.site else first._replace(site=site)


def described(records: list[SiteSeries], wells: Wells | None) -> SiteRecords:
    """A site's records with its description. With `wells`, they may be of several sites."""
    if wells is None:
        return site_values(records[0].series), records, records
    well = well_of(records[0].series, wells)
    lead = _leading(records, well)
    labels = list(dict.fromkeys(f"{e.series.source}:{e.series.site.site}" for e in records))
    merged = _merged(records, lead) if len(labels) > 1 or well.depth else records
    return (*site_values(lead), well.label, ", ".join(labels)), records, merged


def _alike(records: list[SiteSeries]) -> Iterable[list[SiteSeries]]:
    groups: dict[tuple[str, Kind], list[SiteSeries]] = defaultdict(list)
    for record in records:
        groups[record.parameter, record.of].append(record)
    return groups.values()


def copies(records: list[SiteSeries]) -> Iterator[SiteSeries]:
    """The readings of a well that are copies of an earlier site's, as records."""
    for first, *others in _alike(list(filter(len, records))):
        for other in others:
            if (is_copy := _repeats(first, other)).any():
                yield other.only(is_copy)
            first = _joined(first, other)


def _merged(records: list[SiteSeries], lead: StoredSeries) -> list[SiteSeries]:
    """A well's records, as if they were of one site: one for each parameter and kind."""
    found = []
    for first, *others in _alike(records):
        for other in others:
            first = _joined(first, other)
        found.append(replace(first, series=first.series._replace(site=lead.site)))
    return found


def _joined(first: SiteSeries, other: SiteSeries) -> SiteSeries:
    """One record with the readings of the first, and those of the other that it lacks."""
    aside = [*first.set_aside, *other.set_aside]
    if not (len(first) and len(other)):
        return replace(first if len(first) else other, set_aside=aside)
    is_kept = np.concatenate([np.ones(len(first), bool), ~_repeats(first, other)])
    times, values, marks = (
        np.concatenate([getattr(first, name), getattr(other, name)])
        for name in ("times", "values", "marks")
    )
    order = np.lexsort((values, marks, times))
    order = order[is_kept[order]]
    # The sources may have different zones, so each reading takes its own offset along.
    offsets = (np.concatenate([first.clocks(), other.clocks()]) - times) // MINUTE_MICROS
    codes = np.concatenate([first.codes, other.codes + len(first.details)]).astype(np.int64)
    _, firsts, places = np.unique(codes << 16 | offsets & 0xFFFF, True, True)
    known = [*first.details, *other.details]
    details = [known[codes[at]]._replace(offset=offsets.item(at) or None) for at in firsts]
    samples = list(chain(first.samples, other.samples))
    samples = samples and [samples[at] for at in order.tolist()]
    columns = times[order], values[order], marks[order], bool(marks[order].any())
    codes = places[order].astype(np.int32)
    return SiteSeries(first.series, first.of, *columns, codes, details, None, aside, samples)


def _repeats(first: SiteSeries, other: SiteSeries) -> NDArray[np.bool_]:
    """Which of the other's readings are copies of the first's. Each has one copy at most.

    A copy has the same value, and the same instant or, where either has no time, the same date.
    A well has one level at a time, so a level of the same instant is a copy whatever it says.
    """
    (is_dated, days), (is_other_dated, other_days) = _dates(first), _dates(other)
    is_copy, is_taken = np.zeros(len(other), bool), np.zeros(len(first), bool)
    if first.is_level:
        is_copy = np.isin(other.times, first.times[~is_dated]) & ~is_other_dated
        is_taken = np.isin(first.times, other.times[is_copy]) & ~is_dated
    # Only these can have a copy, which spares a logger's readings the loop.
    is_open = np.isin(other.times, first.times) | np.isin(other_days, days[is_dated])
    is_open |= is_other_dated & np.isin(other_days, days)
    by_day = defaultdict(list)
    [places] = np.nonzero(is_open & ~is_copy)
    for at in np.flatnonzero(np.isin(days, other_days[places]) & ~is_taken).tolist():
        by_day[days.item(at)].append(at)
    for place in places.tolist():
        value, candidates = other.values.item(place), by_day[other_days.item(place)]
        slack = _LEVEL_FT if first.is_level else abs(value) * _SHARE
        for at in candidates:
            if (
                (is_dated[at] or is_other_dated[place] or first.times[at] == other.times[place])
                and first.marks[at] == other.marks[place]
                and not abs(first.values.item(at) - value) > slack  # An unknown limit is NaN.
            ):
                is_copy[place] = True
                candidates.remove(at)
                break
    return is_copy


def _dates(record: SiteSeries) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Whether each reading has only a date, and its local day."""
    is_dated = np.array([each.precision in DATES for each in record.details])[record.codes]
    return is_dated, record.clocks() // DAY_MICROS
