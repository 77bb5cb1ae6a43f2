"""Where files are kept: a folder or a bucket prefix, behind one interface."""

from pathlib import Path

from strandline.errors import ProjectError
from strandline.settings import is_url
from strandline.store.base import Entry, Extent, Store
from strandline.store.folder import Folder

__all__ = ["Entry", "Extent", "Store", "open_store"]


def open_store(location: str) -> Store:
    if is_url(location):
        raise ProjectError(f"{location}: only folders can be used as a store.")
    return Folder(Path(location))
