"""Reads a zonal product's zones from a table of the project, or from a file."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
import shapely

from strandline.errors import StrandlineError
from strandline.formats import wkb_arrays
from strandline.formats.tabular.arrays import from_numpy, strings
from strandline.formats.tabular.names import find_column
from strandline.formats.tabular.types import ColumnType, arrow_type
from strandline.formats.vector.features import ReadSettings
from strandline.raster.crs import LONLAT, Array, near_longitude, transformer
from strandline.settings import fingerprint, suggest
from strandline.store.database.features import FeatureStream
from strandline.tasks import some_of
from strandline.tasks.scratch import scratch_folder
from strandline.zonal.shapes import mended

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.zonal.product import Zonal

_AT_ONCE = 5000


class _InOwnCrs(ReadSettings):
    """A straight edge stays straight only in the CRS that it was drawn in."""

    keeps_crs: ClassVar[bool] = True


@dataclass(frozen=True)
class Zones:
    """Zones, each with its key and its geometry as WKB."""

    keys: pa.Array
    kind: ColumnType
    """The type of the keys."""
    wkb: pa.Array
    crs: str

    def __len__(self) -> int:
        return len(self.keys)

    def only(self, wanted: list[bool]) -> Zones:
        if all(wanted):
            return self
        mask = from_numpy(np.array(wanted))
        return Zones(self.keys.filter(mask), self.kind, self.wkb.filter(mask), self.crs)

    def shapes(self) -> Iterator[tuple[int, Array]]:
        """The mended shapes, a few thousand at a time, each time with the number of the first."""
        for first in range(0, len(self), _AT_ONCE):
            shapes = shapely.from_wkb(
                self.wkb[first : first + _AT_ONCE].to_pylist(), on_invalid="fix"
            )
            yield first, mended(np.asarray(shapes, object), self.crs)

    @cached_property
    def outlines(self) -> dict[str, str]:
        """A digest of each zone's geometry, by its key as text."""
        # A layer promotes all its polygons once it gains a multipolygon.
        shapes, crs = wkb_arrays.promoted(self.wkb).to_pylist(), self.crs.encode()
        digests = (hashlib.sha256(crs + (each or b"")).hexdigest()[:12] for each in shapes)
        return dict(zip(map(str, self.keys.to_pylist()), digests, strict=True))

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.outlines)

    @cached_property
    def columns(self) -> tuple[pa.Array, pa.Array]:
        """Each zone's digest, and a point inside it in WGS84."""
        inside = [shapely.bounds(shapely.point_on_surface(each)) for _, each in self.shapes()]
        x, y = transformer(self.crs, LONLAT)(*np.concatenate(inside).T[:2].copy())
        x = np.where(np.abs(x) > 180, near_longitude(x, 0), x)
        return strings(list(self.outlines.values())), wkb_arrays.from_points(x, y)


def read_zones(product: Zonal, context: Context) -> Zones:
    if product.zones_file:
        from strandline.formats.vector.assembly import read_features

        with scratch_folder(context.scratch_root) as scratch:
            path = Path(product.zones_file)
            features = read_features(path, path.name, _InOwnCrs(), scratch)
            column = _key_column(product, features.columns)
            batches = (each.select([column, each.num_columns - 1]) for each in features.batches())
            return _checked(product, batches, features.columns[column], features.crs)
    table = product.zones_table(context.project)
    if not context.database.exists(table):
        raise StrandlineError(f"'{product.zones}' has stored no zones yet. Run it first.")
    stream = FeatureStream.of(context.database, table)
    if not (stream.table.geometry and stream.crs):
        raise StrandlineError(f"'{product.zones}' has no geometry. Give polygons or points.")
    # Not its id, which a reload can give to another zone.
    column = _key_column(product, stream.table.columns)
    stored = stream.batches(column, stream.table.geometry.column)
    return _checked(product, stored, stream.kinds[column], stream.crs)


def _key_column(product: Zonal, columns: Iterable[str]) -> str:
    names = list(columns)
    if found := find_column([product.key], names):
        return found
    raise StrandlineError(
        f"'key' names '{product.key}', which is not a column of {product.zones_name}. "
        + suggest(product.key, names)
    )


def _checked(
    product: Zonal, batches: Iterable[pa.RecordBatch], kind: ColumnType, crs: str
) -> Zones:
    def refuse(problem: str, keys: list[Any], advice: str) -> None:
        if keys:
            listed = some_of([str(key) for key in keys])
            raise StrandlineError(f"{product.zones_name} has {problem} ({listed}). {advice}")

    found = list(batches)
    if not sum(map(len, found)):
        raise StrandlineError(f"{product.zones_name} holds no zones, so nothing is changed.")
    keys, wkb = (pa.concat_arrays([batch.column(at) for batch in found]) for at in (0, 1))
    if wkb.null_count == len(wkb):
        raise StrandlineError(f"{product.zones_name} has no geometry. Give polygons or points.")
    if keys.null_count:
        raise StrandlineError(
            f"{keys.null_count:,} zone(s) of {product.zones_name} have no {product.key}. Fill it "
            "in, or choose another 'key'."
        )
    if kind == "float" and all(each.is_integer() for each in keys.to_pylist()):
        kind = "int"
    kind = "int" if kind == "int" else "text"
    zones = Zones(keys.cast(arrow_type(kind)), kind, wkb.cast(pa.binary()), crs)
    listed = zones.keys.to_pylist()
    refuse(
        f"several zones with the same {product.key}",
        [key for key, count in Counter(listed).items() if count > 1],
        "Merge them into a multipolygon, or choose another 'key'.",
    )
    codes = wkb_arrays.type_codes(zones.wkb) % 1000
    suspects = np.flatnonzero(np.isin(codes, (2, 5, 7))).tolist()
    refuse(
        "lines",
        [listed[at] for at in suspects if _is_line(zones.wkb[at].as_py())],
        "A zone is a polygon or a point: buffer them.",
    )
    return zones


def _is_line(wkb: bytes) -> bool:
    return bool(shapely.get_dimensions(shapely.from_wkb(wkb)) == 1)
