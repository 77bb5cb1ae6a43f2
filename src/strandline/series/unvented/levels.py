"""Computes one well's depths to water from its stored inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strandline.errors import SourceError
from strandline.series.harmonise.columns import digest, distinct, spread
from strandline.series.harmonise.times import from_micros, micros
from strandline.series.harmonise.units import feet
from strandline.series.ingest.fetch_task import shown
from strandline.series.storage.stored import among
from strandline.series.storage.tables import VIEW, VIEW_COLUMNS
from strandline.series.unvented import hydrostatics
from strandline.series.unvented.hydrostatics import HOUR, Times, Values
from strandline.sources.readings import zone_named
from strandline.store.database.arrow import collected
from strandline.tasks import counted

if TYPE_CHECKING:
    from strandline.series.selection import StoredSeries
    from strandline.series.unvented.source import Logger, Unvented
    from strandline.series.unvented.wells import Well
    from strandline.store.database.base import Database

_READ = ("time", "value", "unit", "quality", "time_precision", "deployment", "datum", "utc_offset")
_TICK = timedelta(microseconds=1)
EXTENDED = "drift not corrected"
DOUBTED = "from a suspect reading"


@dataclass(slots=True)
class Levels:
    """A well's levels as columns of stored readings, and what could not be used."""

    parts: list[pa.Table] = field(default_factory=list)
    lacking: Counter[str] = field(default_factory=Counter)
    """How many of the logger's readings have no level, by the reason."""
    notes: list[str] = field(default_factory=list)


def _timed(table: pa.Table) -> pa.Table:
    return table.filter(pc.is_in(table["time_precision"], pa.array(["minute", "second"])))


def _times(table: pa.Table) -> Times:
    times: Times = table["time"].cast(pa.int64()).to_numpy()
    return times


def _doubts(table: pa.Table) -> Values:
    doubts: Values = pc.equal(table["quality"], "suspect").fill_null(False).to_numpy().astype(float)
    return doubts


def _means(times: Times, *columns: Values) -> tuple[Times, Values, Values]:
    """The distinct times, with the mean value and doubt at each."""
    unique, index, sizes = np.unique(times, return_inverse=True, return_counts=True)
    values, doubts = (np.bincount(index, each, len(unique)) / sizes for each in columns)
    return unique, values, doubts


class Compensator:
    """Computes the levels of a source's wells. Those of one barometer share its reading."""

    def __init__(self, database: Database, source: Unvented, timezone: str) -> None:
        self._database, self._source, self._zone = database, source, zone_named(timezone)
        self._air: dict[tuple[int, ...], tuple[Times, Values, Values]] = {}

    def _read(self, series: Sequence[StoredSeries]) -> pa.Table:
        """The measured readings that have not failed, in order of time."""
        columns = {name: VIEW_COLUMNS[name] for name in _READ}
        sql = (
            f"SELECT {', '.join(columns)} FROM {VIEW} "
            f"WHERE {among('series_id', (each.id for each in series))} AND value IS NOT NULL "
            "AND COALESCE(quality, '') <> 'fail' AND COALESCE(qualifier, '') NOT LIKE '>%' "
            "ORDER BY time"
        )
        return collected(self._database.read(sql, columns), columns)

    def _pressures(self, table: pa.Table, declared: Logger) -> Values:
        """Pressures in feet of fresh water."""
        units, index = distinct(table, ["unit"])
        factors = [hydrostatics.feet_of_water(each.get("unit")) for each in units]
        if None in factors:
            unit = units[factors.index(None)].get("unit")
            raise SourceError(
                f"the {declared.parameter} of '{declared.source}' "
                + (f"is in '{unit}', which is no absolute pressure" if unit else "has no unit")
                + ". It needs one such as kPa, psi, hPa or cmH2O: declare it under that source's "
                "'units'. A vented logger needs no compensation."
            )
        found: Values = table["value"].to_numpy() * np.array(factors)[index] + declared.offset
        return found

    def _barometer(self, series: Sequence[StoredSeries]) -> tuple[Times, Values, Values]:
        if (key := tuple(each.id for each in series)) not in self._air:
            table = _timed(self._read(series))
            pressures = (
                self._pressures(table, self._source.barometer) if len(table) else np.zeros(0)
            )
            self._air = {key: _means(_times(table), pressures, _doubts(table))}
        return self._air[key]

    def levels(self, well: Well) -> Levels:
        source, found = self._source, Levels()
        given = self._read(well.logger)
        logged = _timed(given)
        found.lacking["no time of day"] = len(given) - len(logged)
        if not len(logged):
            return found
        times, (known, *columns) = _times(logged), self._barometer(well.barometer)
        air, air_doubts = (
            hydrostatics.interpolated(times, known, each, source.barometer.max_gap // _TICK)
            for each in columns
        )
        heads = (self._pressures(logged, source.logger) - air) * 1000 / source.density
        is_wet = heads >= source.min_submergence
        found.lacking["no air pressure at that time"] = int(np.isnan(heads).sum())
        found.lacking["the logger is out of the water, or is vented"] = int(
            (heads < source.min_submergence).sum()
        )
        doubts, lifts = _doubts(logged) + air_doubts, np.cumsum(heads < source.min_submergence)
        hangings = [rows[is_wet[rows]] for rows in self._hangings(well, logged)]
        has_level, unused = np.zeros(len(times), bool), []
        for datum, tapes in self._tapes(well, found):
            used = np.zeros(len(tapes[0]), bool)
            for rows in filter(len, hangings):
                sensor = self._sensor(well, times[rows], heads[rows], doubts[rows], tapes, found)
                used |= sensor.used
                # A logger that was lifted out may have gone back at another depth.
                taped = lifts[rows[~sensor.is_extended]]
                is_known = ~np.isnan(sensor.depths) & np.isin(lifts[rows], taped)
                has_level[rows[is_known]] = True
                part = _as_readings(logged.take(rows), heads[rows], sensor, datum)
                found.parts.append(part.filter(is_known))
            unused += tapes[0][~used & (tapes[0] >= times[0]) & (tapes[0] <= times[-1])].tolist()
        if unused:
            found.notes.append(
                f"{well.site.id}: {counted(len(unused), 'tape-down')} with no compensated reading "
                f"near enough, the last at {shown(from_micros(max(unused)))} UTC."
            )
        found.lacking["no tape-down to reference it to"] = int((is_wet & ~has_level).sum())
        return found

    def _hangings(self, well: Well, logged: pa.Table) -> Iterator[NDArray[np.intp]]:
        """The rows of each instrument, from one move or change of instrument to the next."""
        times = _times(logged)
        moves = sorted(
            micros(each.time.replace(tzinfo=each.time.tzinfo or self._zone))
            for each in self._source.moves
            if each.site == well.site.id
        )
        instruments, index = distinct(logged, ["deployment"])
        for number in range(len(instruments)):
            rows = np.flatnonzero(index == number)
            if len(repeated := np.flatnonzero(np.diff(times[rows]) == 0)):
                raise SourceError(
                    f"it has two readings at {shown(from_micros(times[rows[repeated[0]]]))} UTC. "
                    "Name each logger as a deployment, or give each its own site."
                )
            # A logger that comes back after another stood in for it has been hung anew.
            steps = np.diff(times[rows])
            is_back = (np.diff(rows) > 1) & (steps > 2 * np.median(steps if len(steps) else 0))
            cuts = {*np.searchsorted(times[rows], moves), *(np.flatnonzero(is_back) + 1)}
            yield from np.split(rows, sorted(cuts))

    def _tapes(
        self, well: Well, found: Levels
    ) -> Iterator[tuple[str | None, tuple[Times, Values, Values]]]:
        """The tape-downs of each datum. Depths from the ground and the casing do not mix."""
        given = self._read(well.tapedowns)
        table = _timed(given)
        if undated := len(given) - len(table):
            found.notes.append(
                f"{well.site.id}: {counted(undated, 'tape-down')} with no time of day, not used."
            )
        kinds, index = distinct(table, ["datum", "unit"]) if len(table) else ([], np.zeros(0))
        for number, kind in enumerate(kinds):
            if feet(kind.get("unit", "")) != 1 or kind.get("datum") not in ("ground", "casing"):
                raise SourceError(
                    f"its {self._source.tapedowns.parameter} is not known to be a depth from the "
                    "ground or the casing. Map it to waterlevel in its source's 'parameters'."
                )
            rows = table.filter(index == number)
            yield kind["datum"], _means(_times(rows), rows["value"].to_numpy(), _doubts(rows))

    def _sensor(
        self,
        well: Well,
        times: Times,
        heads: Values,
        doubts: Values,
        tapes: tuple[Times, Values, Values],
        found: Levels,
    ) -> hydrostatics.SensorDepths:
        keys = self._source.tapedowns
        interval = int(np.median(np.diff(times))) if len(times) > 2 else 0
        within = max(HOUR, interval) if keys.within is None else keys.within // _TICK
        sensor = hydrostatics.sensor_depths(
            times, heads, doubts, tapes, within, keys.extend // _TICK, keys.max_drift
        )
        found.notes += [
            f"{well.site.id}: the sensor's depth changes by {drift:+.2f} ft between the tape-downs "
            f"of {shown(from_micros(first))} and {shown(from_micros(last))} UTC, so there are no "
            "levels between them. Declare a move in 'moves', exclude a tape-down, or raise "
            "'max_drift'."
            for first, last, drift in sensor.jumps
        ]
        return sensor


def _as_readings(
    logged: pa.Table, heads: Values, sensor: hydrostatics.SensorDepths, datum: str | None
) -> pa.Table:
    """The levels of one hanging, as columns of `tables.READING` less the series."""
    count, is_doubted = len(logged), (sensor.doubts > 0).astype(np.int64)
    qualifiers = [None, DOUBTED, EXTENDED, f"{EXTENDED}; {DOUBTED}"]
    return pa.table(
        {
            "time": logged["time"],
            "variant": np.full(count, digest(logged["deployment"][0].as_py(), datum)),
            "value": np.round(sensor.depths - heads, 6),
            "non_detect": np.zeros(count, bool),
            "time_precision": logged["time_precision"],
            "unit": pa.repeat("ft", count),
            "datum": pa.repeat(datum, count),
            "deployment": logged["deployment"],
            "own_offset": logged["utc_offset"],
            "qualifier": spread(qualifiers, is_doubted + 2 * sensor.is_extended),
            "quality": spread([None, "suspect"], is_doubted),
        }
    )
