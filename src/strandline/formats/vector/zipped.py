"""Chooses one layer in a zip or a KMZ, and unpacks it under a name of our own."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from strandline.errors import LayerError
from strandline.formats.tabular.archives import open_zip
from strandline.formats.vector.features import (
    FORMATS,
    ReadSettings,
    sidecars,
)
from strandline.formats.vector.folders import geodatabase_of
from strandline.formats.vector.reader import LIST_LAYERS, choose_layer

# These often travel with a layer as its licence or metadata, so they count only on their own.
_LESSER = (".txt", ".json", ".dat")
_NOT_READ = {
    ".mdb": "a personal geodatabase",
    ".gml": "GML",
    ".gpx": "GPX",
    ".dxf": "a DXF drawing",
    ".sqlite": "an SQLite database",
    **dict.fromkeys((".tab", ".mif"), "MapInfo files"),
}


def _suffix(member: str) -> str:
    return PurePosixPath(member).suffix.lower()


def _layers(members: list[str]) -> list[str]:
    folders = dict.fromkeys(filter(None, map(geodatabase_of, members)))
    return [
        member
        for member in [*folders, *(each for each in members if not geodatabase_of(each))]
        if FORMATS.get(_suffix(member), "zip") != "zip"
        and not PurePosixPath(member).name.startswith(".")  # macOS adds `._name` files.
        and not member.startswith("__MACOSX/")
    ]


def _refuse_other_layers(name: str, members: list[str]) -> None:
    """Raise LayerError if the archive holds vector data in a form that we do not read."""
    for member in members:
        if what := _NOT_READ.get(_suffix(member)):
            raise LayerError(f"{name} holds {what}, which we do not read. ogr2ogr can convert it.")
        if FORMATS.get(_suffix(member)) == "zip":
            raise LayerError(f"{name} holds another archive, '{member}'. Unpack it first.")


@contextmanager
def unpacked_layer(
    path: Path, name: str, settings: ReadSettings, scratch: Path
) -> Iterator[tuple[Path, ReadSettings, list[str]]]:
    """Yield the unpacked file, the settings to read it with, and notes.

    If `layer` chose the file, the settings no longer hold it.
    """
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        with open_zip(path, name) as archive:
            members = archive.namelist()
            layers = _layers(members)
            wanted = settings.layer
            named = [
                m for m in layers if wanted in (m, PurePosixPath(m).name, PurePosixPath(m).stem)
            ]
            if named:
                settings = settings.model_copy(update={"layer": None})
            candidates = named or layers
            if _suffix(name) == ".kmz":
                candidates = [m for m in candidates if _suffix(m) == ".kml"]
            candidates = [m for m in candidates if _suffix(m) not in _LESSER] or candidates
            if not candidates:
                _refuse_other_layers(name, members)
            # The layers of a lone GeoPackage or geodatabase are those of the zip.
            holders = [m for m in candidates if _suffix(m) in (".gpkg", ".gdb")]
            is_meant = len(candidates) == 1 or settings.layer not in (None, LIST_LAYERS)
            chosen = (
                holders[0]
                if len(holders) == 1 and is_meant
                else choose_layer(name, candidates, wanted)
            )
            if members.count(chosen) > 1:
                raise LayerError(f"{name} holds '{chosen}' twice. Zip it again.")
            belonging = {member.lower() for member in (chosen, *sidecars(chosen))}
            for member in members:
                is_part = (
                    geodatabase_of(member) == chosen
                    and PurePosixPath(member).name.strip(".")
                    and not member.endswith("/")
                )
                if is_part or member.lower() in belonging:
                    target = Path(folder, f"layer{_suffix(chosen if is_part else member)}")
                    if is_part:
                        target.mkdir(exist_ok=True)
                        target /= PurePosixPath(member).name
                    with archive.open(member) as packed, target.open("wb") as file:
                        shutil.copyfileobj(packed, file, 1 << 20)
        others = [] if named else [member for member in layers if member != chosen]
        notes = [f"'{chosen}' is read, and not: {', '.join(others[:10])}."] if others else []
        yield Path(folder, f"layer{_suffix(chosen)}"), settings, notes
