"""The `table` source: readings in delimited files, workbooks and loggers' exports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from strandline.formats.tabular.settings import Delimiter, Encoding
from strandline.series.sources.table.role_names import Role
from strandline.settings import Location, invalid
from strandline.sources.files import Files
from strandline.sources.readings import FileSource, Part, ReadingsFile, Texts

if TYPE_CHECKING:
    from strandline.formats.tabular.table import TableReader

SUFFIXES = (".csv", ".tsv", ".psv", ".txt", ".rdb", ".dat", ".xlsx", ".xlsm", ".mon", ".xle")


class TableFiles(FileSource):
    """Files with a reading to a row, or with a column for each parameter."""

    type: Literal["table"] = Field(description="The kind of source.")
    path: Location = Field(
        description="A folder or a bucket prefix, searched at any depth, or a single file."
    )
    match: str | tuple[str, ...] | None = Field(
        None, description="A glob, or a list of them. Default: every file of a known format."
    )
    regex: str | None = Field(None, description="In place of `match`: a regular expression.")
    anonymous: bool = Field(False, description="Read a public bucket with no credentials.")
    columns: dict[Role, str] = Field(
        {}, description="The header of each column that is not named as we name it."
    )
    ignore: Texts = Field((), description="The headers of columns that are not to be read.")
    site: str | None = Field(None, description="The site of files that have no column for it.")
    crs: str | None = Field(None, description="Of the coordinates. Default: WGS84.")
    datum: str | None = Field(
        None, description="What water levels are measured from: ground, casing, NAVD88, ..."
    )
    sheet: str | None = Field(None, description="The sheet, in a workbook that has several.")
    delimiter: Delimiter | None = Field(
        None, description="What separates fields. Default: found from the file."
    )
    header_line: int | None = Field(
        None, ge=1, description="The line or row of column names. Default: found from the file."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark. Default: found from the file."
    )
    date_format: str | None = Field(
        None, description="How dates that could be read two ways are written, such as %d/%m/%Y."
    )
    encoding: Encoding | None = Field(None, description="The text encoding. Default: UTF-8.")
    _outputs: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.date_format not in (None, "excel") and "%y" not in str(self.date_format).lower():
            raise invalid("takes strptime codes with a year, as %d/%m/%Y, or excel.", "date_format")
        self._folder()  # Making it checks the patterns.
        return self

    def avoid(self, outputs: tuple[str, ...]) -> None:
        self._outputs = outputs

    def _folder(self) -> Files:
        keys = ("path", "match", "regex", "anonymous")
        folder = Files(type="files", **{key: getattr(self, key) for key in keys})
        folder.avoid(self._outputs)
        return folder

    def ends_mid_line(self, file: ReadingsFile) -> bool:
        if not file.size or file.name.lower().endswith((".xlsx", ".xlsm", ".xle", ".zip")):
            return False
        store, entry = self._folder().locate(file.handle)
        return not {*store.read(entry.key, max(0, file.size - 2), 2)} & {*b"\r\n"}

    def would_list(self, name: str) -> bool:
        return self._folder().matches(name)

    def files(self) -> Sequence[ReadingsFile]:
        assets = [asset for _, asset in self._folder().entries()]
        listed = self.site_list if isinstance(self.site_list, str) else None
        is_chosen = bool(self.match or self.regex)
        return [
            ReadingsFile(asset.name, asset.version, asset.size, asset)
            for asset in assets
            if asset.href != listed
            and (is_chosen or asset.href == self.path or asset.name.lower().endswith(SUFFIXES))
        ]

    def read(self, file: ReadingsFile, scratch: Path) -> Iterable[Part]:
        from strandline.series.sources.table import portal
        from strandline.series.sources.table.reading import ReadingsTable

        table = self.open(file, scratch)
        if not self.columns and portal.is_from_portal(table):
            return portal.parts(self, table, scratch)
        return ReadingsTable(self, table).parts()

    def open(self, file: ReadingsFile, scratch: Path) -> TableReader:
        from strandline.series.sources.table.opening import open_table, unpacked

        path = self._folder().fetch(file.handle, scratch / PurePosixPath(file.name).name)
        is_zip = file.name.lower().endswith(".zip")
        return open_table(self, unpacked(path, file.name, scratch) if is_zip else path, file.name)
