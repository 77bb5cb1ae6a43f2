"""What a product stores: folders and files in the store, and tables in the database."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, ClassVar, Literal

from strandline.core import stac
from strandline.tasks import counted

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.status_line import StatusLine
    from strandline.store import Entry


@dataclass(frozen=True)
class Output(ABC):
    """One thing that a product owns, and that `prune` deletes whole once nothing declares it."""

    kind: ClassVar[str]
    is_in_database: ClassVar[bool] = False
    can_be_merged: ClassVar[bool] = False
    """Whether `adopt` can join it to what a product or source of the same name holds now."""

    name: str

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}"

    @abstractmethod
    def exists(self, context: Context) -> bool: ...

    @abstractmethod
    def describe(self, line: StatusLine, context: Context) -> None:
        """Add the output's size and age to a line of `status`."""

    @abstractmethod
    def delete(self, context: Context) -> None: ...

    def faults(self, context: Context) -> Iterator[str]:
        """The faults that can be seen in the output without knowing what made it."""
        return iter(())


@dataclass(frozen=True)
class FileOutput(Output):
    """A file in the store, by its key."""

    kind = "file"

    def entries(self, context: Context) -> list[Entry]:
        return list(filter(None, [context.store.stat(self.name)]))

    def exists(self, context: Context) -> bool:
        return bool(self.entries(context))

    def describe(self, line: StatusLine, context: Context) -> None:
        line.unit = line.unit or "file"
        for entry in self.entries(context):
            line.count += line.unit == "file"
            line.size = (line.size or 0) + entry.size
            line.record_newest(datetime.fromtimestamp(entry.modified, UTC))

    def delete(self, context: Context) -> None:
        context.store.delete(entry.key for entry in self.entries(context))


@dataclass(frozen=True)
class FolderOutput(FileOutput):
    """A folder in the store, with all that is in it."""

    kind = "folder"

    format: Literal["cogs"] | None = field(default=None, compare=False)
    """`cogs` if it holds a COG for each day, named as a mosaic's are, which the page draws."""

    def entries(self, context: Context) -> list[Entry]:
        return context.store.list(self.name)

    def delete(self, context: Context) -> None:
        # The link goes last, since it is how an interrupted deletion is found again.
        super().delete(context)
        stac.remove_from_root(context.store, self.name)


@dataclass(frozen=True)
class TableOutput(Output):
    """A table in the database."""

    kind = "table"
    is_in_database = True

    def exists(self, context: Context) -> bool:
        """Whether the table is there, and is not another program's table of the same name."""
        return bool(context.database.tables(self.name).get(self.name))

    def _rows(self, context: Context) -> int:
        return int(
            context.database.value(f"SELECT count(*) FROM {context.database.quoted(self.name)}")
        )

    def describe(self, line: StatusLine, context: Context) -> None:
        if line.unit != "row":
            line.count, line.unit = 0, "row"
        if (stamp := context.database.stamp(self.name)) and self.exists(context):
            line.tables = sorted([*line.tables, self.name])
            line.count += self._rows(context)
            line.record_newest(datetime.fromisoformat(stamp.changed))
            line.add_missing_sources(stamp.metadata.get("missing_sources", ()))

    def faults(self, context: Context) -> Iterator[str]:
        stamp = context.database.stamp(self.name)
        if not (stamp and stamp.metadata):
            return
        if not context.database.exists(self.name):
            yield f"the table {self.name} is gone."
        elif "rows" in stamp.metadata and (rows := self._rows(context)) != stamp.metadata["rows"]:
            written = stamp.metadata["rows"]
            yield f"{self.name} has {counted(rows, 'row')}, and was written with {written:,}."

    def delete(self, context: Context) -> None:
        with context.database.transaction(lock=self.name):
            context.database.drop(self.name)
            context.database.forget(self.name)


KINDS: dict[str, type[Output]] = {
    each.kind: each for each in (FileOutput, FolderOutput, TableOutput)
}
