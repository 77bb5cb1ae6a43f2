"""Reads the files that the Water Quality Portal gives for download: results, and stations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from strandline.errors import TableError
from strandline.formats.tabular.table import RowBatch, TableReader
from strandline.series.harmonise.parameters import Parameters
from strandline.series.harmonise.units import source_datum
from strandline.series.sources import wqp_rows
from strandline.series.sources.table.cells import AmbiguousCellError, TimeParser, numbers, trimmed
from strandline.series.sources.wqp_rows import RESULT, STATION, Row
from strandline.sources.readings import Part, Site, raw_table

if TYPE_CHECKING:
    from strandline.series.sources.table.source import TableFiles

_STATIONS_NAME = re.compile(r"(?i)station|site|location")
_OF_ACTIVITY = STATION | {
    "longitude": f"{STATION['longitude']} ActivityLocation/LongitudeMeasure",
    "latitude": f"{STATION['latitude']} ActivityLocation/LatitudeMeasure",
}
"""What a file of results may say of its sites."""
_NUMERIC = {"value", "limit", "limit_b", "longitude", "latitude", "elevation", "well_depth"}
"""The columns that a spreadsheet may have saved with decimal commas or thousands."""


def is_from_portal(table: TableReader) -> bool:
    return _has_results(table) or _has_stations(table)


def _has_results(table: TableReader) -> bool:
    return not wqp_rows.lacking(RESULT, table.names)


def _has_stations(table: TableReader) -> bool:
    is_dated = "time" in wqp_rows.header_names(RESULT, table.names)
    names = wqp_rows.header_names(STATION, table.names)
    # Anyone's table may have a location_identifier and a location_longitude.
    is_portals = "crs" in names or names.get("id") in STATION["id"].split()
    return is_portals and not is_dated and not wqp_rows.lacking(STATION, table.names)


def parts(source: TableFiles, table: TableReader, scratch: Path) -> Iterator[Part]:
    """The readings of a file of results, or the sites alone of a file of stations."""
    if _has_results(table):
        yield from _Results(source, table).parts(_stations_beside(source, table.name, scratch))
    elif _STATIONS_NAME.search(PurePosixPath(table.name).name):
        yield Part(raw_table([]), list(_stations(table).values()))
    else:
        raise TableError(
            f"{table.name} is the portal's list of stations. Put 'station' in its name, so that "
            "files of results find it, or declare it as 'site_list'."
        )


def _stations_beside(source: TableFiles, name: str, scratch: Path) -> dict[str, Site]:
    """The sites in the source's files of stations. `area` needs them before any row is stored."""
    found: dict[str, Site] = {}
    for number, file in enumerate(source.files()):
        if file.name != name and _STATIONS_NAME.search(PurePosixPath(file.name).name):
            (folder := scratch / f"stations-{number}").mkdir()
            try:
                table = source.open(file, folder)
            except TableError:  # It fails in its own turn.
                continue
            found |= _stations(table) if _has_stations(table) else {}
    return found


def _stations(table: TableReader) -> dict[str, Site]:
    found: dict[str, Site] = {}
    for rows in _batches(table):
        found |= _sites(table, rows, STATION)
    return found


def _sites(table: TableReader, rows: RowBatch, columns: Mapping[str, str]) -> dict[str, Site]:
    cells = _cells(table, rows, columns).filter(
        pa.array([at not in rows.faults for at in range(len(rows.ordinals))])
    )
    distinct = cells.group_by(list(columns), use_threads=False).aggregate([]).to_pylist()
    distinct.sort(key=lambda row: row["longitude"] is not None)
    return {row["id"].strip(): wqp_rows.as_site(row) for row in distinct if row["id"]}


def _batches(table: TableReader) -> Iterator[RowBatch]:
    for rows in table.rows():
        if pc.any(pc.starts_with(rows.columns[0], wqp_rows.INCOMPLETE)).as_py():
            raise TableError(
                f"{table.name} is incomplete: the portal cut it off, and says so in its last "
                "line. Download it again, for a shorter period."
            )
        if len(rows.ordinals):
            yield rows


def _cells(table: TableReader, rows: RowBatch, columns: Mapping[str, str]) -> pa.Table:
    """A batch under our names for its columns, with nulls for those that it lacks."""
    names = wqp_rows.header_names(columns, table.names)
    found = {ours: trimmed(rows.columns[table.names.index(name)]) for ours, name in names.items()}
    with _explained(table):
        found |= {ours: numbers(found[ours], table.spelling) for ours in found.keys() & _NUMERIC}
    blank = pa.nulls(len(rows.ordinals), pa.string())
    return pa.table({ours: found.get(ours, blank) for ours in columns})


@contextmanager
def _explained(table: TableReader) -> Iterator[None]:
    try:
        yield
    except AmbiguousCellError as error:
        value, advice = error.args
        raise TableError(f"{table.name}: '{value[:60]}' {advice}") from None


class _Results:
    """A file of results, as the raw readings that the `wqp` source makes of the same rows."""

    def __init__(self, source: TableFiles, table: TableReader) -> None:
        self._source, self._table = source, table
        self._names = Parameters(source, ["analyte"], ())
        self._parameters = cache(self._find_parameters)
        # A spreadsheet that has saved the file writes the dates its own way.
        self._dates = TimeParser(
            source.date_format, lambda: (self._cells(e)["time"].chunk(0) for e in table.rows())
        )

    def parts(self, stations: Mapping[str, Site]) -> Iterator[Part]:
        methods = wqp_rows.measured_methods(self._beside_computed())
        for rows in _batches(self._table):
            cells = self._cells(rows)
            places = self._table.locate([int(rows.ordinals[at]) for at in rows.faults])
            problems: list[str | None] = [None] * len(cells)
            for (at, fault), place in zip(rows.faults.items(), places, strict=True):
                problems[at] = f"{self._table.name}: {place} {fault}"
            readings = self._readings(cells.append_column("problem", [problems]))
            wqp_rows.join_computed(readings, methods)
            own = _sites(self._table, rows, _OF_ACTIVITY)
            yield Part(raw_table(readings), [stations.get(id_, own[id_]) for id_ in own])

    def _cells(self, rows: RowBatch) -> pa.Table:
        return _cells(self._table, rows, RESULT)

    def _beside_computed(self) -> Iterator[Row]:
        """The readings of the samples that have a computed result, wherever they are."""
        samples = set()
        for cells in map(self._cells, _batches(self._table)):
            is_computed = pc.equal(cells["method"], wqp_rows.COMPUTED)
            samples |= set(cells["sample"].filter(is_computed).to_pylist())
        wanted = pa.array(samples, pa.string())
        for cells in map(self._cells, _batches(self._table) if samples else ()):
            yield from self._readings(cells.filter(pc.is_in(cells["sample"], wanted)))

    def _readings(self, cells: pa.Table) -> list[Row]:
        given = cells["time"].combine_chunks()
        with _explained(self._table):
            dates = pc.utf8_slice_codeunits(self._dates.read(given)[0], 0, 10)
        at = cells.column_names.index("time")
        rows = cells.set_column(at, "time", pc.coalesce(dates, given)).to_pylist()
        source, found = self._source, []
        for row in map(wqp_rows.as_reading, rows):
            for ours in self._parameters(row.pop("code"), row.pop("given"), row["analyte"]):
                datum = row["datum"] or source_datum(ours, source.datum, source.units.get(ours))
                found.append(row | {"parameter": ours, "datum": datum, "vocabulary": "wqx"})
        return found

    def _find_parameters(self, code: str | None, given: str | None, analyte: str) -> list[str]:
        """Our names for a row: those declared for its name or code, or else the usual one."""
        declared = self._source.parameters
        named = [ours for ours in declared if {code, given, analyte} & set(declared[ours])]
        return named or [self._names.of({"analyte": analyte}) or ""]
