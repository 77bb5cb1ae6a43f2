"""The one quantity that a mosaic's granules hold, and how its values may be combined."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from strandline.errors import StrandlineError
from strandline.mosaics.default_grid import StartOver
from strandline.mosaics.recipe import Recipe
from strandline.raster.same_quantity import KINDS, difference, joined
from strandline.raster.scene import Band, Layout


@dataclass(slots=True)
class Quantity:
    """Merges the layouts of a mosaic's scenes, which must all hold the same quantity.

    If they pack it differently, the mosaic stores it unpacked.
    """

    _first_name: str = ""
    _known: Layout | None = None
    """The first scene's layout, with whatever later scenes say about its bands."""
    _unpack_to: str = ""
    _has_integers: bool = False
    _inputs: dict[str, tuple[str, Layout]] = field(default_factory=dict)

    def add_inputs(self, name: str, layouts: Mapping[str, Layout]) -> None:
        """Check a scene's inputs: a formula would hide that one is in K here and in °C there."""
        for key, layout in layouts.items():
            first_name, known = self._inputs.setdefault(key, (name, layout))
            if key and (found := difference(layout, known)):
                raise StrandlineError(
                    f"for the input '{key}', {name} has {found[0]}, and {first_name} has "
                    f"{found[1]}. Narrow 'inputs', or declare that input's unit and scale."
                )

    def add(self, name: str, layout: Layout) -> None:
        """Take in a scene's layout. Raise StartOver if that changes `layout` or `blending`."""
        if self._known is None:
            self._first_name, self._known, self._has_integers = name, layout, layout.is_integer
        known = self._known
        if layout == known:
            return
        if found := difference(layout, known):
            # Not a bad granule to skip: there is no telling which of the two is the stray.
            raise StrandlineError(
                f"{name} has {found[0]}, and {self._first_name} has {found[1]}. "
                "Narrow 'match', or choose 'bands'."
            )
        before = known.bands, self._unpack_to, self._measures()
        self._known = replace(known, bands=tuple(map(joined, known.bands, layout.bands)))
        self._has_integers |= layout.is_integer
        if layout.packing() != known.packing() and layout.decibel_floor is None:
            self._unpack_to = max(str(layout.work_dtype), str(known.work_dtype), self._unpack_to)
        if (self._known.bands, self._unpack_to, self._measures()) != before:
            raise StartOver

    def layout(self) -> Layout:
        """Return the layout that holds every scene's values."""
        known = self._known
        assert known
        if known.decibel_floor is not None:
            power = known.unpacked("float32")
            return replace(power, bands=tuple(replace(band, unit="dB") for band in power.bands))
        return known.unpacked(self._unpack_to) if self._unpack_to else known

    def stored(self, recipe: Recipe) -> Layout:
        """Return the layout in which the mosaic is stored, once the overlap rule has acted."""
        layout = self.layout()
        if recipe.overlap == "count":
            bands = tuple(Band(band.name, "count", kind="measure") for band in layout.bands)
            return Layout(bands, "uint16", 0)
        if recipe.overlap in ("median", "sum"):
            return layout.unpacked(str(layout.work_dtype))
        return layout

    def _measures(self) -> tuple[bool, ...]:
        """Which bands are treated as measures. Integers that nothing describes may be classes."""
        assert self._known
        return tuple(
            (band.kind == "measure" or (band.kind == "unknown" and not self._has_integers))
            and not band.is_direction
            for band in self._known.bands
        )

    def blending(self, recipe: Recipe) -> tuple[tuple[bool, ...], tuple[bool, ...]]:
        """For each band, whether resampling mixes values, and whether overviews do."""
        bands = self.layout().bands
        self._refuse_to_average_classes(recipe)
        if recipe.resampling == "auto":
            are_amounts = recipe.overlap in ("count", "sum")
            return self._measures(), (True,) * len(bands) if are_amounts else self._measures()
        blend = recipe.resampling in ("bilinear", "average")
        overviews = tuple(
            blend or (band.kind == "measure" and not band.is_direction) for band in bands
        )
        return (blend,) * len(bands), overviews

    def _refuse_to_average_classes(self, recipe: Recipe) -> None:
        bands = self.layout().bands
        if recipe.resampling in ("bilinear", "average"):
            setting, advice = f"resampling: {recipe.resampling}", "Leave it out"
        elif recipe.overlap in ("mean", "median", "sum"):
            setting, advice = f"overlap: {recipe.overlap}", "Choose latest, earliest, min or max"
        elif recipe.precision and all(band.is_categorical for band in bands):
            setting, advice = "precision", "Leave it out"
        else:
            return
        for number, band in enumerate(bands, 1):
            if band.is_categorical or (band.is_direction and setting != "precision"):
                what = KINDS[band.kind] if band.is_categorical else "directions"
                raise StrandlineError(
                    f"{self._first_name} holds {what} in "
                    f"{repr(band.name) if band.name else f'band {number}'}, and '{setting}' would "
                    f"invent others. {advice}; or, if the values are a measure, declare "
                    "kind: measure under 'read'."
                )
