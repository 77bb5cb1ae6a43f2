"""How an address names a feature, so that after a rebuild it finds that one or none."""

from __future__ import annotations

import re

import shapely

from strandline.web.page.criteria import equal_to
from strandline.web.page.rows import Row
from strandline.web.page.tables import Features

_PLACE = "@place"
_NAMING = re.compile(r"(^|_)(id|code|site|name|no|key)$|(object|geo|global|site|uu)id$", re.I)
_MOST_VALUES = 3


def key_of(features: Features, row: Row) -> Row:
    """A row's declared key or its own name. Failing those, some of its values and its place."""
    values = dict(zip(features.columns, row["values"], strict=True))
    declared = [name for name in features.display.key if name in values]
    kinds = features.columns.items()
    words = [name for name, kind in kinds if kind == "text" and values[name]]
    whole = [name for name, kind in kinds if kind == "int" and values[name] is not None]
    naming = [name for name in (*words, *whole) if _NAMING.search(name)][:_MOST_VALUES]
    for names in filter(None, [declared, *([name] for name in naming)]):
        if len(named(features, key := {name: values[name] for name in names})) == 1:
            return key
    # Any one of these may pass to another row in a rebuild, but hardly all of them together.
    others = [*naming, *words, *whole]
    key = {name: values[name] for name in (*declared, *list(dict.fromkeys(others))[:_MOST_VALUES])}
    if len(named(features, key)) != 1:
        key[features.table.id or ""] = row["id"]
    return key | {_PLACE: place} if (place := _place(features, row)) else key


def named(features: Features, key: Row) -> list[Row]:
    """The rows that a key names: none, one, or the first two."""
    values = {name: value for name, value in key.items() if name != _PLACE}
    found = features.rows(features.where(equal_to(values)), "LIMIT 2")
    return [row for row in found if _PLACE not in key or _place(features, row) == key[_PLACE]]


def _place(features: Features, row: Row) -> str | None:
    shape = features.shape(row["id"]) if features.crs() else None
    if not shape:
        return None
    return " ".join(f"{each:.8g}" for each in shapely.get_coordinates(shape)[0])
