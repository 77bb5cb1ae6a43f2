"""A remote TIFF whose header is on disk, and whose tiles are fetched as they are needed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from weakref import WeakValueDictionary

from strandline.formats.tiff_blocks import Image, read_images
from strandline.net.sparse import BrokenRangesError, SparseFile

LISTED_NODATA_TAG = "STRANDLINE_LISTED_NODATA"
"""Marks a copy whose nodata is a catalogue's. The file's overviews were made without it."""

_copies: WeakValueDictionary[Path, RemoteTiff] = WeakValueDictionary()


class RemoteTiff:
    """A sparse copy of a TIFF. A `GdalScene` of its `path` fetches whatever it reads.

    Keep it until the scene is open: without it, the copy's holes would pass for the file's own.
    """

    def __init__(self, file: SparseFile, images: list[Image]) -> None:
        self.path, self.images, self._file = file.path, images, file
        self.verdicts: dict[Hashable, bool] = {}
        """Which overviews were found to agree with the image, so that none is sampled twice."""
        _copies[file.path] = self

    @staticmethod
    def at(path: Path) -> RemoteTiff | None:
        """The remote TIFF whose copy is at a path. None for an ordinary file."""
        return _copies.get(path)

    def blocks(
        self, shape: tuple[int, int], windows: Iterable[Sequence[int]], bands: Sequence[int]
    ) -> set[range]:
        """The bytes under some windows of the image or overview of a shape, and of its mask."""
        images = [image for image in self.images if image.shape == shape]
        return {span for each in windows for image in images for span in image.blocks(each, bands)}

    def fetch(self, blocks: Iterable[range]) -> None:
        self._file.fetch(blocks)

    def forget(self) -> None:
        """Drop the tiles. Those that are fetched later are still of the same version."""
        self._file.forget()


def open_tiff(start: SparseFile | Path, download: Callable[[], Path]) -> RemoteTiff | Path:
    """Fetch the rest of a header that has begun, or call `download` if ranges will not do."""
    if isinstance(start, Path):
        return start
    try:
        if images := read_images(start.read):
            return RemoteTiff(start, images)
    except BrokenRangesError:
        pass
    start.path.unlink()
    return download()
