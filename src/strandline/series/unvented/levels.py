"""Computes one well's depths to water from its stored inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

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

_READ = ("time", "value", "unit", "quality", "time_precision")
_NOT_FAILED = "COALESCE(quality, '') <> 'fail'"
SLICE = 20_000
"""How many of a logger's readings have their levels stored at once."""
_TICK = timedelta(microseconds=1)
EXTENDED = "drift not corrected"
DOUBTED = "from a suspect reading"


Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Tapes = tuple[Times, Values, Values]


class _Part(NamedTuple):
    """The levels of one hanging from one datum, at some rows of the logger's readings."""

    rows: Rows
    values: Values
    is_extended: Mask
    is_doubted: Mask
    datum: str | None


@dataclass(slots=True)
class Levels:
    """A well's levels, and what could not be used."""

    logged: pa.Table
    parts: list[_Part] = field(default_factory=list)
    lacking: Counter[str] = field(default_factory=Counter)
    """How many of the logger's readings have no level, by the reason."""
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self.parts)

    def slices(self) -> Iterator[tuple[int | None, int | None, list[pa.Table]]]:
        """Periods that cover all time, each with its levels as columns of stored readings.

        A period includes its start, and None is no bound. Later readings move no earlier bound.
        """
        times = _times(self.logged)
        cuts = np.unique(times[SLICE::SLICE])
        edges = pairwise([0, *np.searchsorted(times, cuts), len(times)])
        for period, rows in zip(pairwise([None, *cuts.tolist(), None]), edges, strict=True):
            spans = ((part, slice(*np.searchsorted(part.rows, rows))) for part in self.parts)
            yield *period, [_as_readings(self.logged, e, at) for e, at in spans if len(e.rows[at])]


def _timed(table: pa.Table) -> pa.Table:
    is_timed = pc.is_in(table["time_precision"], pa.array(["minute", "second"]))
    return table if pc.all(is_timed).as_py() else table.filter(is_timed)


def _times(table: pa.Table) -> Times:
    times: Times = table["time"].cast(pa.int64()).to_numpy()
    return times


def _doubts(table: pa.Table) -> Values:
    doubts: Values = pc.equal(table["quality"], "suspect").fill_null(False).to_numpy().astype(float)
    return doubts


def _is_sound(table: pa.Table) -> Mask:
    is_sound: Mask = pc.not_equal(table["quality"], "fail").fill_null(True).to_numpy()
    return is_sound


def _means(times: Times, *columns: Values) -> tuple[Times, Values, Values]:
    """The distinct times, with the mean value and doubt at each. The times are in order."""
    if (times[1:] > times[:-1]).all():
        return times, columns[0], columns[1]
    unique, index, sizes = np.unique(times, return_inverse=True, return_counts=True)
    values, doubts = (np.bincount(index, each, len(unique)) / sizes for each in columns)
    return unique, values, doubts


class Compensator:
    """Computes the levels of a source's wells. Those of one barometer share its reading."""

    def __init__(self, database: Database, source: Unvented, timezone: str) -> None:
        self._database, self._source, self._zone = database, source, zone_named(timezone)
        self._air: dict[tuple[int, ...], tuple[Times, Values, Values]] = {}

    def _read(
        self, series: Sequence[StoredSeries], *others: str, where: str = _NOT_FAILED
    ) -> pa.Table:
        """The measured readings, in order of time."""
        columns = {name: VIEW_COLUMNS[name] for name in (*_READ, *others)}
        sql = (
            f"SELECT {', '.join(columns)} FROM {VIEW} "
            f"WHERE {among('series_id', (each.id for each in series))} AND value IS NOT NULL "
            f"AND {where} AND COALESCE(qualifier, '') NOT LIKE '>%' ORDER BY time"
        )
        return collected(self._database.read(sql, columns), columns)

    def _pressures(self, table: pa.Table, declared: Logger, is_used: Mask | None = None) -> Values:
        """Pressures in feet of fresh water. Those that are used must have a unit of pressure."""
        units, index = distinct(table, ["unit"])
        factors = np.array([hydrostatics.feet_of_water(e.get("unit")) for e in units], float)[index]
        if (is_unknown := np.isnan(factors) & (True if is_used is None else is_used)).any():
            unit = units[index[is_unknown.argmax()]].get("unit")
            raise SourceError(
                f"the {declared.parameter} of '{declared.source}' "
                + (f"is in '{unit}', which is no absolute pressure" if unit else "has no unit")
                + ". It needs one such as kPa, psi, hPa or cmH2O: declare it under that source's "
                "'units'. A vented logger needs no compensation."
            )
        found: Values = table["value"].to_numpy() * factors + declared.offset
        return found

    def _barometer(self, series: Sequence[StoredSeries]) -> tuple[Times, Values, Values]:
        if (key := tuple(each.id for each in series)) not in self._air:
            table = _timed(self._read(series))
            pressures = (
                self._pressures(table, self._source.barometer) if len(table) else np.zeros(0)
            )
            self._air = {key: _means(_times(table), pressures, _doubts(table))}
        return self._air[key]

    def _heads(self, well: Well, logged: pa.Table, is_used: Mask) -> tuple[Values, Values]:
        """The feet of water above the sensor at each reading, and the doubt in that."""
        source, (known, *columns) = self._source, self._barometer(well.barometer)
        air, air_doubts = (
            hydrostatics.interpolated(_times(logged), known, e, source.barometer.max_gap // _TICK)
            for e in columns
        )
        heads = (self._pressures(logged, source.logger, is_used) - air) * 1000 / source.density
        return heads, _doubts(logged) + air_doubts

    def levels(self, well: Well) -> Levels:
        # A reading that has failed gives no level, but it still shows that the logger was lifted.
        given = self._read(well.logger, "deployment", "utc_offset", where="TRUE")
        found = Levels(logged := _timed(given))
        is_sound = _is_sound(logged)
        found.lacking["no time of day"] = int(_is_sound(given).sum() - is_sound.sum())
        if not is_sound.any():
            return found
        times, (heads, doubts) = _times(logged), self._heads(well, logged, is_sound)
        is_dry = heads < self._source.min_submergence
        is_wet = is_sound & (heads >= self._source.min_submergence)
        found.lacking["no air pressure at that time"] = int((is_sound & np.isnan(heads)).sum())
        found.lacking["the logger is out of the water, or is vented"] = int(
            (is_sound & is_dry).sum()
        )
        lifts = is_dry.astype(np.int64).cumsum()
        hangings = [rows[is_wet[rows]] for rows in self._hangings(well, logged, is_sound)]
        has_level, unused = np.zeros(len(times), bool), []
        for datum, tapes in self._tapes(well, found):
            used = np.zeros(len(tapes[0]), bool)
            for whole in filter(len, hangings):
                within = self._within(times[whole])
                visits = hydrostatics.visits(times[whole], lifts[whole], tapes[0], within)
                for rows in np.split(whole, visits):
                    hung = times[rows], heads[rows], doubts[rows]
                    sensor = self._sensor(well, hung, tapes, within, found)
                    used |= sensor.used
                    # A logger that was lifted out may have gone back at another depth.
                    taped = lifts[rows[~sensor.is_extended]]
                    is_known = ~np.isnan(sensor.depths) & np.isin(lifts[rows], taped)
                    has_level[rows[is_known]] = True
                    values = np.round(sensor.depths - hung[1], 6)
                    columns = rows, values, sensor.is_extended, sensor.doubts > 0
                    found.parts.append(_Part._make([*(e[is_known] for e in columns), datum]))
            unused += tapes[0][~used & (tapes[0] >= times[0]) & (tapes[0] <= times[-1])].tolist()
        if unused:
            found.notes.append(
                f"{well.site.id}: {counted(len(unused), 'tape-down')} with no compensated reading "
                f"near enough, the last at {shown(from_micros(max(unused)))} UTC."
            )
        found.lacking["no tape-down to reference it to"] = int((is_wet & ~has_level).sum())
        return found

    def _hangings(self, well: Well, logged: pa.Table, is_sound: Mask) -> Iterator[Rows]:
        """The rows of each instrument, from one move or change of instrument to the next."""
        times = _times(logged)
        moves = sorted(
            micros(each.time.replace(tzinfo=each.time.tzinfo or self._zone))
            for each in self._source.moves
            if each.site == well.site.id
        )
        instruments, index = distinct(logged, ["deployment"])
        places = np.cumsum(is_sound)
        for number in range(len(instruments)):
            rows = np.flatnonzero((index == number) & is_sound)
            if len(repeated := np.flatnonzero(np.diff(times[rows]) == 0)):
                raise SourceError(
                    f"it has two readings at {shown(from_micros(times[rows[repeated[0]]]))} UTC. "
                    "Name each logger as a deployment, or give each its own site."
                )
            # A logger that comes back after another stood in for it has been hung anew.
            steps = np.diff(times[rows])
            is_back = (np.diff(places[rows]) > 1) & (
                steps > 2 * np.median(steps if len(steps) else 0)
            )
            cuts = {*np.searchsorted(times[rows], moves), *(np.flatnonzero(is_back) + 1)}
            yield from np.split(rows, sorted(cuts))

    def _tapes(self, well: Well, found: Levels) -> Iterator[tuple[str | None, Tapes]]:
        """The tape-downs of each datum. Depths from the ground and the casing do not mix."""
        given = self._read(well.tapedowns, "datum")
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

    def _within(self, times: Times) -> int:
        """How near to a tape-down a reading must be."""
        if (declared := self._source.tapedowns.within) is not None:
            return declared // _TICK
        return max(HOUR, int(np.median(np.diff(times))) if len(times) > 2 else 0)

    def _sensor(
        self,
        well: Well,
        hung: tuple[Times, Values, Values],
        tapes: Tapes,
        within: int,
        found: Levels,
    ) -> hydrostatics.SensorDepths:
        keys = self._source.tapedowns
        sensor = hydrostatics.sensor_depths(
            *hung, tapes, within, keys.extend // _TICK, keys.max_drift
        )
        found.notes += [
            f"{well.site.id}: the sensor's depth changes by {drift:+.2f} ft between the tape-downs "
            f"of {shown(from_micros(first))} and {shown(from_micros(last))} UTC, so there are no "
            "levels between them. Declare a move in 'moves', exclude a tape-down, or raise "
            "'max_drift'."
            for first, last, drift in sensor.jumps
        ]
        return sensor


def _as_readings(logged: pa.Table, part: _Part, some: slice) -> pa.Table:
    """Some levels of a part, as columns of `tables.READING` less the series."""
    rows, datum = part.rows[some], part.datum
    logged = logged[rows[0] : rows[-1] + 1].combine_chunks().take(rows - rows[0])
    count, is_doubted = len(logged), part.is_doubted[some].astype(np.int64)
    qualifiers = [None, DOUBTED, EXTENDED, f"{EXTENDED}; {DOUBTED}"]
    return pa.table(
        {
            "time": logged["time"],
            "variant": np.full(count, digest(logged["deployment"][0].as_py(), datum)),
            "value": part.values[some],
            "non_detect": np.zeros(count, bool),
            "time_precision": logged["time_precision"],
            "unit": pa.repeat("ft", count),
            "datum": pa.repeat(datum, count),
            "deployment": logged["deployment"],
            "own_offset": logged["utc_offset"],
            "qualifier": spread(qualifiers, is_doubted + 2 * part.is_extended[some]),
            "quality": spread([None, "suspect"], is_doubted),
        }
    )
