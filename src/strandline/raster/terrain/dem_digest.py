"""The digest by which a stored day knows its DEM's files. Planning imports it."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from isal.isal_zlib import crc32

from strandline.errors import SourceError
from strandline.raster.sidecars import sidecars_of
from strandline.raster.terrain.disk_cache import DiskCache
from strandline.settings import fingerprint

_ALWAYS_READ_BYTES = 32 << 20
"""A larger DEM's digest is kept until one of its files is touched."""

# A GIS that only shows a file adds its statistics to the sidecar, and they must not count.
_TELLING = re.compile(
    rb"<(SRS|GeoTransform|NoDataValue|Scale|Offset|UnitType|refSysID)\b.*?</\1>", re.S
)


def digest(files: list[Path]) -> str:
    """Return a digest of some GeoTIFFs, and of what their sidecars say of places and heights."""
    total = _of_content(files)
    for name in (each for path in files for each in sidecars_of(str(path))):
        said = Path(name).read_bytes()
        if name.lower().endswith(".xml"):
            said = b"".join(found[0] for found in _TELLING.finditer(said))
        total = crc32(said, total)
    return f"{total:08x}"


def _of_content(files: list[Path]) -> int:
    stats = {str(path): path.stat() for path in files}
    if sum(each.st_size for each in stats.values()) <= _ALWAYS_READ_BYTES:
        return _checksum(files)
    cache = DiskCache(sys.maxsize)
    key = fingerprint(
        {name: [s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in stats.items()}
    )
    with suppress(ValueError):
        return int(cache.get(key) or b"")
    total = _checksum(files)
    with suppress(SourceError):
        cache.put(key, str(total).encode())
    return total


def _checksum(files: list[Path]) -> int:
    total = 0
    for path in files:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                total = crc32(chunk, total)
    return total
