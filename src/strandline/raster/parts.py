"""Cuts a grid into parts whose medians are taken in turn, so that scratch stays bounded."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

from strandline.raster.canvas import Position
from strandline.raster.grid import TILE, Grid
from strandline.raster.scene import Scene
from strandline.raster.warp import SOURCE_BLOCK
from strandline.raster.warp_choice import warp_of

STACK_BUDGET = 2 << 30
"""The most bytes that wait for a median at once, unless one tile has more."""

_SIDE = SOURCE_BLOCK // TILE
_GROUPS: tuple[Callable[[Position], int | Position], ...] = (
    lambda tile: tile[0] // _SIDE,
    lambda tile: tile[1] // _SIDE,
    lambda tile: tile,
)
"""Rows of a file's usual blocks, then blocks, then tiles. Cut so, few blocks are read twice."""


def pixel_bytes(scene: Scene) -> int:
    """The bytes that a scene and its later steps stack on one pixel of a grid."""
    layout = scene.layout
    return (1 + len(scene.later_steps)) * len(layout.bands) * layout.work_dtype.itemsize


def may_pass_budget(scene: Scene, grid: Grid, count: int) -> bool:
    """Whether `count` scenes of this one's size may stack more than the budget on a grid."""
    room = STACK_BUDGET / (count * pixel_bytes(scene))
    if grid.window.area <= room:
        return False
    return scene.window.area > room * math.prod(warp_of(scene, grid).spread)


def parts(sizes: Mapping[Position, int]) -> list[frozenset[Position]]:
    """Group tiles, given the bytes that each will stack, into parts within the budget."""

    def cut(tiles: Sequence[Position], level: int) -> Iterator[list[Position]]:
        part, room = list[Position](), STACK_BUDGET
        for _, members in groupby(sorted(tiles, key=_GROUPS[level]), _GROUPS[level]):
            size = sum(map(sizes.__getitem__, group := list(members)))
            if size > room:
                yield part
                part, room = [], STACK_BUDGET
            if size > room and len(group) > 1:
                yield from cut(group, level + 1)
            else:
                part, room = part + group, room - size
        yield part

    return [frozenset(part) for part in cut(list(sizes), 0) if part]
