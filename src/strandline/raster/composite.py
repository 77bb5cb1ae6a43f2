"""A scene made of several others: masked, brought onto the same pixels, and put in formulas."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from strandline.errors import GranuleError, StrandlineError
from strandline.formats.band_kinds import is_direction, label
from strandline.raster import formula
from strandline.raster.arithmetic import evaluate, passing
from strandline.raster.crs import Array
from strandline.raster.grid import Window
from strandline.raster.regrid import Regrid, have_same_pixels, pixel_area
from strandline.raster.scene import Band, Layout, Scene

if TYPE_CHECKING:
    from strandline.raster.readers.composite import Composite
    from strandline.raster.readers.inputs import ComputedBand, MaskRule

_STRIP_VALUES = 1 << 16
"""Formulas run on strips of about this many pixels, which stay in the processor's cache."""

_MASK_VALUES = 1 << 22
"""About how much is read at once of a mask that is finer than the data."""


class CompositeScene(Scene):
    """The inputs of one granule, on the pixels of the finest that is not only a mask.

    If the data `are_overviews`, a pixel passes a mask only if all the ground under it does.
    """

    def __init__(
        self, scenes: Mapping[str, Scene], reader: Composite, are_overviews: bool = False
    ) -> None:
        self._are_overviews = are_overviews
        self._scenes, self._rules = scenes, reader.read.mask
        self._data = {name: scenes[name] for name in reader.data}
        self._formulas = [formula.parse(each.formula) for each in reader.read.compute.values()]
        self._resampling = reader.resampling
        self._have_same_pixels = cache(have_same_pixels)
        for name in (*self._rules, *(self._data if self._formulas else ())):
            if (count := len(scenes[name].layout.bands)) > 1:
                raise GranuleError(
                    f"its input '{name}' has {count} bands. Choose one, as in "
                    f"{name}: {{match: ..., bands: [1]}}."
                )
        self._lead = lead = _finest(self._data.values())
        self.width, self.height, self.placement = lead.width, lead.height, lead.placement
        self.layout = _computed(self._data, reader) if self._formulas else _stacked(self._data)
        self.input_layouts = {name: scene.layout for name, scene in scenes.items()}
        self.remark = next((each.remark for each in scenes.values() if each.remark), "")
        self.later_steps = tuple(CompositeScene(each, reader) for each in _later_steps(scenes))

    @property
    def parts(self) -> tuple[Scene, ...]:
        return tuple(self._scenes.values())

    def prepare(self, scratch: Path) -> None:
        for number, scene in enumerate(self._scenes.values()):
            if scene.placement == self.placement:
                scene.placement = self.placement  # So that a swath's positions are read once.
            scene.prepare(scratch.with_name(f"{scratch.name}-{number}"))
        self.placement = self._lead.placement

    def read(self, window: Window) -> Array:
        kept = self._kept(self._lead, window)
        shape = len(self.layout.bands), window.height, window.width
        # A sample of the rows nearly always settles it.
        if kept is not None and np.isnan(kept[::64]).all() and np.isnan(kept).all():
            return np.full(shape, np.nan, self.layout.work_dtype)  # Nothing need be decoded.
        inputs = {name: self._on_lead(scene, window) for name, scene in self._data.items()}
        out = np.empty(shape, self.layout.work_dtype)
        is_packed = self.layout.packing()[2] == [
            (band.scale, band.offset) for each in self._data.values() for band in each.layout.bands
        ]
        step = max(1, _STRIP_VALUES // window.width)
        for rows in (slice(top, top + step) for top in range(0, window.height, step)):
            strip = out[:, rows]
            if is_packed and not self._formulas:
                np.concatenate([each[:, rows] for each in inputs.values()], out=strip)
            else:
                self._compute({name: each[:, rows] for name, each in inputs.items()}, strip)
            if kept is not None:
                strip *= kept[rows]
        return out

    def _compute(self, stored: Mapping[str, Array], out: Array) -> None:
        planes = [
            (name, _unpacked(plane.astype(out.dtype, copy=False), band))
            for name, values in stored.items()
            for plane, band in zip(values, self._data[name].layout.bands, strict=True)
        ]
        if not self._formulas:
            np.stack([plane for _, plane in planes], out=out)
        for term, plane in zip(self._formulas, out, strict=False):
            evaluate(term, dict(planes), plane)

    def _on_lead(self, scene: Scene, window: Window) -> Array:
        """Read an input onto a window of the finest. It is masked first, so cloud cannot bleed."""
        if self._have_same_pixels(scene, self._lead):
            return _values(scene, window)
        regrid = Regrid(scene, self._lead, window)
        values = _values(scene, regrid.source)
        if (kept := self._kept(scene, regrid.source)) is not None:
            values = values * kept
        blend = [self._blends(band, scene.layout) for band in scene.layout.bands]
        return np.stack(list(map(regrid.sample, values, blend)))

    def _blends(self, band: Band, layout: Layout) -> bool:
        if band.is_categorical or band.is_direction or self._resampling in ("nearest", "mode"):
            return False
        return self._resampling != "auto" or band.kind == "measure" or not layout.is_integer

    def _kept(self, scene: Scene, window: Window) -> Array | None:
        """Return 1 for a scene's pixels that pass every mask, and NaN for the others."""
        kept = None
        for name, rule in self._rules.items():
            mask = self._scenes[name]
            if self._have_same_pixels(mask, scene):
                passed = _passing(rule, mask, window)
            elif self._are_overviews:
                passed = _wholly_passing(rule, mask, scene, window)
            else:
                regrid = Regrid(mask, scene, window)
                passed = regrid.sample(_passing(rule, mask, regrid.source), False)
            kept = passed if kept is None else kept * passed
        return kept


def _passing(rule: MaskRule, mask: Scene, window: Window) -> Array:
    return passing(rule, _values(mask, window)[0], mask.layout)


def _wholly_passing(rule: MaskRule, mask: Scene, scene: Scene, window: Window) -> Array:
    """As `passing`, for the pixels of a scene of the mask's extent: NaN if any under them fails."""

    def under(start: int, stop: int, size: int, fine: int) -> tuple[Array, Array]:
        edges = np.arange(start, stop + 1) * fine
        return edges[:-1] // size, (edges[1:] - 1) // size

    lefts, rights = under(window.left, window.right, scene.width, mask.width)
    step = max(1, _MASK_VALUES * scene.height // (mask.height * int(rights[-1] - lefts[0] + 1)))
    strips = []
    for top in range(window.top, window.bottom, step):
        tops, bottoms = under(top, min(top + step, window.bottom), scene.height, mask.height)
        source = Window(int(tops[0]), int(lefts[0]), int(bottoms[-1]) + 1, int(rights[-1]) + 1)
        kept = _passing(rule, mask, source)
        for firsts, lasts in ((tops, bottoms), (lefts, rights)):
            kept = (np.minimum.reduceat(kept, firsts - firsts[0]) * kept[lasts - firsts[0]]).T
        strips.append(kept)
    return np.concatenate(strips)


def _values(scene: Scene, window: Window) -> Array:
    return scene.values(scene.read(window), window)


def _unpacked(stored: Array, band: Band) -> Array:
    if not band.is_scaled:
        return stored
    # The offset first, in stored units: in float32, 1000 x 0.0001 - 0.1 is not 0.
    values: Array = stored + band.offset / band.scale
    values *= band.scale
    return values


def _finest(scenes: Iterable[Scene]) -> Scene:
    first, *others = scenes
    if all(have_same_pixels(each, first) for each in others):
        return first
    return min((first, *others), key=lambda each: pixel_area(each, first.placement.crs))


def _later_steps(scenes: Mapping[str, Scene]) -> list[dict[str, Scene]]:
    """Pair the inputs' further time steps. An input with one step holds for all."""
    counts = {name: len(each.later_steps) for name, each in scenes.items() if each.later_steps}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"'{name}' has {count + 1}" for name, count in counts.items())
        raise GranuleError(f"its inputs differ in their number of time steps: {listed}.")
    return [
        {name: each.later_steps[step] if name in counts else each for name, each in scenes.items()}
        for step in range(max(counts.values(), default=0))
    ]


def _shared(data: Mapping[str, Scene], bands: Iterable[Band]) -> Layout:
    """Return a float layout for some bands, which is stored in dB if the inputs ask for that."""
    layouts = [scene.layout for scene in data.values()]
    floors = {each.decibel_floor for each in layouts}
    if None in floors and len(floors) > 1:
        raise StrandlineError("only some inputs have 'scale: db'. Set it under 'read', for all.")
    dtype = np.result_type(*(each.work_dtype for each in layouts))
    return Layout(tuple(bands), str(dtype), math.nan, None, floors.pop())


def _stacked(data: Mapping[str, Scene]) -> Layout:
    """Return the layout of the inputs as bands. They stay packed if they share a data type."""
    bands = tuple(
        replace(band, name=f"{name}_{number}" if name and others else name or band.name)
        for name, scene in data.items()
        for others in [scene.layout.bands[1:]]
        for number, band in enumerate(scene.layout.bands, 1)
    )
    first, *rest = (scene.layout for scene in data.values())
    floats = _shared(data, bands)
    if any(each.packing()[:2] != first.packing()[:2] for each in rest):
        return floats.unpacked(floats.dtype)
    return replace(first, bands=bands, palette=None if rest else first.palette)


def _computed(data: Mapping[str, Scene], reader: Composite) -> Layout:
    read = reader.read

    def band(name: str, declared: ComputedBand) -> Band:
        term = formula.parse(declared.formula)
        own = data[term].layout.bands[0] if isinstance(term, str) else Band()
        unit = declared.unit or getattr(read, "unit", None) or own.unit
        kind = declared.kind or getattr(read, "kind", None)
        classes = getattr(read, "classes", {}) if kind in (None, "classes") else {}
        if kind == "classes" or classes:
            labels = tuple(label(*each) for each in sorted(classes.items()))
            return Band(name, unit, kind="classes", labels=labels or own.labels)
        if not kind and own.is_categorical:
            return Band(name, unit, kind=own.kind, labels=own.labels)
        wraps = kind == "direction" if kind else own.is_direction or is_direction(unit, name)
        return Band(name, unit, kind="measure", is_direction=wraps)

    layout = _shared(data, (band(*each) for each in read.compute.items()))
    if all(each.is_categorical for each in layout.bands):
        return Layout(layout.bands, "int32", -(2**31))
    return layout
