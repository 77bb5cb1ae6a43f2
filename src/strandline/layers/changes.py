"""Compares a table's file records with the listed files. Both planning and running use this."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from strandline.core.guard import Removal
from strandline.errors import LayerError
from strandline.layers.listing import VectorFile
from strandline.layers.naming import check_schema
from strandline.layers.records import FileRecord, TableState, was_written
from strandline.store.database.names import column_name
from strandline.tasks import counted, some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.layers.product import Layer


@dataclass(frozen=True, slots=True)
class PlannedLoad:
    """A file to load, why, and the record of the rows that it replaces."""

    file: VectorFile
    reason: str
    replaces: FileRecord | None = None
    is_forced: bool = False
    """Whether the file is loaded even if its content proves to be unchanged."""


@dataclass(slots=True)
class TableChanges:
    """All that must be done to bring one table into step with its files."""

    loads: list[PlannedLoad] = field(default_factory=list)
    vanished: list[FileRecord] = field(default_factory=list)
    prunes: bool = False
    """Whether the rows of the vanished files go."""
    takes_over: bool = False
    """Whether rows that another program wrote are replaced."""
    only_records: bool = False
    """Whether the files are in the table already, and need only be recorded."""
    is_relabelled: bool = False
    """Whether the table is to be noted as this layer's, and no longer a former name's."""
    indexes: list[tuple[str, ...]] = field(default_factory=list)

    def reason(self) -> str:
        """The changes in words, for a plan. Empty if there is nothing to do."""
        if self.only_records:
            return f"recording {counted(len(self.loads), 'file')} as already loaded"
        counts = Counter(load.reason for load in self.loads)
        reasons = [why.format(counted(count, "file")) for why, count in counts.items()]
        if self.prunes and self.vanished:
            reasons.append(f"{counted(len(self.vanished), 'file')} gone")
        if self.takes_over:
            reasons.append("replacing rows that Strandline did not write")
        if self.is_relabelled:
            reasons.append("written under another name")
        reasons += [f"no index on {', '.join(columns)}" for columns in self.indexes]
        return ", ".join(reasons)


def wanted_indexes(layer: Layer) -> list[tuple[str, ...]]:
    """The columns of each index that the layer declares, and of its key."""
    declared = [*layer.indexes, *([layer.key] if layer.key else [])]
    return [tuple(map(column_name, columns)) for columns in declared]


def compare(
    product: str,
    layer: Layer,
    table: str,
    files: Sequence[VectorFile],
    state: TableState,
    context: Context,
) -> TableChanges:
    """The changes that a table needs. Raises LayerError if the table may not be touched."""
    changes, mirrors = TableChanges(), layer.effective_mode == "overwrite"
    if "." in table and not state.metadata and context.database.dialect == "postgis":
        check_schema(layer, table, context.database)
    if files and state.has_foreign_rows:
        _handle_foreign_rows(layer, table, state, changes, context)
    if files and layer.effective_mode == "append" and (key := state.metadata.get("key")):
        raise LayerError(
            f"the table {table} has one row for each {', '.join(key)}, and appending could double "
            f"them. Give that 'key' again (for 'load', --key {' --key '.join(key)}), or state "
            "mode: overwrite to load the table anew with no key."
        )
    settings, listed = layer.row_fingerprint(), {file.href for file in files}
    unlisted = {href: record for href, record in state.records.items() if href not in listed}
    # Where rows do not outlive their files, a namesake in another folder is the same file.
    follows = mirrors or layer.prune
    namesakes = {record.name: record for record in unlisted.values() if follows}
    for file in files:
        record = state.records.get(file.href)
        if record is None and (record := namesakes.pop(file.name, None)):
            del unlisted[record.href]
        can_reload = record is not None and not (
            record.is_untraced and layer.effective_mode == "append"
        )
        if record is None:
            is_lost = file.href in state.emptied
            changes.loads.append(
                PlannedLoad(file, "{} with no rows left" if is_lost else "{} to add")
            )
        elif can_reload and (context.options.force or changes.takes_over):
            changes.loads.append(PlannedLoad(file, "{} forced", record, is_forced=True))
        elif can_reload and record.settings != settings:
            changes.loads.append(
                PlannedLoad(file, "{} with other settings", record, is_forced=True)
            )
        elif (record.href, record.version) != (file.href, file.version):
            changes.loads.append(PlannedLoad(file, "{} changed", record))
    # A template's tables are found by their label, and would otherwise seem to be left over.
    is_declared = bool(layer.table_template and files and context.project.origin)
    changes.is_relabelled = is_declared and state.metadata.get("layer", product) != product
    changes.vanished = list(unlisted.values())
    changes.prunes = layer.prune or (mirrors and context.options.allow_shrink)
    if state.metadata and (wanted := wanted_indexes(layer)):
        there = {tuple(map(column_name, i.columns)) for i in context.database.indexes(table)}
        there.add((state.metadata["id"],))
        changes.indexes = [columns for columns in wanted if columns not in there]
    if state.metadata and (config := layer.after_load()):
        changes.indexes += config.missing(context.database, table)
    return changes


def _handle_foreign_rows(
    layer: Layer, table: str, state: TableState, changes: TableChanges, context: Context
) -> None:
    """Decide whether to replace or keep rows that another program wrote, or refuse."""
    if context.database.is_view(table):
        raise LayerError(
            f"{table} is a view, which has no rows of its own. Give another 'table', such as the "
            "one that the view reads."
        )
    if layer.effective_mode == "overwrite":
        if layer.mode is None and not context.options.replace_foreign:
            raise LayerError(
                f"the table {table} has rows that no layer wrote. State mode: overwrite to replace "
                "them, or mode: append to keep them, or give another 'table'."
            )
        changes.takes_over = True
    elif (
        state.is_foreign
        and context.options.replace_foreign
        and was_written(context.database, table)
    ):
        changes.takes_over = True  # It has taken the place of ours.
    elif state.is_foreign and context.database.query(
        f"SELECT 1 FROM {context.database.quoted(table)} LIMIT 1"
    ):
        if layer.already_loaded is None and layer.effective_mode == "append":
            raise LayerError(
                f"Strandline did not make the table {table}, and cannot tell whether the files now "
                "listed are in it. Say so once, with already_loaded: true (only later files are "
                "added) or false (these are added too); for 'load', --already-loaded or "
                "--not-loaded."
            )
        changes.only_records = bool(layer.already_loaded)


def pruning_removal(
    gone: Sequence[FileRecord], records: Collection[FileRecord], after: int
) -> Removal:
    """The pruning of some of a layer's files, which would leave it with `after` rows.

    `prune` speaks for files that go now and then. When most go at once, the listing is as suspect
    as a file that has been cut short.
    """
    before = sum(record.row_count for record in records)
    why = (
        f"the source no longer lists {some_of([record.name for record in gone])}. Check its 'path' "
        f"and 'match'. Nothing is pruned: it would leave {after:,} of {counted(before, 'row')}."
    )
    return Removal("restated" if 2 * len(gone) > len(records) else "declared", before, after, why)


def remark_on_vanished(names: list[str]) -> str:
    return (
        f"the source no longer lists {some_of(names)}: the rows stay. "
        "Use --allow-shrink or prune: true to delete them."
    )
