"""The sidecars from which GDAL takes a GeoTIFF's place, nodata and mask. Planning imports it."""

from __future__ import annotations

import math
import os
import re
from dataclasses import replace
from pathlib import Path

from strandline.sources.granule import Asset, Granule

# Endings that follow the whole name, and endings that replace its suffix.
_OUTRANKING = (".aux.xml", ".msk", ".MSK", ".aux", ".AUX"), (".aux", ".AUX", ".xml", ".XML")
_PLACING = (
    *(".tfw", ".TFW", ".tifw", ".TIFW", ".tiffw", ".wld", ".WLD", ".tab", ".TAB"),
    *(".RPB", ".rpb", "_RPC.TXT", "_rpc.txt"),
)
_OF_FORMAT_1 = ".aux.xml", ".msk", ".tfw"
_LATER_STAMP = re.compile(r"\+sidecar:(-?\d+)")


def sidecars_of(path: str, *, only_outranking: bool = False) -> list[str]:
    """The paths of a local GeoTIFF's sidecars, or only of those that outrank its tags.

    World files and RPCs do not. ArcGIS's metadata, `NAME.xml`, does: GDAL takes the CRS from it.
    """
    stem, (after_name, after_stem) = path.rpartition(".")[0], _OUTRANKING
    names = [path + ending for ending in after_name]
    names += [stem + end for end in (after_stem if only_outranking else after_stem + _PLACING)]
    return [name for name in names if os.access(name, os.F_OK)]


def with_sidecars(asset: Asset) -> Asset:
    """Add the times of its sidecars to an asset's version."""
    if "://" in asset.href or not (paths := sidecars_of(asset.href)):
        return asset
    times = {path: Path(path).stat().st_mtime_ns for path in paths}
    stamps = [f"+{times[path]}" for path in paths if path.endswith(_OF_FORMAT_1)]
    stamps += [f"+sidecar:{times[path]}" for path in paths if not path.endswith(_OF_FORMAT_1)]
    return replace(asset, version=asset.version + "".join(stamps))


def as_in_format_1(granule: Granule, built: float = math.inf) -> Granule:
    """A granule with the version that format 1, which knew fewer sidecars, gave it.

    Sidecars that were edited after the time that its day was `built` still count.
    """

    def if_later(stamp: re.Match[str]) -> str:
        return stamp[0] if int(stamp[1]) / 1e9 > built else ""

    assets = (replace(e, version=_LATER_STAMP.sub(if_later, e.version)) for e in granule.assets)
    return replace(granule, assets=tuple(assets))
