"""The COGs that a cube mirrors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, TypeVar

from strandline.core.context import Context
from strandline.cubes.state import Slice
from strandline.errors import SourceError
from strandline.mosaics.stored import DayKeys, stored_files, unless_pruned
from strandline.settings import fingerprint
from strandline.sources.files import Files
from strandline.sources.granule import Asset, Period
from strandline.store import Entry, Store
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.cubes.product import Cube
    from strandline.raster.cog.reader import Cog

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class DayCog:
    """One day's COG: its day and version, and where it lies."""

    slice: Slice
    store: Store
    entry: Entry

    @property
    def href(self) -> str:
        return self.store.href(self.entry.key)

    def is_gone(self) -> bool:
        return self.store.stat(self.entry.key) is None

    def open(self, cube: Cube) -> Cog:
        from strandline.raster.cog.reader import Cog

        return Cog(self.store, self.entry.key, self.entry.size, cube.nodata)


def list_cogs(cube: Cube, context: Context) -> list[DayCog]:
    """List the COGs of a cube's mosaic or source, oldest first. A day may have only one."""
    found: dict[date, list[tuple[Store, Entry]]] = {}
    if cube.mosaic:
        for day, files in stored_files(context.store, cube.mosaic).items():
            if entry := files.get(DayKeys(cube.mosaic, day).cog):
                found[day] = [(context.store, entry)]
    elif cube.source:
        source = context.project.source(cube.source, Files)
        listing = source.find(Period())
        # A file that has merely lost its date must not look like a pruned day.
        if refused := [r.reason for r in listing.refusals if any(map(_is_tiff, r.assets))]:
            raise SourceError(some_of(refused, 1))
        for granule in listing.granules:
            for asset in filter(_is_tiff, granule.assets):
                found.setdefault(granule.day, []).append(source.locate(asset))
    for day, places in found.items():
        if len(places) > 1:
            raise SourceError(
                f"{day} has several files ({some_of([entry.key for _, entry in places])}), and a "
                "cube takes one a day. Narrow the source's 'match', or make a mosaic of them."
            )
    return [
        DayCog(Slice(day, fingerprint([entry.version, cube.nodata])[:12]), store, entry)
        for day, [(store, entry)] in sorted(found.items())
    ]


def with_cogs(cube: Cube, context: Context, work: Callable[[list[DayCog]], T]) -> T:
    """Do some work on a cube's COGs, and again on the rest if one goes while it is read."""
    return unless_pruned(
        lambda: {cog.slice.day: cog for cog in list_cogs(cube, context)},
        lambda cogs: work(list(cogs.values())),
    )


def _is_tiff(asset: Asset) -> bool:
    return asset.name.lower().endswith((".tif", ".tiff"))
