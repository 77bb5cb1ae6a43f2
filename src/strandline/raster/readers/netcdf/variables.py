"""Finds the variables that lie on a grid, and their axes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from strandline.errors import GranuleError
from strandline.raster.grid import MAX_SIDE
from strandline.raster.readers.netcdf.files import text
from strandline.raster.readers.netcdf.times import is_time
from strandline.raster.scene import check_size
from strandline.settings import suggest

# Each is tried on an axis's units, its standard name and its own name.
LONGITUDE = re.compile(r"degrees?[_ ]?e(?:ast)?|lon|longitude", re.IGNORECASE)
LATITUDE = re.compile(r"degrees?[_ ]?n(?:orth)?|lat|latitude", re.IGNORECASE)
_X, _Y = (
    re.compile(
        rf"{degrees.pattern}|{letter}(?:c|grid|dim|_?coordinates)?|{others}"
        rf"|projection_{letter}_(?:angular_)?coordinate",
        re.IGNORECASE,
    )
    for letter, degrees, others in (
        ("x", LONGITUDE, "easting|grid_longitude|rlon"),
        ("y", LATITUDE, "northing|grid_latitude|rlat"),
    )
)


@dataclass(frozen=True, slots=True)
class GridVariable:
    """A variable of an open file, with the positions of its x and y among its dimensions."""

    name: str
    data: Any
    x: Any
    y: Any
    """Its 1-D axes. Both are None if it has only `positions`."""
    x_at: int
    y_at: int
    positions: tuple[Any, Any] | None
    """Its 2-D longitudes and latitudes, if it has them."""

    def __post_init__(self) -> None:
        shape, chunk = self.data.shape, self.data.chunking()
        block = math.prod(chunk) * self.data.dtype.itemsize if isinstance(chunk, list) else 0
        check_size(shape[self.x_at], shape[self.y_at], block)
        if max(shape) > MAX_SIDE:
            raise GranuleError(f"it claims {max(shape):,} steps, past the limit of {MAX_SIDE:,}.")


def is_a(kind: re.Pattern[str], variable: Any) -> bool:
    """Whether a variable's name, units, standard name or axis matches a pattern."""
    labels = variable.name, *(text(variable, key) for key in ("units", "standard_name", "axis"))
    return any(map(kind.fullmatch, labels))


def path_of(variable: Any) -> str:
    return f"{variable.group().path}/{variable.name}".lstrip("/")


def all_variables(group: Any) -> Iterator[Any]:
    yield from group.variables.values()
    for child in group.groups.values():
        yield from all_variables(child)


def variables_near(variable: Any) -> list[Any]:
    """Return the variables that may describe this one, those of the nearest group first."""
    group, found = variable.group(), {}
    while group is not None:
        for each in (*group.variables.values(), *all_variables(group)):
            found[id(each)] = each
        group = group.parent
    return list(found.values())


def variables_along(variable: Any, position: int, others: Sequence[Any]) -> list[Any]:
    """Return the 1-D variables on one of a variable's dimensions, its namesake first."""
    dimension = variable.get_dims()[position]
    # Plain HDF5 names no dimensions, so only their lengths can tell.
    is_unnamed = dimension.name.startswith("phony_dim_")
    found = [
        each
        for each in others
        if each.ndim == 1
        and (each.size == dimension.size if is_unnamed else each.get_dims()[0] is dimension)
    ]
    return sorted(found, key=lambda each: each.name != dimension.name)


def is_numeric(variable: Any) -> bool:
    return isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "iuf"


def _gridded(variable: Any) -> GridVariable | None:
    if variable.ndim < 2 or not is_numeric(variable):
        return None
    near = [each for each in variables_near(variable) if is_numeric(each)]
    others, swath = [each for each in near if each.ndim == 1], _on_swath(variable, near)
    axes = [
        (at, each)
        for at in reversed(range(variable.ndim))
        for each in variables_along(variable, at, others)
    ]
    for x_at, x in axes:
        if is_a(_X, x):
            for y_at, y in axes:
                if y_at != x_at and is_a(_Y, y):
                    is_alike = swath and (swath.x_at, swath.y_at) == (x_at, y_at)
                    positions = swath.positions if swath and is_alike else None
                    return GridVariable(path_of(variable), variable, x, y, x_at, y_at, positions)
    return swath


def _on_swath(variable: Any, near: Sequence[Any]) -> GridVariable | None:
    """Find a variable's 2-D longitudes and latitudes: those that it lists, or else the nearest."""
    listed = [name.rpartition("/")[2] for name in text(variable, "coordinates").split()]

    def ranked(kind: re.Pattern[str]) -> list[Any]:
        found = [each for each in near if each.ndim > 1 and is_a(kind, each)]
        return sorted(
            found,
            key=lambda each: (
                each.name not in listed,
                not kind.fullmatch(text(each, "standard_name")),
                not kind.fullmatch(each.name),
            ),
        )

    for lon in ranked(LONGITUDE):
        if where := _dimensions_of(lon, variable):
            for lat in ranked(LATITUDE):
                if lat is not lon and _dimensions_of(lat, variable) == where:
                    y_at, x_at = where
                    name = path_of(variable)
                    return GridVariable(name, variable, None, None, x_at, y_at, (lon, lat))
    return None


def _dimensions_of(position: Any, variable: Any) -> tuple[int, int] | None:
    """Return where the rows and columns of 2-D positions are among a variable's dimensions."""
    names, sizes = position.dimensions[-2:], position.shape[-2:]
    own = list(zip(variable.dimensions, variable.shape, strict=True))
    wanted = list(zip(names, sizes, strict=True))
    if wanted[0] != wanted[1] and all(each in own for each in wanted):
        return own.index(wanted[0]), own.index(wanted[1])
    # Plain HDF5 names no dimensions, and NASA's ocean colour files name the columns twice.
    for at in reversed(range(variable.ndim - 1)):
        is_named_alike = names[0] == own[at][0] or names[0].startswith("phony_dim_")
        if is_named_alike and variable.shape[at : at + 2] == sizes:
            return at, at + 1
    return None


def _is_position(variable: Any) -> bool:
    return is_a(LONGITUDE, variable) or is_a(LATITUDE, variable)


def grids(dataset: Any) -> list[GridVariable]:
    """Return every variable on a grid or a swath. Raise GranuleError if there is none."""
    variables = list(all_variables(dataset))
    bounds = {text(each, "bounds") for each in variables}
    found = [
        grid
        for each in variables
        if not (_is_position(each) or each.name in bounds) and (grid := _gridded(each))
        if grid.x is not None or not is_time(each)
    ]
    if found:
        return found
    if any(each.ndim > 1 and _is_position(each) for each in variables):
        raise GranuleError(
            "it has 2-D longitudes or latitudes, but no variable with one of each for every pixel. "
            "Write them at the variable's full size."
        )
    raise GranuleError(
        "it has no variable with x and y, or longitude and latitude, axes. Add their coordinates."
    )


def choose(dataset: Any, names: Sequence[str] | None) -> list[GridVariable]:
    """Return the named variables, or with no names the file's only gridded one."""
    if names:
        return [_named(dataset, name) for name in names]
    found = grids(dataset)
    found = [each for each in found if each.x is not None] or found
    if len(found) > 1:
        choices = ", ".join(each.name for each in found)
        raise GranuleError(f"it has several variables. Set 'variable' to one of: {choices}.")
    return found


def _named(dataset: Any, name: str) -> GridVariable:
    variables = list(all_variables(dataset))
    named = [each for each in variables if path_of(each) == name.lstrip("/")] or [
        each for each in variables if each.name == name
    ]
    if len(named) > 1:
        choices = ", ".join(map(path_of, named))
        raise GranuleError(f"it has several '{name}'. Set 'variable' to one of: {choices}.")
    if named and (found := _gridded(named[0])):
        return found
    advice = suggest(name, [each.name for each in grids(dataset)])
    raise GranuleError(f"it has no variable '{name}' on a grid or a swath. {advice}")
