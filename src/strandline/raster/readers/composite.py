"""Reads a granule by `inputs`, `mask` and `compute`, with one plain reader for each input."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from strandline.errors import GranuleError, ProjectError
from strandline.raster import formula
from strandline.raster.readers.base import AnyReader, Reader
from strandline.settings import invalid, suggest
from strandline.sources.base import Listing
from strandline.sources.granule import Asset, Granule
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.raster.grid import Grid
    from strandline.raster.scene import Scene

KEYS = frozenset({"inputs", "mask", "compute"})

_OF_RESULTS = frozenset({"unit", "kind", "classes", "flags"})
"""Keys that describe the bands that are stored. With `compute`, those are not the inputs."""
_OF_DATA = _OF_RESULTS | {"scale", "scale_factor", "add_offset", "nodata", "bands"}
"""Keys that an input does not inherit if it is only a mask."""
_OF_TERRAIN = frozenset({"dem", "flatten", "band"})
"""Keys that act as a scene is painted, once its inputs are combined."""

_WHOLE = ""
"""The name of the input that the reader would read with no `inputs`."""


class Composite(Reader):
    """A reader whose scenes are made of several files or variables. It has no `type` of its own."""

    read: AnyReader
    resampling: str = "auto"
    """How an input is brought onto the pixels of the finest."""

    @classmethod
    def of(cls, read: Reader, resampling: str = "auto") -> Composite:
        return cls.model_construct(type=read.type, read=read, resampling=resampling)

    @property
    def has_steps(self) -> bool:  # type: ignore[override]
        return self.read.has_steps

    @cached_property
    def data(self) -> list[str]:
        """The inputs that are stored or computed from, and not only masks."""
        read = self.read
        if read.compute:
            terms = (formula.parse(each.formula) for each in read.compute.values())
            return list(dict.fromkeys(name for term in terms for name in formula.names_in(term)))
        return [name for name in read.inputs if name not in read.mask] if read.inputs else [_WHOLE]

    @cached_property
    def parts(self) -> dict[str, Reader]:
        """The reader of each input that is used, the data first."""
        return {name: self._part(name) for name in dict.fromkeys([*self.data, *self.read.mask])}

    def check(self) -> None:
        """Raise a validation error unless every input that is named can be read."""
        for name in self.read.inputs:
            if name in formula.CONSTANTS or keyword.iskeyword(name) or not name.isidentifier():
                advice = "Name it with letters, digits and _, and start with a letter"
                raise invalid(f"'{name}' cannot stand in a formula. {advice}.", "inputs", name)
        if self.read.compute and getattr(self.read, "needs_slopes", False):
            key = "flatten" if getattr(self.read, "flatten", False) else "band"
            raise invalid(f"cannot follow '{key}', which applies after it. Drop one.", "compute")
        if not (self.parts and self.data):
            raise invalid("are all masks. Add the input that they are to mask.", "inputs")

    def _part(self, name: str) -> Reader:
        read = self.read
        dropped = _OF_DATA if name not in self.data else _OF_RESULTS if read.compute else set()
        keys = read.model_dump(exclude_unset=True, by_alias=True, exclude={*KEYS, *dropped})
        try:
            part = type(read).model_validate(keys | self._own_keys(name))
            part.select([])
        except ValidationError as error:
            first = error.errors()[0]
            raise invalid(first["msg"], "inputs", name, *first["loc"]) from None
        except ProjectError as error:
            raise invalid(f"is not a glob: {error}", "inputs", name) from None
        return part

    def _own_keys(self, name: str) -> dict[str, Any]:
        """The keys in which an input's reader differs from the declared one."""
        read, fields = self.read, type(self.read).model_fields
        if name == _WHOLE:
            return {}
        if isinstance(given := read.inputs.get(name), dict):
            if nested := sorted({"type", *KEYS} & given.keys()):
                raise invalid("cannot be set for one input.", "inputs", name, nested[0])
            if shared := sorted(_OF_TERRAIN & given.keys() & fields.keys()):
                advice = "Move it up, under 'read', or give the input a product of its own"
                raise invalid(f"holds for all inputs. {advice}.", "inputs", name, shared[0])
            return given
        if given is not None:
            is_variable = "variable" in fields and not re.search(r"[*?{[]|\.[a-zA-Z]\w*$", given)
            return {"variable" if is_variable else "match": given}
        variables = getattr(read, "variable", None)
        if not read.inputs:
            if "variable" in fields and (not variables or name in [*variables, *read.mask]):
                return {"variable": name}
            if "bands" in fields and re.fullmatch(r"b[1-9]\d*", name):
                return {"bands": [int(name[1:])]}
        known = read.inputs or variables
        advice = suggest(name, known) if known else "Declare it under 'inputs'."
        users = [
            band
            for band, each in read.compute.items()
            if name in formula.names_in(formula.parse(each.formula))
        ]
        where = ("compute", users[0]) if users else ("mask", name)
        raise invalid(f"there is no input '{name}'. {advice}", *where)

    def select(self, assets: Sequence[Asset]) -> tuple[Asset, ...]:
        wanted = {each.name: each for part in self.parts.values() for each in part.select(assets)}
        return tuple(wanted[each.name] for each in assets if each.name in wanted)

    def _picked(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Return each input's assets, among those of these names. They may name a time step."""
        assets = [Asset(re.sub(r"#\d{4}-[^#]*$", "", name), name) for name in names]
        return {name: [a.href for a in part.select(assets)] for name, part in self.parts.items()}

    def gather(self, granules: Sequence[Granule]) -> list[Granule]:
        """Join loose files of one time whose paths differ only by the words of the globs."""
        globs = " ".join(getattr(part, "match", None) or "" for part in self.parts.values())
        telling, groups = set(_words(globs)), dict[object, list[Granule]]()
        # The ending of `*red.tif` may be only part of a word, as in 20240603red.tif.
        endings = sorted(re.findall(r"\*([^\W_]+\.\w+)(?= |$)", globs.lower()), key=len)

        def untold(id: str) -> str:
            ending = next(filter(id.lower().endswith, reversed(endings)), "")
            words = _words(id.lower().removesuffix(ending))
            return " ".join(word for word in words if word not in telling)

        for granule in granules:
            picked = self._picked(each.name for each in granule.assets)
            is_loose = len(granule.assets) == 1 and not all(picked.values())
            key = (granule.start, untold(granule.id)) if is_loose else granule.id
            groups.setdefault(key, []).append(granule)
        # The id is not any one file's, so that it stays if another input is added.
        return [
            replace(
                first,
                id=untold(first.id) or "granule",
                assets=tuple(asset for each in (first, *others) for asset in each.assets),
            )
            if isinstance(key, tuple)
            else first
            for key, (first, *others) in groups.items()
        ]

    def open(self, files: Mapping[str, Path]) -> Scene:
        from strandline.raster.composite import CompositeScene

        scenes = {}
        for name, assets in self._picked(files).items():
            part = self.parts[name]
            if not assets:
                glob = f" ({match})" if (match := getattr(part, "match", None)) else ""
                raise GranuleError(
                    f"it has no file for the input '{name}'{glob}, only {some_of(sorted(files))}. "
                    "Check 'inputs', or set on_bad_granule: skip."
                )
            try:
                scenes[name] = part.open({asset: files[asset] for asset in assets})
            except GranuleError as error:
                raise type(error)(f"input '{name}': {error}" if name else str(error)) from error
        return CompositeScene(scenes, self)

    def coarsened(
        self, scene: Scene, grid: Grid, is_blended: bool, is_masked: bool = False
    ) -> Scene:
        """Take all the data from overviews, or none. Masks keep their full resolution."""
        from strandline.raster.composite import CompositeScene
        from strandline.raster.regrid import have_same_extent

        read, scenes = self.read, dict(zip(self.parts, scene.parts, strict=True))
        # Otherwise the result of the means is not the mean of the results.
        is_exact = not read.mask and all(
            formula.is_linear(formula.parse(each.formula)) for each in read.compute.values()
        )
        if not (is_exact or getattr(read, "overviews", None) is True):
            return scene
        if any(each.is_categorical or each.is_direction for each in scene.layout.bands):
            return scene
        if read.mask.keys() & self.data or not all(
            have_same_extent(scenes[mask], scenes[name]) for mask in read.mask for name in self.data
        ):
            return scene
        for name in self.data:
            full = scenes[name]
            scenes[name] = self.parts[name].coarsened(full, grid, is_blended, bool(read.mask))
            if scenes[name] is full:
                return scene
        return CompositeScene(scenes, self, are_overviews=True)

    def divide(self, listing: Listing, folder: str | None) -> Listing:
        """Let each file be divided by the first input that reads it."""
        shares = {name: Listing([]) for name in self.parts}

        def share_of(assets: Sequence[Asset]) -> Listing:
            readers = (name for name, part in self.parts.items() if part.select(assets))
            return shares[next(readers, self.data[0])]

        for granule in listing.granules:
            share_of(granule.assets).granules.append(granule)
        for refusal in listing.refusals:
            share_of(refusal.assets).refusals.append(refusal)
        divided = [self.parts[name].divide(share, folder) for name, share in shares.items()]
        return Listing(
            [granule for each in divided for granule in each.granules],
            [refusal for each in divided for refusal in each.refusals],
        )

    def times(self, path: Path) -> list[datetime]:
        """Return the time steps of the first input that the file holds."""
        for part in list(self.parts.values())[:-1]:
            try:
                return part.times(path)
            except GranuleError:
                continue
        return list(self.parts.values())[-1].times(path)

    def time_settings(self) -> object:
        return [part.time_settings() for part in self.parts.values()]

    def one_day(self, granule: Granule) -> Granule:
        return self.read.one_day(granule)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
