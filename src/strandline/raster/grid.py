"""Pixel grids, windows within them, and their division into tiles."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from strandline.errors import ProjectError

TILE = 512
MAX_SIDE = 1 << 23
MAX_PIXELS = 1 << 38
"""The size limits hold for inputs and outputs alike, since every output is read back."""


class Bounds(NamedTuple):
    """A bounding box, in the units of its CRS."""

    west: float
    south: float
    east: float
    north: float


class Window(NamedTuple):
    """Rows `top` up to `bottom` and columns `left` up to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of_tile(cls, row: int, col: int) -> Window:
        return cls(row * TILE, col * TILE, (row + 1) * TILE, (col + 1) * TILE)

    @property
    def height(self) -> int:
        return max(0, self.bottom - self.top)

    @property
    def width(self) -> int:
        return max(0, self.right - self.left)

    @property
    def area(self) -> int:
        top, left, bottom, right = self
        return (bottom - top) * (right - left) if bottom > top and right > left else 0

    def intersection(self, other: Window) -> Window:
        # Spelled out, since every patch takes several, and `max` is slow.
        (top, left, bottom, right), (upper, first, lower, last) = self, other
        return Window(
            top if top > upper else upper,
            left if left > first else first,
            bottom if bottom < lower else lower,
            right if right < last else last,
        )

    def union(self, other: Window) -> Window:
        return Window(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def shifted(self, rows: int, cols: int) -> Window:
        return Window(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def grown(self, rows: int, cols: int) -> Window:
        return Window(self.top - rows, self.left - cols, self.bottom + rows, self.right + cols)

    def within(self, outer: Window) -> tuple[slice, slice]:
        """The slices that cut this window from an array that holds `outer`."""
        top, left, bottom, right = self.shifted(-outer.top, -outer.left)
        return slice(top, bottom), slice(left, right)

    def tiles(self) -> list[tuple[int, int]]:
        """Return the row and column of each tile that the window touches."""
        rows = range(self.top // TILE, -(-self.bottom // TILE))
        cols = range(self.left // TILE, -(-self.right // TILE))
        return [(row, col) for row in rows for col in cols]


@dataclass(frozen=True, slots=True)
class Grid:
    """A north-up pixel grid in a CRS. `west` and `north` are its first pixel's outer edges."""

    crs: str
    west: float
    north: float
    cell_width: float
    cell_height: float
    width: int
    height: int

    @classmethod
    def covering(cls, crs: str, bounds: Bounds, cell: tuple[float, float]) -> Grid:
        """The grid that starts at the north-west corner and holds all of the bounds."""
        width = max(1, math.ceil((bounds.east - bounds.west) / cell[0] - 1e-6))
        height = max(1, math.ceil((bounds.north - bounds.south) / cell[1] - 1e-6))
        return cls(crs, bounds.west, bounds.north, *cell, width, height).checked()

    def checked(self) -> Grid:
        """Return the grid, or raise ProjectError if it is past the size limits."""
        if max(self.width, self.height) > MAX_SIDE or self.window.area > MAX_PIXELS:
            raise ProjectError(
                f"a grid of {self.width:,} x {self.height:,} pixels is past the limit of "
                f"{MAX_SIDE:,} a side and {MAX_PIXELS:,} in all. "
                "Check that 'resolution' is in the units of the CRS."
            )
        return self

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def bounds(self) -> Bounds:
        east = self.west + self.width * self.cell_width
        return Bounds(self.west, self.north - self.height * self.cell_height, east, self.north)

    @property
    def transform(self) -> tuple[float, float, float, float, float, float]:
        """The affine coefficients, in rasterio's and STAC's order."""
        return (self.cell_width, 0.0, self.west, 0.0, -self.cell_height, self.north)

    def window_around(self, bounds: Bounds) -> Window:
        """The fewest whole pixels that hold the bounds. They may lie outside the grid."""
        top = math.floor((self.north - bounds.north) / self.cell_height + 1e-6)
        left = math.floor((bounds.west - self.west) / self.cell_width + 1e-6)
        bottom = math.ceil((self.north - bounds.south) / self.cell_height - 1e-6)
        right = math.ceil((bounds.east - self.west) / self.cell_width - 1e-6)
        return Window(top, left, max(bottom, top + 1), max(right, left + 1))

    def cut(self, window: Window) -> Grid:
        """Return the grid of a window, which may reach outside this one."""
        west = self.west + window.left * self.cell_width
        north = self.north - window.top * self.cell_height
        cell = (self.cell_width, self.cell_height)
        return Grid(self.crs, west, north, *cell, window.width, window.height)

    def levels(self) -> list[Window]:
        """Return the window of the full image, then of each overview, down to one tile."""
        levels = [self.window]
        while max(levels[-1]) > TILE:
            levels.append(Window(0, 0, -(-levels[-1].height // 2), -(-levels[-1].width // 2)))
        return levels
