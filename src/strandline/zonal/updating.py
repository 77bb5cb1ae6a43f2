"""Brings a zonal table up to date. Each period is committed whole, with its record."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from strandline.errors import StrandlineError, explain
from strandline.formats.band_kinds import is_direction
from strandline.formats.tabular.arrays import from_numpy, strings
from strandline.mosaics.cog_metadata import read_metadata
from strandline.mosaics.identity import of_metadata
from strandline.raster.cog.reader import Cog
from strandline.raster.scene import Band
from strandline.store.database.schema import stored_name
from strandline.tasks import Outcome, counted, some_of
from strandline.tasks.prefetching import map_ahead
from strandline.zonal.comparison import Comparison
from strandline.zonal.edits import carry_over
from strandline.zonal.outlines import Outlines
from strandline.zonal.rows import StoredRows
from strandline.zonal.state import GEOMETRY, StoredPeriod, table_of
from strandline.zonal.statistics import statistics
from strandline.zonal.zones import Zones, read_zones

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.zonal.product import Zonal


def _marked(band: Band, kind: str | None) -> Band:
    """A band that says whether it holds directions, which a COG does not store."""
    wraps = kind == "direction" if kind else is_direction(band.unit, band.name)
    return replace(band, is_direction=wraps and not band.is_categorical)


@dataclass
class _Job:
    """One period on its way from its COG to the table."""

    day: str
    was: StoredPeriod | None
    stored: dict[str, str] | None
    """The outlines of its stored rows, by key. None if all its rows are to be replaced."""
    identity: dict[str, Any] = field(default_factory=dict)
    batches: list[pa.RecordBatch] = field(default_factory=list)
    error: str = ""
    is_pruned: bool = False
    """Whether another run has deleted its COG since the listing."""


class Update:
    """One update of a zonal table."""

    def __init__(self, name: str, product: Zonal, context: Context) -> None:
        self.name, self.product, self.context = name, product, context
        self.database, self.table = context.database, stored_name(name)
        self.found = Comparison(name, product, context)
        self.notes: list[str] = []
        self._placed: tuple[list[bool], Zones, Outlines] | None = None
        self._is_covered = False

    def run(self) -> Outcome:
        found = self.found
        if not (found.reasons() or any(map(found.is_forced, found.cogs))):
            said = "already current" if found.is_built else "there are no COGs yet"
            return Outcome(self.name, "skipped", said)
        self.version = found.zones_version()
        self.zones = zones = read_zones(self.product, self.context)
        is_new = not found.is_built
        if not is_new:
            with self.database.transaction(lock=self.table):
                found.reload()
                self.notes += carry_over(found, zones)
                self._save()
        due, rows, failures = set(found.due(zones.digest)), 0, {}
        days = [day for day in found.cogs if day in due or found.is_forced(day)]
        for job in map_ahead(self._computed, map(self._job, list(days))):
            if job.is_pruned:
                days.remove(job.day)
            elif job.error:
                failures[job.day] = job.error
            else:
                rows += self._write(job)
        if failures:
            message = f"{some_of(list(failures))}: {next(iter(failures.values()))}"
            return Outcome(self.name, "failed", message, tuple(self.notes))
        if is_new and rows and not self._is_covered:
            self.notes.append("no zone has a valid pixel. Check the zones' place and CRS.")
        message = f"{counted(rows, 'row')} in {counted(len(days), 'period')}"
        message = message if days else "no period needed computing"
        output = f"{self.database.label}#{self.table}"
        return Outcome(self.name, "done", message, tuple(self.notes), output)

    def _save(self) -> None:
        state = self.found.state
        state.zones, state.zones_version = self.product.zones_name, self.version
        state.zones_digest = self.zones.digest
        state.pruned_for = self.zones.digest if self.product.prune else ""
        state.save(self.name, self.database)

    def _job(self, day: str) -> _Job:
        """Find out which of a period's zones are new or changed."""
        found = self.found
        was, rows = found.state.periods.get(day), StoredRows(self.name, found.state, self.database)
        is_kept = was and was.cog == found.version(day) and not found.is_forced(day)
        return _Job(day, was, rows.outlines(day) if is_kept else None)

    def _computed(self, job: _Job) -> _Job:
        """Give a job its rows, or its error: a damaged COG must not hold back the others."""
        stored = job.stored or {}
        wanted = [stored.get(key) != outline for key, outline in self.zones.outlines.items()]
        try:
            metadata = read_metadata(self.context.store, self.found.cogs[job.day].key)
            job.identity = of_metadata(metadata) if metadata else self.found.history.declared
            if any(wanted):
                job.batches = self._compute(job.day, wanted, job.identity.get("read.kind"))
        except (StrandlineError, OSError) as error:
            job.is_pruned = not self.context.store.stat(self.found.cogs[job.day].key)
            job.error = explain(error)
        return job

    def _write(self, job: _Job) -> int:
        """Commit a period's rows, and return how many were written."""
        found, zones, database, day = self.found, self.zones, self.database, job.day
        with database.transaction(lock=self.table):
            found.reload()
            if found.state.periods.get(day) != job.was:
                # Another run has written it. If from other inputs, the next plan sees that.
                return 0
            if (table := database.describe(self.table)) is None:
                database.create(table := table_of(self.name, found.state.key, zones.kind))
                database.index(self.table, ("date",))
                database.index(self.table, (found.state.key, "date"))
            rows = StoredRows(self.name, found.state, database)
            if job.stored is None:
                rows.drop_periods([day])
            else:
                stale = [key for key, was in job.stored.items() if zones.outlines.get(key) != was]
                rows.drop_zones(stale, day)
            count = database.insert(table, job.batches)
            made_from = found.version(day), zones.digest, found.state.quantity(job.identity)
            found.state.periods[day] = StoredPeriod(
                *made_from, rows.count(day), self.product.mosaic
            )
            self._save()
            return count

    def _compute(self, day: str, wanted: list[bool], kind: str | None) -> list[pa.RecordBatch]:
        entry = self.found.cogs[day]
        cog = Cog(self.context.store, entry.key, entry.size)
        cog.layout = replace(cog.layout, bands=tuple(_marked(e, kind) for e in cog.layout.bands))
        if not (self._placed and (self._placed[0], self._placed[2].grid) == (wanted, cog.grid)):
            some = self.zones.only(wanted)
            self._placed = wanted, some, Outlines(some, cog.grid)
        _, zones, outlines = self._placed
        days = np.full(len(zones), (date.fromisoformat(day) - date(1970, 1, 1)).days, np.int32)
        shared = {self.product.key_column: zones.keys, "date": from_numpy(days).view(pa.date32())}
        shared |= zip(("outline", GEOMETRY), zones.columns, strict=True)
        batches = []
        for band, columns in statistics(cog, outlines, self.context.threads):
            self._is_covered |= any(columns["coverage"].to_pylist())
            batches.append(
                pa.record_batch(shared | {"band": strings([band] * len(zones))} | columns)
            )
        return batches
