"""Lists the layers of a file that may have several."""

from __future__ import annotations

from pathlib import Path, PurePosixPath

from strandline.formats.vector.assembly import read_features
from strandline.formats.vector.features import FORMATS, ReadSettings
from strandline.formats.vector.reader import LIST_LAYERS, LayersFound


def layer_names(path: Path, name: str, scratch: Path) -> list[str]:
    """The values of `layer` that between them read the whole of a file of one of `LAYERED`."""
    if FORMATS[PurePosixPath(name).suffix.lower()] == "xlsx":
        from strandline.formats.tabular.spreadsheet import filled_sheets

        return filled_sheets(path, name)
    try:
        read_features(path, name, ReadSettings(layer=LIST_LAYERS), scratch)
    except LayersFound as found:
        return found.names
    raise AssertionError(f"the reader of {name} chose no layer")
