"""Delimited text: its dialect and header from the first lines, then its rows in batches."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from strandline.errors import TableError
from strandline.formats.tabular.arrays import flags, from_numpy, strings, unpacked
from strandline.formats.tabular.dialect import (
    COMMENT,
    MisquotedError,
    NumberedRow,
    find_delimiter,
    not_text,
    open_text,
    split,
    text_lines,
)
from strandline.formats.tabular.literals import EITHER_MARK
from strandline.formats.tabular.table import (
    SAMPLE_ROWS,
    RowBatch,
    TableOptions,
    TableReader,
    filled,
    find_header,
    recognised,
)

BLOCK_BYTES = 2 << 20
_SPACES_AT_END = re.compile(r'" +(?=[\r\n]*$)')
_NUMBERED = re.compile(r"#\s*\d+\s*")
_POINTED = re.compile(r"[-+]?\d*\.\d+")
_HUNDREDS = re.compile(r"[-+]?[1-9]\d\d")


class DelimitedReader(TableReader):
    """Reads CSV and other delimited text.

    Arrow parses for as long as it would agree with the csv module, which parses the rest.
    """

    def __init__(self, path: Path, name: str, options: TableOptions) -> None:
        super().__init__(name, options)
        self.path = path
        lines = self._head()
        self.comments = [(at, line) for at, line in enumerate(lines, 1) if COMMENT.match(line)]
        """The comment lines near the top, with their numbers."""
        bare = ["\n" if COMMENT.match(line) else line for line in lines]
        self.delimiter = options.delimiter or find_delimiter([x for x in bare if x.strip()])
        head = next((line for line in reversed(bare) if line.strip()), "")
        self._padded = head.count(self.delimiter) == head.count(self.delimiter + " ") > 0
        records = split(bare, self.delimiter, self._padded, strict=False)
        sample = [record for record in records if record[1]]
        header = find_header(sample, options)
        line, cells = self._adopt(self._commented_header(header, sample) or header, sample)
        self._skip = line + sum(len(re.findall(r"\r\n?|\n", cell)) for cell in cells)
        if self.delimiter == ";" and not options.decimal and self.spelling.decimal == ".":
            self._refuse_doubtful_points([row for at, row in sample if at > line])

    def _refuse_doubtful_points(self, rows: list[list[str]]) -> None:
        """Semicolons go with decimal commas, so 1.020 beside 998 may well be a thousand."""
        columns = [[cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue="")]
        pointed = [[cell for cell in column if _POINTED.fullmatch(cell)] for column in columns]
        if not all(EITHER_MARK.fullmatch(cell) for column in pointed for cell in column):
            return
        for name, column, doubtful in zip(self.names, columns, pointed, strict=False):
            if doubtful and any(map(_HUNDREDS.fullmatch, column)):
                raise TableError(
                    f"{self.name}: in column '{name}', the point of '{doubtful[0]}' may mark "
                    "thousands or decimals. Set 'decimal' to ',' for thousands, or else to '.'."
                )

    def _head(self) -> list[str]:
        lines: list[str] = []
        wanted = SAMPLE_ROWS + (self.options.header_line or 0)
        with closing(text_lines(self.path, self.name, self.options.encoding)) as every:
            for line in every:
                lines.append(line)
                wanted -= not COMMENT.match(line)
                if not wanted or len(lines) > 100_000:
                    break
        if lines and "\0" in lines[0]:
            raise TableError(not_text(self.name, self.options.encoding))
        return lines

    def _commented_header(
        self, header: NumberedRow | None, sample: list[NumberedRow]
    ) -> NumberedRow | None:
        """A header written as a comment, such as `# lon,lat` or NOAA's `# data_fields: site`."""
        if header and (recognised(header[1], self.options) or self.options.header_line):
            return None
        width = max((len(cells) for _, cells in sample[:5]), default=0)
        for line, comment in reversed(self.comments):
            text = re.sub(r"^#+ *(\w+: +)?", "", comment)
            cells = next(split([text], self.delimiter, self._padded, strict=False))[1]
            if line == self.options.header_line:
                return line, cells
            above = not sample or line < sample[0][0]
            if above and len(cells) == width and (recognised(cells, self.options) or not header):
                return line, cells
        return None

    def rows(self) -> Iterator[RowBatch]:
        done = 0
        if self.delimiter != " " and not self._padded and self._is_well_quoted:
            try:
                for batch in self._batches():
                    if _may_hold_comments(batch):
                        break
                    yield _without_blank_rows(batch, done)
                    done += batch.num_rows
                else:
                    return
            except (pa.ArrowInvalid, UnicodeError):
                pass
        yield from self._gather(self._checked(done))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        encoding = self.options.encoding
        with pa.OSFile(str(self.path)) as file:
            options = {
                "read_options": pa.csv.ReadOptions(
                    column_names=self.names,
                    skip_rows=self._skip,
                    block_size=BLOCK_BYTES,
                    use_threads=False,
                    encoding="utf8" if encoding in (None, "utf-8-sig") else encoding,
                ),
                "parse_options": pa.csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=True
                ),
                "convert_options": pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            }
            if file.size() <= BLOCK_BYTES:
                yield from pa.csv.read_csv(file, **options).to_batches()
                return
        # Each column of each batch has a fixed cost, so a wide file needs more rows at once.
        # Arrow is slower on larger blocks, which do not fit in the processor's cache.
        blocks = iter(pa.csv.open_csv(pa.OSFile(str(self.path)), **options))
        while some := list(islice(blocks, min(1 + len(self.names) // 128, 8))):
            yield pa.concat_batches(some) if len(some) > 1 else some[0]

    @cached_property
    def _is_well_quoted(self) -> bool:
        """Whether every quote is as RFC 4180 has it, so that Arrow can be trusted with the file.

        Arrow drops the quotes of `"big" well`, and takes an unclosed one for a long value.
        """
        end = rf"\x{ord(self.delimiter):02x}\r\n"
        field = f'(?:"(?:[^"]|"")*"|[^"{end}][^{end}]*|)'
        whole = f"^(?:{field}[{end}])*{field}$"

        def fits(text: str) -> bool:
            return '"' not in text or pc.match_substring_regex(strings([text]), whole)[0].as_py()

        opening = ""
        with open_text(self.path, self.name, self.options.encoding) as file:
            deque(islice(file, self._skip), maxlen=0)
            while block := file.read(BLOCK_BYTES) + file.readline():
                if fits(text := opening + block):
                    opening = ""
                elif fits(text + '"'):  # A value goes on in the next block.
                    opening = '"'
                else:
                    return False
        return not opening

    def _records(self, strict: bool = True) -> Iterator[NumberedRow]:
        """The records below the header. Their positions are the ordinals, as Arrow counts."""
        with closing(text_lines(self.path, self.name, self.options.encoding)) as lines:
            below: Iterable[str] = islice(lines, self._skip, None)
            if strict and self.delimiter != " " and not self._is_well_quoted:
                below = (_SPACES_AT_END.sub('"', line) for line in below)
            try:
                for line, cells in split(below, self.delimiter, self._padded, strict):
                    if cells:
                        yield line + self._skip, cells
            except MisquotedError as error:
                raise error.explained(self.name, self._skip) from None

    def _checked(self, start: int) -> Iterator[tuple[int, list[str], str | None]]:
        """The ordinal, cells and fault of each row from `start` on, less blanks and comments."""
        width = len(self.names)
        needed = max(at for at, name in enumerate(self.names, 1) if name not in self.unnamed)
        short: list[int] = []
        comments: list[int] = []
        for ordinal, (line, cells) in islice(enumerate(self._records()), start, None):
            fault = None
            if not "".join(cells).strip():
                continue
            if COMMENT.match(cells[0]) and (len(cells) != width or filled(cells) == 1):
                if self._is_comment(cells):
                    comments.append(line)
                    continue
                if len(cells) != width or not _NUMBERED.fullmatch(cells[0]):
                    fault = (
                        f"starts with '{cells[0][:60]}' and fills {filled(cells)} of {width} "
                        "fields, so it may be a comment or a row. Start a comment with '# ' and "
                        "a word, or give a row all of its fields."
                    )
            elif len(cells) > width and filled(cells[width:]):
                fault = (
                    f"has {len(cells)} fields under {width} column names, the last being "
                    f"'{cells[-1][:60]}'. Quote values that hold '{self.delimiter}'."
                )
            elif len(cells) < needed and (len(cells) == 1 or self.delimiter == " "):
                fault = (
                    f"has {len(cells)} of {width} fields, starting '{cells[0][:60]}'. "
                    "Complete it, remove it, or start it with '# '."
                )
            elif len(cells) < needed:
                short.append(line)
            yield ordinal, cells, fault
        for lines, what in ((short, "end early, and are padded"), (comments, "are comments")):
            if lines:
                listed = ", ".join(map(str, lines[:5])) + ("..." if len(lines) > 5 else "")
                self.notes[what] = f"{len(lines):,} line(s) {what}: {listed}."

    def _is_comment(self, cells: list[str]) -> bool:
        """Whether a line that starts with #, and is no full row, can only be a comment."""
        if _NUMBERED.fullmatch(cells[0]):
            return False
        if cells[0] == "#":
            return self.delimiter == " " or filled(cells) == 1
        return len(cells) == 1 or cells[0][1] in "# \t"

    def locate(self, ordinals: Sequence[int]) -> list[str]:
        wanted = set(ordinals)
        records = islice(enumerate(self._records(strict=False)), max(wanted, default=-1) + 1)
        lines = {ordinal: line for ordinal, (line, _) in records if ordinal in wanted}
        return [f"line {lines[ordinal]}" for ordinal in ordinals]


def _may_hold_comments(batch: pa.RecordBatch) -> bool:
    offsets, data = unpacked(batch.column(0))
    return bool((data[offsets[:-1][np.diff(offsets) > 0]] == ord("#")).any())


def _without_blank_rows(batch: pa.RecordBatch, start: int) -> RowBatch:
    ordinals = np.arange(start, start + batch.num_rows)
    if all(column.null_count for column in batch.columns):
        kept = np.logical_or.reduce([flags(column.is_valid()) for column in batch.columns])
        batch, ordinals = batch.filter(from_numpy(kept)), ordinals[kept]
    return RowBatch(batch.columns, ordinals)
