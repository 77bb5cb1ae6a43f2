"""Works out a mosaic's grid from its scenes, where the settings leave parts of it open."""

from __future__ import annotations

from dataclasses import dataclass, field

from strandline.errors import StrandlineError
from strandline.mosaics.area import bounds_of
from strandline.mosaics.recipe import GridSettings
from strandline.raster import extent
from strandline.raster.grid import Bounds, Grid, Window
from strandline.raster.scene import Scene
from strandline.sources.areas import Area

_MOST_GROWTH, _LARGE = 100**2, 10**9
"""An output past both this growth in pixels and this size is taken for a slip in units."""


class StartOver(Exception):
    """Raised when what is painted is wrong. The builder keeps what it learned, and repaints."""


@dataclass(slots=True)
class GridResolver:
    """Completes a declared grid: CRS and pixel size from the first scene, bounds from all."""

    declared: GridSettings
    area: Area | None = None
    _lattice: Grid | None = None
    _extents: list[Bounds] = field(default_factory=list)
    _source_pixels: int = 0

    def add(self, scene: Scene) -> None:
        if self._lattice is None:
            crs, size = self.declared.crs or extent.natural_crs(scene), self.declared.resolution
            lattice = Grid(crs, 0.0, 0.0, size, size, 1, 1) if size else None
            self._lattice = lattice or extent.natural_lattice(scene, crs)
        if not (self.declared.bounds or self.area):
            self._extents.append(extent.scene_bounds(scene, self._lattice.crs))
            self._source_pixels += scene.window.area

    def grid(self) -> Grid:
        """Return the grid for the scenes added so far."""
        lattice = self._lattice
        assert lattice
        if bounds := self.declared.extent():
            return Grid.covering(lattice.crs, bounds, (lattice.cell_width, lattice.cell_height))
        if self.area:
            around = bounds_of(self.area.shape_in(lattice.crs), lattice.crs)
            return lattice.cut(lattice.window_around(around)).checked()
        painted = sum(lattice.window_around(each).area for each in self._extents)
        if painted > max(_LARGE, _MOST_GROWTH * self._source_pixels):
            raise StrandlineError(
                f"{self._source_pixels:,} pixels would become {painted:,}. Check that 'resolution' "
                "is in the units of the CRS; if you mean it, declare 'bounds' too."
            )
        around = extent.enclosing(self._extents, lattice.crs)
        return lattice.cut(lattice.window_around(around)).checked()

    def part_of(self, room: Grid) -> Window:
        """The part of an open-ended grid that holds the scenes."""
        top, left, bottom, right = zip(*map(room.window_around, self._extents), strict=True)
        if min(left) < 0 or max(right) > room.width:  # In degrees: it runs on round the globe.
            left, right = (0,), (room.width,)
        return Window(min(top), min(left), max(bottom), max(right)).intersection(room.window)
