"""The base of every vector format's reader, which yields chunks of raw rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from strandline.errors import LayerError
from strandline.formats.tabular.literals import Spelling
from strandline.formats.tabular.names import column_key
from strandline.settings import suggest
from strandline.tasks.prefetching import prefetched

T = TypeVar("T")
LARGE_BYTES = 4 << 20

if TYPE_CHECKING:
    import pyarrow as pa

    from strandline.formats.tabular.arrays import Numbers
    from strandline.formats.tabular.inference import Column
    from strandline.formats.vector.features import ReadSettings

LONLAT = "EPSG:4326"
MAX_COLUMNS = 2000
"""The most attributes that a file may have. No database that we write takes more."""


LIST_LAYERS = "\0"
"""As `layer`, it makes a reader raise `LayersFound` at the point where it would choose one."""


class LayersFound(Exception):
    """The names of a file's layers."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)


class Points(NamedTuple):
    """Coordinates from columns. A row with NaN has no geometry."""

    x: Numbers
    y: Numbers
    z: Numbers | None = None


@dataclass
class Chunk:
    """Consecutive rows of a file, before their types and geometries are checked."""

    columns: dict[str, Column]
    geometry: pa.Array | Points | Callable[[], pa.Array]
    """WKB, points, or a function that gives WKB and runs while the next chunk is parsed."""
    ordinals: Numbers
    """The rows' numbers, for `VectorReader.locate`."""
    faults: dict[int, str] = field(default_factory=dict)
    """By position, the bad rows: what is wrong, and the fix."""
    given_geometry: Callable[[int], object] | None = None
    """By position, the geometry as the file has it, where `geometry` may have lost it."""


class VectorReader(ABC):
    """Reads one layer of one file. `chunks` starts from the first row at each call."""

    writes_iso: ClassVar[bool] = True
    """Whether the reader's WKB is known to be little-endian ISO, and needs no rewriting."""

    def __init__(self, path: Path, name: str, settings: ReadSettings, scratch: Path) -> None:
        self.path = path
        self.name = name
        self.settings = settings
        self.scratch = scratch
        self.crs: str | None = None
        """The CRS that the file states. GeoJSON may state it after its last feature."""
        self.notes: dict[str, str] = {}
        """Notes for the report, by topic, so that a second pass repeats none."""
        self.names: list[str] = []
        """The columns that are known before any row is read."""
        self.optional: set[str] = set()
        """Columns that are left out if they are empty."""
        self.renamed: dict[str, str] = {}
        """The final names of columns whose name depends on what else turns up."""
        self.is_spatial = settings.geometry_type != "None"
        """False for a plain table. Its chunks' geometries are ignored."""
        self.spelling = Spelling(date_format=settings.date_format)

    def prefetched(self, items: Iterator[T], depth: int = 1) -> Generator[T, None, None]:
        """Compute `items` ahead in a thread, if the file is large enough to repay one."""
        return prefetched(items, depth if self.path.stat().st_size >= LARGE_BYTES else 0)

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    def locate(self, ordinals: Sequence[int]) -> list[str]:
        """Describe where rows are in the file, for messages."""
        return [f"feature {ordinal + 1}" for ordinal in ordinals]

    def within_limit(self, keys: dict[str, None], count: int) -> dict[str, None]:
        """The `keys` to make columns of. Beyond MAX_COLUMNS in all, only the selected ones."""
        if count <= MAX_COLUMNS:
            return keys
        if self.settings.select is None:
            raise self.error(
                f"it has too many columns: at least {count:,}, and the limit is {MAX_COLUMNS:,}. "
                "Name those that are wanted in 'select'."
            )
        wanted = set(map(column_key, self.settings.select))
        where = (self.settings.where or "").lower()
        return {
            key: None
            for key in keys
            if column_key(key) in wanted or key.lower() in where or key.startswith("\0")
        }

    def error(self, problem: str) -> LayerError:
        return LayerError(f"{self.name}: {problem}")


def choose_layer(name: str, layers: Sequence[str], wanted: str | None) -> str:
    """The layer to read: the `wanted` one, or a file's only layer whatever its name."""
    if layers and wanted == LIST_LAYERS:
        raise LayersFound(layers)
    if len(layers) == 1:
        return layers[0]
    if not layers:
        raise LayerError(f"{name} holds no vector layer. Leave it out with 'match'.")
    if wanted is None:
        raise LayerError(
            f"{name} has several layers: {', '.join(layers)}. "
            "Set 'layer' to one, or put {layer} in 'table_template'."
        )
    for layer in sorted(layers, key=lambda layer: layer != wanted):
        if layer.lower() == wanted.lower():
            return layer
    raise LayerError(f"{name} has no layer '{wanted}'. {suggest(wanted, layers)}")
