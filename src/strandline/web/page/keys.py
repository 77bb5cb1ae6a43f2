"""How an address names a feature, so that after a rebuild it finds that one or none."""

from __future__ import annotations

import re

import shapely

from strandline.web.page.criteria import equal_to
from strandline.web.page.rows import Row
from strandline.web.page.tables import Features

_PLACE = "@place"
_NAMING = re.compile(r"^(name|site)$|(^|_)(id|code|no|key)$|(object|geo|global|site|uu)id$", re.I)
_MOST_VALUES, _MOST_AT_A_PLACE = 3, 100


def key_of(features: Features, row: Row) -> Row:
    """A row's declared key or its own name. Failing those, some of its values and its place."""
    values = dict(zip(features.columns, row["values"], strict=True))
    declared = [name for name in features.display.key if name in values]
    kinds = features.columns.items()
    words = [name for name, kind in kinds if kind == "text" and values[name]]
    whole = [name for name, kind in kinds if kind == "int" and values[name] is not None]
    naming = [name for name in (*words, *whole) if _NAMING.search(name)][:_MOST_VALUES]

    def having(*names: str) -> Row:
        return {name: values[name] for name in names}

    def first_unique(*tried: Row) -> Row | None:
        return next((key for key in tried if key and len(named(features, key)) == 1), None)

    if own := first_unique(having(*declared), *map(having, naming)):
        return own
    # Any one of these may pass to another row in a rebuild, but hardly all of them together.
    place = {_PLACE: text} if (text := _place(features, row)) else {}
    by_words = having(*declared, *words[:_MOST_VALUES])
    by_all = by_words | having(*whole[:_MOST_VALUES]) | place
    # Words come first, since a number may be a count that the next run changes.
    found = first_unique(by_words and by_words | place, by_all)
    return found or by_all | {features.table.id or "": row["id"]}


def named(features: Features, key: Row) -> list[Row]:
    """The rows that a key names. Of many, only the first few."""
    where = features.where(equal_to({name: key[name] for name in key if name != _PLACE}))
    if _PLACE not in key:
        return features.rows(where, "LIMIT 2")
    try:
        x, y = map(float, str(key[_PLACE]).split())
    except ValueError:
        return []
    if not features.crs():
        return []
    near = 1e-7 * max(abs(x), abs(y), 1)
    where.tests.append(features.reaching([(x - near, y - near, x + near, y + near)], where))
    found = features.rows(where, f"LIMIT {_MOST_AT_A_PLACE}")
    return [row for row in found if _place(features, row) == key[_PLACE]]


def _place(features: Features, row: Row) -> str | None:
    shape = features.shape(row["id"]) if features.crs() else None
    if not shape:
        return None
    return " ".join(f"{each:.8g}" for each in shapely.get_coordinates(shape)[0])
