"""Carries readings that were stored in format 1 into format 2."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Any

from strandline.series.harmonise import analytes, flags, units
from strandline.series.harmonise.results import SUSPECT, number_in, vocabulary_for
from strandline.series.storage.stored import among
from strandline.series.storage.tables import (
    DUPLICATE,
    READING,
    READING_KEY,
    SAME_KEY,
    Tables,
    batch_of,
)
from strandline.store.database.base import as_time
from strandline.store.database.schema import Table

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.store.database.base import Database

_LABELS = ("sample", "deployment", "fraction", "datum")
_COMPARED = ("series", "time", "variant", "original_value", "unit", "depth_unit", "method")
_MOVES = Table("moves", {"series": "int", "time": "timestamptz", "variant": "int", "heir": "int"})


def to_format_2(database: Database) -> None:
    """Add the new columns, and read stored units and flags as they would be read today."""
    tables = Tables(database)
    if not tables.exist():
        return
    for table in (tables.readings, tables.rejections, tables.series, tables.files, tables.sites):
        database.alter(table)
    tables.define_view()
    newest = "SELECT max(r.time) FROM {readings} r WHERE r.series = {series}.id"
    database.execute(tables.sql(f"UPDATE {{series}} SET upgraded_until = ({newest})"))
    kinds = defaultdict(list)
    for parameter, unit, qualifier, id_ in database.query(
        tables.sql(
            "SELECT s.parameter, r.unit, r.qualifier, s.id FROM {series} s JOIN "
            "(SELECT DISTINCT series, unit, qualifier FROM {readings}) r ON r.series = s.id"
        )
    ):
        kinds[parameter, unit, qualifier].append(id_)
    for (parameter, unit, qualifier), ids in kinds.items():
        settings, values = _reread(parameter, unit, qualifier)
        if settings:
            same = [f"NOT {name} {database.differs} :{name}" for name in ("unit", "qualifier")]
            where = " AND ".join([among("series", ids), *same])
            sql = tables.sql(f"UPDATE {{readings}} SET {', '.join(settings)} WHERE {where}")
            database.execute(sql, unit=unit, qualifier=qualifier, **values)
    _date_rejections(database, tables)


def _reread(
    parameter: str, unit: str | None, qualifier: str | None
) -> tuple[list[str], dict[str, Any]]:
    """The SQL assignments for readings of one kind, and the values that they bind."""
    settings, values = [], dict[str, Any]()
    value, limit = "value", "detection_limit"
    if (ours := units.physical(parameter, unit)) and ours.unit != unit:
        value, limit = (f"{name} * :factor + :shift" for name in (value, limit))
        settings.append("unit = :ours")
        values |= {"factor": float(ours.factor), "shift": ours.offset, "ours": ours.unit}
    text = (qualifier or "").removeprefix("remark: ")
    said = flags.read((text,), vocabulary_for(parameter, unit), {})
    if "non_detect" in said.flags:
        value, limit = "NULL", f"COALESCE({value}, {limit})"
        settings.append("non_detect = TRUE")
    elif "greater_than" in said.flags and not text.startswith(">"):
        settings.append("qualifier = '>; ' || qualifier")
    # An upgrade removes no reading, so one that was flagged as rejected only loses its verdict.
    if "rejected" in said.flags or any(not _is_condition(each) for each in said.doubts):
        settings.append(f"quality = '{SUSPECT}'")
    if value != "value":
        settings += [f"value = {value}", f"detection_limit = {limit}"]
    return settings, values


def _is_condition(remark: str) -> bool:
    """The condition of a result below the limit of quantification was stored among its flags."""
    return remark.lower().startswith(("between", "present below"))


def _date_rejections(database: Database, tables: Tables) -> None:
    """Give each stored rejection its date, and mark those that bear on a verdict."""
    sql = (
        "SELECT j.service, j.digest, j.reason, j.parameter, j.given_time, j.given_value, "
        "j.given_unit, (SELECT max(COALESCE(r.value, r.detection_limit)) FROM {readings} r "
        "WHERE r.series = j.series AND r.time = j.time) FROM {rejections} j"
    )
    rows = []
    for service, key, reason, parameter, time, *result in database.query(tables.sql(sql)):
        day = None
        with suppress(ValueError):
            day = date.fromisoformat(((time or "")[:10] + "-01-01")[:10])
        is_apart = reason.startswith(("a quality-control", "a sample of")) or "/day" in reason
        is_apart = is_apart or (reason == DUPLICATE and _is_no_graver(parameter, *result))
        rows.append({"service": service, "digest": key, "date": day, "is_result": not is_apart})
    columns = {
        name: tables.rejections.columns[name] for name in ("service", "digest", "date", "is_result")
    }
    part = Table(tables.rejections.name, columns, key=tables.rejections.key)
    database.upsert(part, batch_of(part, rows))


def _is_no_graver(parameter: str, given: str | None, unit: str | None, kept: float | None) -> bool:
    """Whether a duplicate is no higher than the reading kept. Its basis was not always stored."""
    analyte = analytes.ANALYTES.get(parameter)
    bases = analyte.bases if analyte else None
    for basis in (None, *(bases or ())):
        with suppress(ValueError):
            ours = units.conversion(parameter, unit or "mg/L", basis=basis)
            value = float((given or "0").split()[-1].lstrip("<")) * ours.factor + ours.offset
            if value <= (kept or 0) * 1.02 and (basis is None or value >= (kept or 0) * 0.98):
                return True
    return False


def rekey(database: Database, readings: pa.Table) -> None:
    """Give readings from format 1 the variant that they come with now, so that none is doubled.

    Format 1 knew no depth or method, and left units and some fractions out of the variant.
    """
    if not len(readings):
        return
    tables, names = Tables(database), (*_LABELS, *_COMPARED)
    given = Table("given", {name: READING[name] for name in names})
    present = readings.select([name for name in names if name in readings.column_names])
    with database.staged(given, present.to_batches()) as staging:
        unknown = f"NOT EXISTS (SELECT 1 FROM {{readings}} r WHERE {SAME_KEY})"
        same = " AND ".join(f"(o.{name} IS NULL OR o.{name} = k.{name})" for name in _LABELS)
        same_value = f"NOT o.original_value {database.differs} k.original_value"
        pairs = database.query(
            tables.sql(
                f"SELECT k.series, k.time, o.variant, k.variant FROM {staging} k "
                "CROSS JOIN {readings} o WHERE o.series = k.series AND o.time = k.time "
                f"AND o.variant <> k.variant AND {unknown} AND {same} "
                "AND o.depth_unit IS NULL AND o.method IS NULL "
                f"AND ({same_value} OR (NOT o.unit {database.differs} k.unit "
                "AND COALESCE(k.depth_unit, k.method) IS NOT NULL)) "
                f"ORDER BY {same_value} DESC, k.variant, o.variant"
            )
        )
    if not pairs:
        return
    taken = set(zip(*(readings[n].to_pylist() for n in ("series", "time", "variant")), strict=True))
    moves, heirs = [], set()
    for series, text, variant, heir in pairs:
        time = as_time(text)
        if (series, time, variant) not in taken and (series, time, heir) not in heirs:
            taken.add((series, time, variant))
            heirs.add((series, time, heir))
            moves.append({"series": series, "time": time, "variant": variant, "heir": heir})
    with database.staged(_MOVES, batch_of(_MOVES, moves)) as staging:
        sql = f"UPDATE {{readings}} AS r SET variant = k.heir FROM {staging} k WHERE {SAME_KEY}"
        database.execute(tables.sql(sql))
    tables.mark_unchecked(among("id", {move["series"] for move in moves}))


def former_keys(
    database: Database, rejections: Sequence[Mapping[str, Any]], given: pa.Table
) -> list[dict[str, Any]]:
    """These rejections under the variants that their readings still have from format 1."""
    if not rejections:
        return []
    sql = Tables(database).sql(
        "SELECT r.series, r.time, r.variant, r.sample, r.fraction, r.original_value "
        "FROM {series} s CROSS JOIN {readings} r WHERE r.series = s.id "
        f"AND {among('s.id', {row['series'] for row in rejections})} "
        "AND r.time BETWEEN :first AND :last AND r.time <= s.upgraded_until "
        "AND s.upgraded_until >= :first AND r.depth_unit IS NULL AND r.method IS NULL"
    )
    times = [row["time"] for row in rejections]
    stored = defaultdict(list)
    for series, time, *rest in database.query(sql, first=min(times), last=max(times)):
        stored[series, as_time(time)].append(rest)
    if not stored:
        return []
    sound = set(zip(*(given[name].to_pylist() for name in READING_KEY), strict=True))
    return [
        {**row, "variant": variant}
        for row in rejections
        for variant, sample, fraction, value in stored[row["series"], row["time"]]
        if (row["series"], row["time"], variant) not in sound
        and sample in (None, row["sample"])
        and fraction in (None, row["fraction"])
        and number_in(row["given_value"]) in (None, value)
    ]
