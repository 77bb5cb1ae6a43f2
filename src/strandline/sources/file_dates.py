"""The acquisition time that a file records inside itself."""

from __future__ import annotations

import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import IO

from strandline.errors import GranuleError
from strandline.formats.gdal_env import gdal_env
from strandline.formats.iso_times import parse_utc
from strandline.formats.path_dates import Span
from strandline.formats.tabular.archives import MAX_XML_BYTES, is_plain
from strandline.settings import is_url
from strandline.store import Entry, Store

MANIFEST = "manifest.safe"

# TIFFTAG_DATETIME is left out on purpose: it says when the file was written.
_TAGS = (
    ("ZERO_DOPPLER_START_TIME", "ZERO_DOPPLER_END_TIME"),
    ("ACQUISITION_START_TIME", "ACQUISITION_STOP_TIME"),
    ("ACQUISITIONDATETIME", ""),
    ("ACQUISITION_DATETIME", ""),
    ("ACQUISITION_DATE", ""),
    ("PRODUCT_START_TIME", "PRODUCT_STOP_TIME"),
    ("SENSING_TIME", ""),
    ("TIME_COVERAGE_START", "TIME_COVERAGE_END"),
)


@dataclass(frozen=True, slots=True)
class Manifest:
    """The times in a Sentinel-1 product's manifest."""

    span: Span
    processed: str
    """The time of processing, as ISO text; empty if the manifest has none."""
    folder: str = ""
    """The name of the manifest's folder, if it is in a zip."""


def parse_manifest(content: bytes, folder: str = "") -> Manifest | None:
    text = content.decode(errors="replace")

    def first(pattern: str) -> str:
        return found[1] if (found := re.search(pattern, text)) else ""

    start, end = (_utc(first(rf"<(?:\w+:)?{edge}Time>([^<]+)")) for edge in ("start", "stop"))
    processed = first(r'<(?:\w+:)?processing\s[^>]*?stop="([^"]+)"')
    return Manifest((start, end or start), processed, folder) if start else None


def zipped_manifest(file: IO[bytes]) -> Manifest | None:
    """The manifest in a zip, or None if it has none. GranuleError if it cannot be read."""
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                *folders, name = member.split("/")
                if name == MANIFEST:
                    if not is_plain(about := archive.getinfo(member)):
                        raise GranuleError("its zip is neither stored nor deflated")
                    if about.file_size > MAX_XML_BYTES:
                        limit = f"the limit of {MAX_XML_BYTES >> 20} MiB for XML"
                        raise GranuleError(f"its manifest is past {limit}")
                    return parse_manifest(archive.read(member), folders[-1] if folders else "")
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise GranuleError(f"it cannot be read as a zip ({error})") from error
    return None


def tagged_time(store: Store, entry: Entry) -> Span | None:
    """The time in a raster's tags, or None. GranuleError if it cannot be read."""
    remote = is_url(store.href(entry.key))
    # GDAL's NetCDF driver reads a remote file on a thread of its own, and deadlocks with Python.
    if remote and (signature := store.read(entry.key, 0, 4)).startswith((b"CDF", b"\x89HDF")):
        return _time_in(_hdf5_attributes(store, entry)) if signature == b"\x89HDF" else None
    import rasterio

    path = f"raster{PurePosixPath(entry.key).suffix}" if remote else store.href(entry.key)

    def through_store(name: str, mode: str = "rb") -> IO[bytes]:
        """Open the file for GDAL through the store, which has the credentials and reads ranges."""
        if name != path:
            raise FileNotFoundError(name)
        return store.open(entry.key, entry.size)

    # Left to itself, GDAL lists the whole folder for every file that it opens.
    with gdal_env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        try:
            with rasterio.open(path, opener=through_store if remote else None) as raster:
                found = raster.tags() | raster.tags(ns="IMAGERY")
                valid = [raster.tags(band).get("GRIB_VALID_TIME") for band in raster.indexes]
        except rasterio.errors.RasterioError as error:
            raise GranuleError("it cannot be read as a raster") from error
    if times := [datetime.fromtimestamp(int(text.split()[0]), UTC) for text in valid if text]:
        return min(times), max(times)
    return _time_in(found)


def _hdf5_attributes(store: Store, entry: Entry) -> dict[str, str]:
    import h5py

    try:
        with h5py.File(store.open(entry.key, entry.size)) as file:
            return {
                name: value.decode(errors="replace") if isinstance(value, bytes) else str(value)
                for name, value in file.attrs.items()
            }
    except OSError as error:
        raise GranuleError("it cannot be read as a raster") from error


def _time_in(found: dict[str, str]) -> Span | None:
    tags = {key.upper().removeprefix("NC_GLOBAL#"): value for key, value in found.items()}
    for first, last in _TAGS:
        if start := _utc(tags.get(first, "")):
            return start, _utc(tags.get(last, "")) or start
    return None


def _utc(text: str) -> datetime | None:
    try:
        # HLS lists one sensing time for each scene that went into the tile.
        return parse_utc(text.split(";")[0].strip())
    except ValueError:
        return None
