"""The declaration of a layer product."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, cast

from pydantic import AfterValidator, Field, model_validator

from strandline.core.display import TableDisplay
from strandline.core.outputs import Output, TableOutput
from strandline.formats.vector.features import Names, ReadSettings
from strandline.layers.naming import check_table_of, table_name
from strandline.publishing.published import Published
from strandline.settings import fingerprint, invalid
from strandline.sources.base import Source, SourceReference
from strandline.sources.files import Files
from strandline.sources.layer_service import LayerService
from strandline.store.database.names import column_name
from strandline.store.database.schema import stored_name

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.findings import Inspection
    from strandline.core.plan import Plan
    from strandline.core.project import Project
    from strandline.layers.listing import LayerSource
    from strandline.layers.table_config import TableConfig
    from strandline.sources.urls import Urls
    from strandline.tasks import Outcome, Task

Mode = Literal["overwrite", "append", "upsert"]
ColumnName = Annotated[str, Field(min_length=1), AfterValidator(stored_name)]


class Layer(ReadSettings, Published):
    """Database tables that are kept in step with vector files."""

    region_column: ClassVar[str | None] = None
    """With a `key`: the column that names a file's region, all of whose rows the file replaces."""

    type: Literal["layer"]
    source: SourceReference = Field(description="A source's name, or a source written in place.")
    table: str | None = Field(
        None, min_length=1, description="The table for all files. Default: the product's name."
    )
    table_template: str | None = Field(
        None,
        description="In place of `table`, one table a file: {} is its name less the extension. "
        "With {layer}, one table for each layer of a file.",
    )
    mode: Mode | None = Field(
        None,
        description="`overwrite` mirrors the files, `append` lets rows outlive them, and `upsert` "
        "also keeps one row for each `key`. Default: upsert with a key, or else overwrite. "
        "A table that Strandline did not make is overwritten only if this says so.",
    )
    key: Names = Field((), description="The column or columns that identify a row, for upsert.")
    indexes: tuple[Names, ...] = Field(
        (), description="Columns to index. A list within the list is one index on several."
    )
    prune: bool = Field(False, description="Delete the rows of files that are no longer listed.")
    already_loaded: bool | None = Field(
        None,
        description="On first adding to a table that Strandline did not make: whether the files "
        "now listed are in it already. It has no effect afterwards.",
    )
    id_column: ColumnName | None = Field(
        None, description="The column of feature ids in a new table. Default: ogc_fid."
    )
    geometry_column: ColumnName | None = Field(
        None, description="The geometry column of a new table. Default: geom."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.table and self.table_template is not None:
            raise invalid("takes 'table' or 'table_template', not both.", "table_template")
        if self.table_template is not None and not re.search("{(layer)?}", self.table_template):
            raise invalid(
                "needs {} where the file's name goes, as in noaa_{}, or {layer}.", "table_template"
            )
        if self.takes_every_layer and self.layer:
            raise invalid("picks one layer, and {layer} takes all. Remove one of the two.", "layer")
        if self.mode == "upsert" and not self.key:
            raise invalid("is required by mode: upsert. Name the columns of a row's key.", "key")
        if self.key and self.effective_mode != "upsert":
            raise invalid(f"is for mode: upsert, not {self.mode}. Remove one of the two.", "key")
        if not all(self.indexes):
            raise invalid("has an index with no column.", "indexes")
        if self.id_column and self.id_column == self.geometry_column:
            raise invalid("is the same as 'id_column'. Rename one.", "geometry_column")
        return self

    @property
    def effective_mode(self) -> Mode:
        """The `mode`, or its default."""
        return self.mode or ("upsert" if self.key else "overwrite")

    @property
    def takes_every_layer(self) -> bool:
        return "{layer}" in (self.table_template or "")

    def name_in_template(self, file: str) -> str:
        """What {} stands for in `table_template`."""
        return PurePosixPath(file).stem

    def after_load(self) -> TableConfig | None:
        """Further indexes and statistics, which a VEDA config can ask for."""
        return None

    def row_settings(self) -> dict[str, Any]:
        """The settings that decide which rows a file gives, where they are not the default."""
        names = {*ReadSettings.model_fields, "key"}
        return self.model_dump(mode="json", include=names, exclude_defaults=True)

    def row_fingerprint(self) -> str:
        """The fingerprint of `row_settings`, which each file's record keeps."""
        return fingerprint(self.row_settings())

    def with_row_settings(self, values: Mapping[str, Any]) -> Self:
        """A copy of the layer that reads files with earlier `row_settings`."""
        settings = ReadSettings(**{name: value for name, value in values.items() if name != "key"})
        return self.model_copy(update=dict(settings))

    def display(self) -> TableDisplay:
        return TableDisplay(key=tuple(map(column_name, self.key)))

    def outputs(self, name: str) -> tuple[Output, ...]:
        return () if self.table_template else (TableOutput(table_name(name, self)),)

    def may_write(self, table: str) -> bool:
        if not self.table_template:
            return False
        fixed = re.split("{(?:layer)?}", self.table_template.lower().replace("-", "_"))
        return bool(re.fullmatch(".+".join(map(re.escape, fixed)), table))

    def stored_outputs(self, name: str, context: Context) -> tuple[Output, ...]:
        from strandline.layers.records import tables_of

        if not self.table_template:
            return self.outputs(name)
        return tuple(map(TableOutput, sorted(tables_of(name, context.database.stamps()))))

    def source_in(self, project: Project) -> LayerSource:
        source = project.source(self.source, Source)
        if isinstance(source, LayerService):
            return source
        if source.type == "urls":  # By its type, so that other layers do not import HTTP.
            from strandline.layers.web_files import WebFiles

            if (urls := cast("Urls", source)).url:
                raise invalid("has a dated 'url'. For a layer, list the files as 'urls'.", "source")
            return WebFiles(urls)
        return project.source(source, Files)

    def check(self, name: str, project: Project) -> None:
        self.source_in(project)
        check_table_of(name, self, project)

    @classmethod
    def plan(cls, products: Mapping[str, Self], plan: Plan) -> None:
        from strandline.layers.planning import plan_layers

        plan_layers(products, plan)

    @classmethod
    def execute(cls, products: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        from strandline.layers.actions import load

        return load(products, task, context)

    def verify(self, name: str, inspection: Inspection) -> None:
        from strandline.layers.checks import TableCheck

        context = inspection.context
        tables = self.stored_outputs(name, context)
        inspection.check_outputs(name, [table for table in tables if table.exists(context)])
        for table in tables:
            inspection.findings += TableCheck(name, self, table.name, context).findings()

    def accept(self, name: str, context: Context) -> str | None:
        from strandline.layers.checks import TableCheck

        tables = self.stored_outputs(name, context)
        done = (TableCheck(name, self, table.name, context).accept_losses() for table in tables)
        return "; ".join(filter(None, done)) or None

    def adopt(self, name: str, former: str, context: Context) -> str:
        from strandline.layers.renaming import rename

        return rename(name, former, self, context)
