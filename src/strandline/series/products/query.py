"""A product that a user's own SELECT defines."""

from __future__ import annotations

import json
import pickle
import re
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from strandline.errors import DatabaseError
from strandline.formats.tabular.types import ColumnType, widen
from strandline.series.products.base import Columns, Sources, WholeProduct
from strandline.series.products.query_tables import tables_named
from strandline.series.storage.tables import VIEW, Tables
from strandline.settings import Location, fingerprint, invalid, suggest
from strandline.sources.readings import Texts
from strandline.store.database.names import column_name
from strandline.store.database.schema import stored_name

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.project import Project
    from strandline.series.products.staged import StagedTable
    from strandline.series.selection import Selection
    from strandline.sources.base import Source

_SCHEMA = {"geopackage": "main", "postgis": "public"}
_KINDS: dict[type, ColumnType] = {bool: "bool", int: "int", float: "float", bytes: "binary"}
_KINDS |= {date: "date", time: "time", dict: "json", type(None): "empty"}
_STORED_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3,6}Z")


class Query(WholeProduct):
    """In the query, `strandline_observations` holds only the readings that the product selects."""

    type: Literal["sql"]
    sources: Sources = Field(
        (), description="Sources of readings, if it reads any: names, or written in place."
    )
    query: str | None = Field(None, description="One SELECT, run read-only.")
    file: Location | None = Field(None, description="In place of `query`, a file that holds it.")
    reads: Texts = Field(
        (), description="Products that the query uses and does not name after FROM or JOIN."
    )
    types: dict[str, Literal["bool", "int", "float", "text", "date", "timestamptz"]] = Field(
        {}, description="The types of columns that the values do not settle."
    )

    @model_validator(mode="after")
    def _has_a_select(self) -> Self:
        if (self.query is None) == (self.file is None):
            raise invalid("needs either 'query' or 'file'.")
        if self.file and not Path(self.file).is_file():
            raise invalid(f"there is no file {self.file}.", "file")
        if not re.match(r"(?is)(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(?:select|with)\b", self.text):
            raise invalid("must be one SELECT statement.", "file" if self.file else "query")
        if not self.sources and (self.parameter or self.area or VIEW in tables_named(self.text)):
            raise invalid("is required to read readings. Name their sources.", "sources")
        return self

    @property
    def text(self) -> str:
        text = Path(self.file).read_text("utf-8-sig") if self.file else self.query or ""
        return re.sub(r";\s*(?:--[^\n']*\s*)*+\Z", "", text)

    def inputs(self) -> tuple[str | Source, ...]:
        return (*super().inputs(), *self.reads)

    def check(self, name: str, project: Project) -> None:
        super().check(name, project)
        tables = [key for key, each in project.products.items() if each.uses_database]
        for read in self.reads:
            if read not in tables:
                raise invalid(
                    f"no product '{read}' makes a table. {suggest(read, tables)}", "reads"
                )

    def products_read(self, project: Project) -> list[str]:
        """The products in `reads`, and those whose tables the query names."""
        tables = tables_named(self.text) - {VIEW}
        declared = {
            name: {each.name for each in product.outputs(name) if each.is_in_database}
            for name, product in project.products.items()
        }
        others = tables.difference(*declared.values())
        named = [
            name
            for name, product in project.products.items()
            if product is not self
            and (tables & declared[name] or any(map(product.may_write, others)))
        ]
        return list(dict.fromkeys([*super().products_read(project), *named]))

    def other_inputs(self, context: Context) -> dict[str, str]:
        stamps, products = context.database.stamps(), context.project.products
        revisions: dict[str, str] = {}
        for name in self.products_read(context.project):
            tables = (each.name for each in products[name].stored_outputs(name, context))
            revisions |= {table: stamps[table].revision for table in tables if table in stamps}
        return {"query": fingerprint(self.text), "tables": fingerprint(revisions)}

    def fill(self, staged: StagedTable, selection: Selection, context: Context) -> None:
        from strandline.series.products.query_geometry import QueryGeometry

        database, sql = context.database, f"SELECT * FROM (\n{self.text}\n) AS product"
        if self.sources:
            Tables(database).ensure()
            sql = (
                f"WITH {VIEW} AS NOT MATERIALIZED (SELECT * FROM {_SCHEMA[database.dialect]}."
                f"{VIEW} WHERE {selection.where('series_id')}) {sql}"
            )
        # A column's type is known only once all its values have been seen.
        with (staged.folder / "rows").open("w+b") as spool:
            with database.read_only(sql) as (given, rows):
                names = _names(given)
                geometry = QueryGeometry(names)
                places = {name: at for at, name in enumerate(names) if name != geometry.column}
                kinds: Columns = dict.fromkeys(places, "empty")
                chunks = 0
                while chunk := list(islice(rows, 10_000)):
                    values = list(zip(*chunk, strict=True))
                    for name, at in places.items():
                        kinds[name] = reduce(widen, set(map(_kind, values[at])), kinds[name])
                    pickle.dump(values, spool)
                    chunks += 1
            staged.columns = self._declared(kinds, geometry.axes)
            spool.seek(0)
            for _ in range(chunks):
                found = dict(zip(names, pickle.load(spool), strict=True))
                columns = [
                    _as_text(found[name]) if kind in ("text", "json") else found[name]
                    for name, kind in staged.columns.items()
                ]
                shapes = geometry.shapes(found)
                try:
                    staged.add_rows(zip(shapes, *columns, strict=True))
                except (ValueError, TypeError, NotImplementedError) as error:
                    raise DatabaseError(f"a value does not fit 'types': {error}.") from None
        staged.geometry = geometry.definition(database.describe(staged.name))

    def _declared(self, kinds: Columns, axes: Sequence[str]) -> Columns:
        for name in map(stored_name, self.types):
            if name not in kinds:
                raise DatabaseError(f"'types' names '{name}', which the query does not return.")
        for axis in axes:
            if kinds[axis] not in ("empty", "int", "float"):
                raise DatabaseError(f"the query's {axis} must be a number, in WGS84 degrees.")
        found: Columns = {name: "text" if kind == "empty" else kind for name, kind in kinds.items()}
        found |= dict.fromkeys(axes, "float")
        return found | {stored_name(name): kind for name, kind in self.types.items()}


def _names(given: Sequence[str]) -> list[str]:
    from strandline.series.products.staged import ID

    # SQLite tells a repeated name apart as `name:1`.
    names = [column_name(re.sub(r":\d+$", "", name)) for name in given]
    names = [f"{name}_" if name == ID else name for name in names]
    for name in names:
        if names.count(name) > 1:
            raise DatabaseError(f"the query's column name '{name}' is taken. Rename it with AS.")
    return names


def _kind(value: Any) -> ColumnType:
    if isinstance(value, datetime):
        return "timestamptz" if value.tzinfo else "timestamp"
    if isinstance(value, str) and _STORED_TIME.fullmatch(value):
        return "timestamptz"
    return _KINDS.get(type(value), "text")


def _as_text(values: Sequence[Any]) -> list[str | None]:
    texts = (json.dumps(value) if isinstance(value, dict) else value for value in values)
    return [None if text is None else str(text) for text in texts]
