"""Long records, corrected in every way, against a dict that follows the rules."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import pyarrow as pa
import pytest

from strandline.series.storage.tables import FLAGS, READING, READING_KEY, Tables, batch_of
from strandline.series.storage.writing import ReadingsWriter

START = datetime(2024, 1, 1, tzinfo=UTC)
EDITS = {
    "value": (1.5, 2.5, None),
    "original_value": (0.1, None),
    "approval": ("approved", "provisional", None),
    "qualifier": ("ice", None),
    "depth": (3.0, None),
    "non_detect": (True, False),
    "file": (1, 2, None),
}
BLANK = dict.fromkeys(READING | FLAGS)


def answer(dice, stored):
    """Readings of a few series, of which none, some or all differ from the stored ones."""
    rows = []
    for series in (1, 2, 3):
        first, step = dice.choice((0, 0, 30)), dice.choice((1, 1, 1, 2, 3))
        share, name = dice.choice((0, 0.1, 0.8, 1, 1)), dice.choice(list(EDITS))
        value, variants = dice.choice(EDITS[name]), dice.choice(((0,), (0,), (-7, 0)))
        for hour in range(first, dice.choice((50, 330, 330)), step):
            for variant in variants if series == 3 else (0,):
                key = series, START + timedelta(hours=hour), variant
                row = stored.get(key) or BLANK | dict(zip(READING_KEY, key, strict=True))
                rows.append(row | {name: value} if dice.random() < share else row)
    return rows


def apply(stored, rows, only_missing):
    changed = []
    for row in rows:
        old = stored.get(key := tuple(row[name] for name in READING_KEY))
        is_protected = old and old["approval"] == "approved" != row["approval"]
        is_same_file = old and row["file"] and old["file"] == row["file"]
        if not old or (old != row and not only_missing and (is_same_file or not is_protected)):
            stored[key] = row
            changed.append(key[0])
    return Counter(changed)


@pytest.mark.parametrize("seed", range(2))
def test_only_what_may_change_does_and_is_counted(database, seed):
    dice, stored, tables = Random(seed), {}, Tables(database)
    tables.ensure()
    writer = ReadingsWriter(database, "service")
    with database.transaction():
        database.execute(tables.sql("INSERT INTO {series} (id) VALUES (1), (2), (3)"))
    for _ in range(25):
        rows, only_missing = answer(dice, stored), dice.random() < 0.1
        given = pa.Table.from_batches(batch_of(tables.readings, rows))
        given = given.select([name for name in READING if given[name].null_count < len(given)])
        flagged = dice.choice(rows)
        with database.transaction():
            changed = writer.put(given, only_missing=only_missing)
            sql = "UPDATE {readings} SET flag = 'fail' WHERE time = :time"
            database.execute(tables.sql(sql), time=flagged["time"])
        assert changed == apply(stored, rows, only_missing)
        stored |= {k: r | {"flag": "fail"} for k, r in stored.items() if k[1] == flagged["time"]}
        sql = tables.sql("SELECT * FROM {readings} ORDER BY series, time, variant")
        found = pa.Table.from_batches(database.read(sql, tables.readings.columns))
        assert found.to_pylist() == [stored[key] for key in sorted(stored)]
