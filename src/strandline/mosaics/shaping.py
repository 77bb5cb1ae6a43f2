"""What a recipe leaves to the granules: the mosaic's grid, and how its values are stored."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from strandline.errors import StrandlineError
from strandline.mosaics.recipe import GridSettings
from strandline.raster import extent
from strandline.raster.grid import Bounds, Grid, Window
from strandline.raster.scene import Layout, Scene

_MOST_GROWTH, _LARGE = 100**2, 10**9
"""An extent of so many times the scenes' pixels, and so many in all, is a slip in units."""


class StartOver(Exception):
    """What is painted so far is wrong, and the draft now knows how to do better."""


@dataclass(slots=True)
class Frame:
    """The first scene seen settles the CRS and the pixels, and all of them the extent."""

    declared: GridSettings
    _lattice: Grid | None = None
    _extents: list[Bounds] = field(default_factory=list)
    _source_pixels: int = 0

    def add(self, scene: Scene) -> None:
        if self._lattice is None:
            crs, size = self.declared.crs or extent.natural_crs(scene), self.declared.resolution
            lattice = Grid(crs, 0.0, 0.0, size, size, 1, 1) if size else None
            self._lattice = lattice or extent.natural_lattice(scene, crs)
        if not self.declared.bounds:
            self._extents.append(extent.scene_bounds(scene, self._lattice.crs))
            self._source_pixels += scene.window.area

    def grid(self) -> Grid:
        """The grid for the scenes so far."""
        lattice = self._lattice
        assert lattice
        if bounds := self.declared.extent():
            return Grid.covering(lattice.crs, bounds, (lattice.cell_width, lattice.cell_height))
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


@dataclass(slots=True)
class Substance:
    """Scenes must hold the same quantity. If they pack it differently, it is stored unpacked."""

    _first: tuple[str, Layout] | None = None
    _unpack_to: str | None = None
    has_classes: bool = False

    def add(self, name: str, layout: Layout) -> None:
        """Raises StartOver if what `layout()` and `has_classes` said before no longer holds."""
        is_classes = layout.is_integer and not layout.is_power
        if self._first is None:
            self._first, self.has_classes = (name, layout), is_classes
        first_name, first = self._first
        if difference := _difference(layout, first):
            # Not a bad granule to skip: there is no telling which of the two is the stray.
            raise StrandlineError(
                f"{name} has {difference[0]}, and {first_name} has {difference[1]}. "
                "Narrow 'match', or choose 'bands'."
            )
        before = self._unpack_to, self.has_classes
        self.has_classes |= is_classes
        if layout.packing() != first.packing() and layout.decibel_floor is None:
            self._unpack_to = max(str(layout.work_dtype), str(first.work_dtype), before[0] or "")
        if (self._unpack_to, self.has_classes) != before:
            raise StartOver

    def layout(self) -> Layout:
        assert self._first
        first = self._first[1]
        if first.decibel_floor is not None:
            power = first.unpacked("float32")
            return replace(power, bands=tuple(replace(band, unit="dB") for band in power.bands))
        return first.unpacked(self._unpack_to) if self._unpack_to else first


def _difference(one: Layout, other: Layout) -> tuple[str, str] | None:
    if len(one.bands) != len(other.bands):
        return f"{len(one.bands)} band(s)", str(len(other.bands))
    for ours, theirs in zip(one.bands, other.bands, strict=True):
        if ours.unit and theirs.unit and ours.unit.lower() != theirs.unit.lower():
            return f"values in '{ours.unit}'", f"them in '{theirs.unit}'"
    names, other_names = ([band.name for band in each.bands] for each in (one, other))
    if names != other_names and sorted(names) == sorted(other_names):
        return f"the bands {', '.join(names)}", ", ".join(other_names)
    if one.palette and other.palette and one.palette != other.palette:
        return "one palette", "another"
    return None
