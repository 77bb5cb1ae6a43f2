"""Esri's File Geodatabase, a folder of tables, read by GDAL."""

from __future__ import annotations

import re
from pathlib import Path

import pyogrio

from strandline.errors import LayerError
from strandline.formats.vector.features import ReadSettings
from strandline.formats.vector.ogr import OgrReader
from strandline.formats.vector.reader import VectorReader, choose_layer

_PART = re.compile(r"(?i)a[0-9a-f]{8}\..+|gdb")
_CATALOGUE = "a00000001.gdbtable"


class GeodatabaseReader(OgrReader):
    """Reads one feature class or table. GDAL sees only the files that such a folder should have."""

    suffix, title = ".gdb", "File Geodatabase"

    def __init__(self, path: Path, name: str, settings: ReadSettings, scratch: Path) -> None:
        VectorReader.__init__(self, path, name, settings, scratch)
        if not (path / _CATALOGUE).is_file():
            raise LayerError(f"{name} is no {self.title}: it lacks {_CATALOGUE}. Copy all of it.")
        parts = (each for each in path.iterdir() if _PART.fullmatch(each.name))
        self._open({f".gdb/{each.name}": each for each in parts})

    def _prepare(self) -> None:
        with self._alone() as link:
            layers = [(str(name), bool(shape)) for name, shape in pyogrio.list_layers(link)]
        self.options["layer"] = choose_layer(self.name, self._choices(layers), self.settings.layer)
