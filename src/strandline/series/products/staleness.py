"""Decides whether a derived product's table is out of date, and why."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from strandline.errors import DatabaseError
from strandline.publishing.published import Published
from strandline.series.products.layer_input import revisions
from strandline.settings import fingerprint
from strandline.store.database.schema import stored_name

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.series.products.base import Derived
    from strandline.series.selection import Selection
    from strandline.store.database.base import Database

METHODS = 5
"""The version of the calculations. Raise it when one changes, so that tables are rebuilt."""
_CRITERIA = ("days", "approval", "quality", "pool")
_NO_BEARING = {*Published.model_fields, "sources", "area", *_CRITERIA} - {"type"}


MARK = "derived"
"""The key of a table's metadata that names the product which made it."""


@dataclass(frozen=True, slots=True)
class SelectionSnapshot:
    """A selection, and what was true of it before any of its readings was read."""

    selection: Selection
    revision: str
    sources: list[dict[str, Any]]

    @classmethod
    def of(cls, product: Derived, context: Context) -> SelectionSnapshot:
        from strandline.series.selection import select

        selection = select(context, product.need)
        sources = [
            {"source": each.source, "state": each.state, "error": each.error}
            for each in selection.states()
        ]
        return cls(selection, selection.revision(), sources)

    @property
    def missing(self) -> list[dict[str, Any]]:
        return [each for each in self.sources if each["state"] in ("never loaded", "failed")]

    def notes(self) -> tuple[str, ...]:
        words = {
            "never loaded": "was never loaded, so it is missing from this product.",
            "failed": "failed, so only its readings stored earlier count: {error}",
            "empty": "is loaded, and has no readings for this product.",
        }
        states = tuple(
            f"the source '{each['source']}' {words[each['state']].format(**each)}"
            for each in self.sources
            if each["state"] in words
        )
        return (*states, *self.selection.unmatched)


def readings_key(product: Derived) -> str:
    """A digest shared by the products that are made from the same readings."""
    sources = [each if isinstance(each, str) else each.identity() for each in product.sources]
    area = product.area and product.area.key
    return fingerprint([sources, sorted(product.parameter), area, _criteria(product)])


def _criteria(product: Derived) -> dict[str, Any]:
    """The keys that choose among the readings or pool them, where they are not the default."""
    return product.model_dump(mode="json", include={*_CRITERIA}, exclude_defaults=True)


def metadata_for(
    name: str, product: Derived, readings: SelectionSnapshot, context: Context
) -> dict[str, Any]:
    """The metadata that the product's table would have if it were built now."""
    settings = product.model_dump(mode="json", exclude=_NO_BEARING) | _criteria(product)
    inputs = {
        "readings": readings.revision,
        "settings": fingerprint([METHODS, settings, product.need.labels]),
        **product.other_inputs(context),
    }
    if pool := getattr(product, "pool", None):
        inputs["wells"] = revisions([pool], context)
    return {
        MARK: name,
        "type": product.type,
        "description": product.description,
        "inputs": inputs,
        "sources": readings.sources,
        "missing_sources": {each["source"]: each["state"] for each in readings.missing},
    }


def stored_metadata(name: str, database: Database) -> dict[str, Any] | None:
    """The metadata of a product's table, or None. Raises if something else made the table."""
    table = stored_name(name)
    if (found := database.describe(table)) is None:
        return None
    stamp = database.stamp(table)
    if not (found.is_ours and stamp and MARK in stamp.metadata):
        maker = "a derived product" if found.is_ours else "Strandline"
        raise DatabaseError(
            f"{database.label} has a table {table} that {maker} did not make, so it is left as it "
            "is. Rename the product, or drop the table."
        )
    return {key: value for key, value in stamp.metadata.items() if key != "rows"}


def why_rebuild(stored: dict[str, Any] | None, wanted: dict[str, Any], force: bool) -> str | None:
    """The reason to build the table again, or None if it is current."""
    if stored is None:
        return "not built yet"
    was = stored["inputs"]
    if changed := [key for key, value in wanted["inputs"].items() if was.get(key) != value]:
        return f"{' and '.join(changed)} changed"
    return "forced" if force else None


def why_behind(name: str, product: Derived, context: Context) -> str | None:
    """How a stored table differs from what the stored readings would give now."""
    from strandline.series.selection import select

    selection = select(context, product.need)
    wanted = metadata_for(
        name, product, SelectionSnapshot(selection, selection.revision(), []), context
    )
    return why_rebuild(stored_metadata(name, context.database), wanted, force=False)
