"""Reads the table of a layer that a derived product takes as an input."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from strandline.errors import ProjectError
from strandline.settings import fingerprint, invalid, suggest
from strandline.store.database.names import column_name
from strandline.store.database.schema import stored_name

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from strandline.core.context import Context
    from strandline.core.project import Project


def check_layer(name: str, project: Project, *key: str) -> None:
    """Raise `invalid(...)` unless `name` is a layer."""
    layers = [each for each, product in project.products.items() if product.type == "layer"]
    if name not in layers:
        raise invalid(f"there is no layer '{name}'. {suggest(name, layers)}", *key)


def revisions(names: Iterable[str], context: Context) -> str:
    """A digest that changes when the table of any of these products does."""
    stamps = (context.database.stamp(stored_name(name)) for name in names)
    return fingerprint([stamp and stamp.revision for stamp in stamps])


def read_layer(
    name: str, columns: Mapping[str, str], context: Context
) -> tuple[NDArray[Any], dict[str, list[Any]]]:
    """A layer's shapes in WGS84, and its `columns`, under the keys that name them."""
    import numpy as np
    import pyproj
    import shapely

    from strandline.store.database.features import FeatureStream

    if not context.database.exists(stored_name(name)):
        raise ProjectError(f"the layer '{name}' has no table. Run it first.")
    features = FeatureStream.of(context.database, stored_name(name))
    if not (geometry := features.table.geometry):
        raise ProjectError(f"the layer '{name}' has no geometry. Give it coordinates.")
    stored = {key: column_name(column) for key, column in columns.items()}
    for key, column in stored.items():
        if column not in features.kinds:
            raise ProjectError(
                f"'{key}': the layer '{name}' has no column '{columns[key]}'. "
                f"{suggest(column, features.table.columns)}"
            )
    parts, values = [np.empty(0, object)], {key: [] for key in columns}  # type: ignore[var-annotated]
    for batch in features.batches(geometry.column, *stored.values()):
        parts.append(shapely.from_wkb(batch[geometry.column].to_numpy(zero_copy_only=False)))
        for key, column in stored.items():
            values[key] += batch[column].to_pylist()
    shapes = np.concatenate(parts)
    if features.crs != "EPSG:4326":
        to_wgs84 = pyproj.Transformer.from_crs(features.crs, 4326, always_xy=True).transform
        shapes = shapely.transform(shapes, to_wgs84, interleaved=False)  # type: ignore[arg-type]
    return shapes, values


def places(shapes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The longitude and latitude of each shape's centre, or NaN where there is no shape."""
    import shapely

    west, south, east, north = shapely.bounds(shapes).T
    return (west + east) / 2, (south + north) / 2
