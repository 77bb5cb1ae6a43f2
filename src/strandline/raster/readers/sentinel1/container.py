"""Access to a Sentinel-1 product's files, whether loose or in a zip."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from isal import isal_zlib

from strandline.errors import GranuleError
from strandline.formats.tabular.archives import MAX_BYTES, MAX_XML_BYTES, is_plain
from strandline.store import Extent

_CHUNK = 4 << 20
_XML_PIECE = 32 << 10


class Container:
    """The files of one product, by their paths within it."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self._zip = next((p for name, p in files.items() if name.lower().endswith(".zip")), None)
        self._members: dict[str, zipfile.ZipInfo] = {}
        if self._zip:
            with _unzipping(), zipfile.ZipFile(self._zip) as archive:
                self._members = {member.filename: member for member in archive.infolist()}
        if not all(map(is_plain, self._members.values())):
            raise GranuleError("its zip is neither stored nor deflated. Unzip it first.")

    def names(self) -> list[str]:
        return list(self._members if self._zip else self._files)

    def size(self, name: str) -> int:
        return self._members[name].file_size if self._zip else self._files[name].stat().st_size

    def xml(self, name: str) -> ElementTree.Element:
        if self.size(name) > MAX_XML_BYTES:
            raise GranuleError(f"{name} is past the limit of {MAX_XML_BYTES >> 20} MiB for XML.")
        if self._zip:
            with _unzipping(), zipfile.ZipFile(self._zip) as archive:
                content = archive.read(name)
        else:
            content = self._files[name].read_bytes()
        try:
            # In pieces, since the parser keeps the interpreter from the painters meanwhile.
            pieces = range(0, len(content), _XML_PIECE)
            return ElementTree.fromstringlist([content[at : at + _XML_PIECE] for at in pieces])
        except ElementTree.ParseError as error:
            raise GranuleError(f"{name} is damaged ({error}). Fetch it again.") from error

    def manifest(self, annotation: str) -> bytes:
        """Return the start of an annotation file's manifest.safe; empty if not fetched."""
        if not self._zip:
            path = self._files[annotation]
            beside = path.parent.parent / "manifest.safe"
            if path.parent.name != "annotation" or not beside.is_file():
                return b""
            with beside.open("rb") as file:
                return file.read(_CHUNK)
        name = f"{annotation.rpartition('annotation/')[0]}manifest.safe"
        if name not in self._members:
            return b""
        with _unzipping(), zipfile.ZipFile(self._zip) as archive, archive.open(name) as member:
            return member.read(_CHUNK)

    def plain(self, name: str, scratch: Path) -> Extent:
        """Return where a file's raw bytes lie. Zip members are checked, and inflated if need be."""
        if not self._zip:
            return Extent(self._files[name], 0, self.size(name))
        member = self._members[name]
        if member.file_size > MAX_BYTES:
            raise GranuleError(f"{name} expands past the limit of {MAX_BYTES >> 30} GiB.")
        # The zipfile module would do, but its inflate and CRC take several times as long.
        with _unzipping(), self._zip.open("rb") as archive:
            archive.seek(member.header_offset + 26)
            start = archive.seek(sum(struct.unpack("<HH", archive.read(4))), 1)
            chunks = _mapped(Extent(self._zip, start, member.compress_size))
            extent = Extent(self._zip, start, member.file_size)
            if member.compress_type == zipfile.ZIP_DEFLATED:
                scratch.mkdir(parents=True, exist_ok=True)
                extent = Extent(scratch / "measurement.tiff", 0, member.file_size)
                chunks = _inflate(chunks, extent)
            checksum = 0
            for chunk in chunks:
                checksum = isal_zlib.crc32(chunk, checksum)
            if checksum != member.CRC:
                raise zipfile.BadZipFile(f"{name} fails its checksum")
        return extent


def _mapped(extent: Extent) -> Iterator[Any]:
    path, start, size = extent
    if start + size > path.stat().st_size:
        raise zipfile.BadZipFile("a member runs past the end")
    for done in range(0, size, _CHUNK):
        yield np.memmap(path, np.uint8, "r", start + done, min(_CHUNK, size - done))


def _inflate(chunks: Iterator[Any], target: Extent) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(-zlib.MAX_WBITS)
    with target.path.open("wb") as out:
        for chunk in chunks:
            while data := inflater.decompress(chunk, 4 * _CHUNK):
                if out.tell() + len(data) > target.size:
                    raise zipfile.BadZipFile("a member is larger than it says")
                out.write(data)
                yield data
                chunk = inflater.unconsumed_tail


_DAMAGE: Any = (zipfile.BadZipFile, zlib.error, isal_zlib.error, struct.error, EOFError)


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise GranuleError(f"its zip is truncated or damaged ({error}). Fetch it again.") from error
    except RuntimeError as error:  # Encrypted, or an unknown method.
        raise GranuleError(f"its zip cannot be read ({error}). Unzip it first.") from error
