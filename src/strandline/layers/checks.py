"""What `verify` checks in a layer's tables, and how a loss that nothing can repair is accepted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from strandline.core.findings import Finding
from strandline.errors import StrandlineError
from strandline.layers import records, rejects, row_ids
from strandline.layers.listing import VectorFile, list_layer_files
from strandline.layers.moves import relocated
from strandline.layers.records import FileRecord, TableState
from strandline.store.database.schema import quote, quote_literal
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.layers.product import Layer


class TableCheck:
    """Checks one table against its file records. It lists the source only after a fault."""

    def __init__(self, product: str, layer: Layer, table: str, context: Context) -> None:
        self.product, self.layer, self.table, self.context = product, layer, table, context
        self.database = context.database

    def findings(self) -> Iterator[Finding]:
        if not records.was_written(self.database, self.table):
            return
        table, state = self.table, records.table_state(self.database, self.table)
        if not state.exists:
            yield self._loss(f"the table {table} is gone.", "its files", self._can_load())
        elif not state.metadata:
            yield self._replaced()
        else:
            for href in sorted(state.emptied):
                problem = f"{table} has lost all the rows of {href}."
                yield self._loss(problem, "that file", self._is_listed_by_name(href))
            counts = {record: self._count(state, record) for record in state.records.values()}
            for record, rows in counts.items():
                if rows != record.row_count and not record.is_untraced:
                    part = f"{counted(rows, 'row')} of {record.name}"
                    problem = f"{table} has {part}, which gave {record.row_count:,}."
                    yield self._loss(
                        problem, "that file", self._is_listed(record, state), "--force"
                    )
            everything = self.database.value(f"SELECT count(*) FROM {self.database.quoted(table)}")
            if not state.has_foreign_rows and (extra := everything - sum(counts.values())):
                yield self._strays(state, extra)

    def accept_losses(self) -> str | None:
        """Stop expecting the lost rows of files that the source no longer lists."""
        if not records.was_written(self.database, self.table):
            return None
        with self.database.transaction(lock=self.table):
            state = records.table_state(self.database, self.table)
            if not state.exists and not self._can_load():
                self.database.drop(self.table)
                self.database.forget(self.table)
                return f"the dropped table {self.table} is forgotten"
            short = {
                record.href: replace(record, row_count=rows)
                for record in state.records.values()
                if not record.is_untraced
                and (rows := self._count(state, record)) != record.row_count
                and not self._is_listed(record, state)
            }
            emptied = [href for href in state.emptied if not self._is_listed_by_name(href)]
            if not (short or emptied):
                return None
            records.save(self.database, self.table, state, state.records | short)
            rejects.forget_stale(self.database, self.table)
        return f"{self.table} no longer expects the lost rows of {some_of([*short, *emptied])}"

    def _count(self, state: TableState, record: FileRecord) -> int:
        return row_ids.count(self.database, self.table, state.metadata["id"], record)

    def _files(self) -> list[VectorFile] | None:
        """The table's listed files, or None if the source cannot be listed."""
        try:
            return list_layer_files(self.product, self.layer, self.context).tables.get(
                self.table, []
            )
        except StrandlineError:
            return None

    def _can_load(self) -> bool:
        return self._files() != []

    def _is_listed_by_name(self, href: str) -> bool:
        files, path = self._files(), "/" + href.replace("\\", "/")
        return files is None or any(path.endswith(f"/{file.name}") for file in files)

    def _is_listed(self, record: FileRecord, state: TableState) -> bool:
        if (files := self._files()) is None:
            return True
        now = relocated(
            state, list_layer_files(self.product, self.layer, self.context).location
        ).records
        return any(
            now[file.href].first_id == record.first_id
            if file.href in now
            else file.name == record.name
            for file in files
        )

    def _loss(self, problem: str, files: str, can_reload: bool, *flags: str) -> Finding:
        """A finding for lost rows, whose remedy is to reload them or else to accept the loss."""
        reload = ("run", self.product, *flags)
        if can_reload:
            return Finding(self.product, problem, reload)
        advice = (
            f"The source no longer lists {files}: if you have a copy, put it back and use "
            f"'strandline {' '.join(reload)}'. Otherwise accept the loss."
        )
        return Finding(self.product, problem, ("adopt", self.product), advice=advice)

    def _replaced(self) -> Finding:
        """A finding for a table that another program has replaced with its own."""
        problem = f"{self.table} has been replaced by another program's table."
        command = ("run", self.product, "--force", "--replace-foreign")
        found = self.database.describe(self.table)
        lacks_ids = self.database.dialect == "geopackage" and not (found and found.id)
        advice = "Drop it, or rename it." if lacks_ids or self.database.is_view(self.table) else ""
        if not self._can_load():
            advice = f"{advice} Put its files back.".strip()
        return Finding(self.product, problem, command, advice=advice)

    def _strays(self, state: TableState, count: int) -> Finding:
        """A finding for rows whose ids belong to no file."""
        table, literal = self.database.quoted(self.table), quote_literal(self.table)
        statement = (
            f"DELETE FROM {table} WHERE NOT EXISTS (SELECT 1 FROM {self.database.internal('files')}"
            f" WHERE table_name = {literal} AND {table}.{quote(state.metadata['id'])} "
            "BETWEEN first_id AND last_id)"
        )
        if state.metadata.get("has_packed_ids"):
            id_ = state.metadata["id"]
            batches = self.database.read(f"SELECT {quote(id_)} FROM {table}", {"id": "int"})
            stored = np.concatenate([row_ids.NONE, *(batch["id"].to_numpy() for batch in batches)])
            given = np.concatenate([row_ids.NONE, *map(row_ids.of, state.records.values())])
            strays = row_ids.among(id_, np.setdiff1d(stored, given))
            statement = f"DELETE FROM {table} WHERE {strays}"
        problem = f"{self.table} has {counted(count, 'row')} that no file gave."
        return Finding(self.product, problem, advice=f"If they are not wanted: {statement}")
