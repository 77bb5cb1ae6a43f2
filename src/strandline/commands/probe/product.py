"""Tries a mosaic on one granule, and publishes nothing."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from strandline.commands.probe.source import Step
from strandline.core.context import Context
from strandline.errors import GranuleError, SourceError
from strandline.mosaics.assembly import assemble
from strandline.mosaics.builder import MosaicBuilder
from strandline.mosaics.granule_files import Fetcher
from strandline.mosaics.listing import available_days
from strandline.mosaics.product import Mosaic
from strandline.raster import preview
from strandline.raster.cog.reader import Cog
from strandline.raster.crs import LONLAT, transformer
from strandline.raster.footprint import footprint
from strandline.sources.granule import Granule
from strandline.store.folder import Folder
from strandline.tasks import byte_size, counted, some_of
from strandline.tasks.scratch import scratch_folder

_TRIES = 5
"""Granules tried before giving up on finding one with a pixel on the grid."""


@dataclass(frozen=True, slots=True)
class ProductProbe:
    """The result of building one granule of a mosaic, and an estimate for its whole day."""

    day: str
    granule: str
    picture: str
    bands: list[dict[str, Any]]
    share_in_footprint: float | None
    """The share of the granule's data that lies within the catalogue's footprint."""
    granules: int
    fetch_seconds: float
    compute_seconds: float
    input_bytes: int
    output_bytes: int
    """The seconds and bytes are for the whole day, scaled up from the one granule."""
    steps: list[Step] = field(default_factory=list)
    """The checks of its STAC API and of the `notify` addresses."""

    @property
    def ok(self) -> bool:
        """Whether no step failed. A mosaic that cannot be built raises."""
        return all(step.status != "failed" for step in self.steps)

    def rows(self) -> list[tuple[str, str]]:
        share = self.share_in_footprint
        position = "the source gives no footprint to compare with"
        if share is not None:
            verdict = "" if share > 0.9 else ". Look at the picture, and check the file's CRS"
            position = f"{share:.0%} of the data lies within the catalogue's footprint{verdict}"
        return [
            ("granule", self.granule),
            ("picture", self.picture),
            *(("values", "{name}: {min:.5g} to {max:.5g} {unit}".format(**b)) for b in self.bands),
            ("position", position),
            ("day", f"{self.day} has {counted(self.granules, 'granule')}; as an estimate:"),
            ("fetching", f"{byte_size(self.input_bytes)} in {self.fetch_seconds:,.1f} s"),
            ("computing", f"up to {self.compute_seconds:,.1f} s, while fetching"),
            ("output", f"up to {byte_size(self.output_bytes)}, and as much again in scratch"),
            *(step.row() for step in self.steps),
        ]


def probe_product(product: Mosaic, context: Context, scratch: Path, picture: Path) -> ProductProbe:
    """Build one granule of the newest day in scratch, and draw it."""
    newest = product.days.model_copy(update={"last": 1})
    available = available_days(product.model_copy(update={"days": newest}), context)
    if not available.days:
        raise SourceError(_nothing_listed(available.refusals, available.unreadable))
    day = min(available.days)  # Of two, the one that `skip_newest` does not hold back.
    granules, source = available.days[day], available.lister
    for granule in granules[:: -(-len(granules) // _TRIES)]:
        began = time.perf_counter()
        files = {a.href: source.fetch(a, scratch / str(n)) for n, a in enumerate(granule.assets)}
        fetching = time.perf_counter() - began
        if _build(product, granule, files, scratch):
            break
    else:
        raise GranuleError(f"no granule tried on {day} has a pixel on the grid. Check 'bounds'.")
    began = time.perf_counter()
    cog = _build(product, granule, files, scratch)  # Again, now that nothing has to be loaded.
    computing = time.perf_counter() - began
    assert cog
    grid, values = preview.read_preview(cog)
    picture.write_bytes(preview.picture(values, cog.layout))
    count = len(granules)
    return ProductProbe(
        str(day),
        granule.name,
        str(picture),
        _ranges(cog),
        _share_within(footprint(grid, values, cog.grid.bounds), granule.footprint),
        count,
        round(fetching * count, 2),
        round(computing * count, 2),
        sum(file.stat().st_size for file in files.values()) * count,
        cog.size * count,
    )


def _nothing_listed(refusals: list[str], unreadable: list[str]) -> str:
    if unreadable:
        return f"The reader finds nothing in {some_of(unreadable)}. Probe the source to see why."
    return refusals[0] if refusals else "The source lists no granules. Try another --day."


def _build(product: Mosaic, granule: Granule, files: dict[str, Path], scratch: Path) -> Cog | None:
    """Build a COG in scratch from one granule. Return None if it has no pixel on the grid."""
    builder, folder = MosaicBuilder(product, [granule]), Folder(scratch)
    with scratch_folder(scratch) as work:
        assemble([builder], Fetcher(lambda a, _: files[a.href], True), work, None, lambda _: None)
        engine, metadata = builder.outcome()
        if engine is None or builder.is_empty:
            return None
        folder.write("probe.tif", engine.cog(metadata))
    return Cog(folder, "probe.tif", (scratch / "probe.tif").stat().st_size)


def _ranges(cog: Cog) -> list[dict[str, Any]]:
    """Return each band's minimum and maximum over every pixel, in unpacked units."""
    tiles = (cog.read(cog.levels[0], window) for window in cog.levels[0].stored_tiles())
    ends = np.array([[pick.reduce(t, (1, 2)) for pick in (np.fmin, np.fmax)] for t in tiles])
    ranges = []
    for number, (band, values) in enumerate(zip(cog.layout.bands, ends.T, strict=True), 1):
        meant = values.astype(np.float64) * band.scale + band.offset
        low, high = (float(pick.reduce(meant, None)) for pick in (np.fmin, np.fmax))
        name = band.name or f"band {number}"
        ranges.append({"name": name, "min": low, "max": high, "unit": band.unit})
    return ranges


def _share_within(outline: shapely.Geometry, listed: dict[str, Any] | None) -> float | None:
    """Return the share of an outline that lies within the catalogue's footprint.

    Catalogues draw edges straight in degrees, or the short way round the globe. The better fit
    counts.
    """
    if not listed:
        return None
    theirs = shapely.geometry.shape(listed)
    shares = _share_in_degrees(outline, theirs), _share_on_the_globe(outline, theirs)
    return max((round(share, 3) for share in shares if share is not None), default=None)


def _share_in_degrees(outline: shapely.Geometry, listed: shapely.Geometry) -> float | None:
    parts = shapely.get_parts(listed)
    for part in parts:
        longest = np.abs(np.diff(shapely.get_coordinates(part)[:, 0])).max(initial=0)
        if 180 < longest < 360 and not part.equals(part.envelope):
            return None  # Its longitudes jump at the antimeridian.
    turned = [translate(part, turn) for part in parts for turn in (-360, 0, 360)]
    theirs, ours = shapely.union_all(shapely.make_valid(turned)), shapely.make_valid(outline)
    return float(ours.intersection(theirs).area / ours.area) if ours.area and theirs.area else None


def _share_on_the_globe(outline: shapely.Geometry, listed: shapely.Geometry) -> float | None:
    west, south, east, north = shapely.bounds(outline)
    if east - west > 180 and north - south > 90:  # No flat map holds its outline.
        return None
    centre = shapely.point_on_surface(outline)
    local = transformer(LONLAT, f"+proj=laea +lon_0={centre.x} +lat_0={centre.y} +datum=WGS84")
    ours, theirs = (
        shapely.make_valid(shapely.transform(shape, local, interleaved=False))  # type: ignore[arg-type]
        for shape in (shapely.segmentize(outline, 0.5), listed)
    )
    if not (ours.area > 0 and theirs.area > 0):
        return None
    return float(ours.intersection(theirs).area / ours.area)
