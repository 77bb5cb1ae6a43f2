"""The Copernicus DEM: one-degree tiles above the geoid, of which the ocean has none."""

from __future__ import annotations

import json
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from strandline.errors import SourceError, UnavailableError
from strandline.net.addresses import shown
from strandline.net.download import download, download_start
from strandline.net.retry import StatusError
from strandline.net.session import Session, shared
from strandline.raster.crs import Array, near_longitude
from strandline.raster.grid import Window
from strandline.raster.terrain.dem import Dem
from strandline.raster.terrain.dem_file import DemFile, Header, blaming_dem, read_header
from strandline.raster.terrain.disk_cache import DiskCache
from strandline.raster.terrain.sensor import Sensor
from strandline.raster.terrain.settings import Copernicus
from strandline.settings import fingerprint, is_url
from strandline.sources.remote_tiff import open_tiff

_BUCKETS = {
    10: "https://copernicus-dem-30m.s3.amazonaws.com",
    30: "https://copernicus-dem-90m.s3.amazonaws.com",
}
"""By tenths of an arc second. GLO-30 lacks some countries, which GLO-90 has."""

_OCEAN_KEPT_S = 86_400
"""How long a tile is remembered as absent. A mirror may be filled meanwhile."""

_MARGIN = 0.002
"""In degrees: interpolation near a tile's edge needs the next tile."""

_WAYS_OUT = (
    "Under 'read', set 'dem' to a GeoTIFF of your own, to {type: copernicus, url: ...} for a "
    "mirror, or to sea if only the sea matters."
)

Corner = tuple[int, int]
"""A tile's west and south edges."""


class _AbsentError(SourceError):
    """The server says that it has no such tile."""


class CopernicusDem(Dem):
    """The tiles under one scene, each looked for when it is first needed."""

    def __init__(self, settings: Copernicus, sensor: Sensor) -> None:
        super().__init__()
        self._mirror = settings.url or os.environ.get("STRANDLINE_COPERNICUS_URL")
        self._cache, self._session = DiskCache(settings.cache_mb * 10**6), shared("copernicus-dem")
        self._tiles: dict[Corner, DemFile | SourceError | None] = {}
        self._looking = threading.Lock()
        lon, lat = (np.floor(each[sensor.known_land]).astype(int) for each in sensor.ground[:2])
        self._land = sorted(set(zip(lon.tolist(), lat.tolist(), strict=True)))

    def files_under(self, longitude: Array, latitude: Array) -> Sequence[DemFile]:
        is_known = np.isfinite(longitude + latitude)
        if not is_known.any():
            return ()
        longitude = near_longitude(longitude[is_known], longitude[is_known][0])
        wests, souths = (
            range(math.floor(each.min() - _MARGIN), math.floor(each.max() + _MARGIN) + 1)
            for each in (longitude, latitude[is_known])
        )
        corners = [((west + 180) % 360 - 180, south) for south in souths for west in wests]
        tiles = [tile for corner in corners if (tile := self._tile(corner))]
        # A mistyped mirror has no tile at all, and must not pass for an ocean.
        if len(tiles) < len(corners) and self._land and not any(map(self._tile, self._land)):
            raise SourceError(
                f"its tie points show high land, but there is no {shown(self._url(self._land[0]))} "
                f"nor any other tile under it. {_WAYS_OUT}"
            )
        return tiles

    def _url(self, corner: Corner, spacing: int = 10) -> str:
        west, south = corner
        name = (
            f"Copernicus_DSM_COG_{spacing}_{'NS'[south < 0]}{abs(south):02}_00_"
            f"{'EW'[west < 0]}{abs(west):03}_00_DEM"
        )
        return f"{(self._mirror or _BUCKETS[spacing]).rstrip('/')}/{name}/{name}.tif"

    def _tile(self, corner: Corner) -> DemFile | None:
        with self._looking:
            if corner not in self._tiles:
                found = (self._open(self._url(corner, spacing)) for spacing in _BUCKETS)
                try:
                    self._tiles[corner] = next(filter(None, found), None)
                except SourceError as error:  # Kept, or each thread would sit out the retries.
                    self._tiles[corner] = error
        if isinstance(tile := self._tiles[corner], SourceError):
            raise tile
        return tile

    def _open(self, url: str) -> DemFile | None:
        if not is_url(url):
            if not Path(url).parents[1].is_dir():
                raise SourceError(f"the folder {self._mirror} does not exist. {_WAYS_OUT}")
            return DemFile.at(Path(url)) if Path(url).exists() else None
        key, cache = fingerprint(url), self._cache
        copy = partial(_local_copy, url, self._session, cache)
        with suppress(ValueError, TypeError):
            return _RemoteTile(url, Header(*json.loads(cache.get(key) or "")), copy, cache)
        if cache.get(f"{key}-absent", _OCEAN_KEPT_S) is not None:
            return None
        try:
            with copy() as path, blaming_dem(shown(url)):
                header = read_header(path)
        except _AbsentError:
            cache.put(f"{key}-absent", b"")
            return None
        cache.put(key, json.dumps(header).encode())
        return _RemoteTile(url, header, copy, cache)


class _RemoteTile(DemFile):
    """A tile on a web server. Its blocks are fetched by range, and kept on disk."""

    def __init__(self, url: str, header: Header, copy: partial[Any], cache: DiskCache) -> None:
        super().__init__(shown(url), header)
        self._key, self._copy, self._cache = fingerprint(url), copy, cache

    def read(self, block: Window, factor: int) -> Array:
        name = "-".join(map(str, (self._key, factor, *block)))
        with suppress(zstandard.ZstdError, ValueError):  # Absent, or damaged.
            content = zstandard.decompress(self._cache.get(name) or b"")
            return np.frombuffer(content, np.float32).reshape(block.height, block.width)
        with self._copy() as path:
            heights = self._read(path, block, factor)
        compressor = zstandard.ZstdCompressor(1, write_checksum=True)
        self._cache.put(name, compressor.compress(heights.tobytes()))
        return heights


@contextmanager
def _local_copy(url: str, session: Session, cache: DiskCache) -> Iterator[Path]:
    """Yield a tile's path: a sparse copy, or the whole file if the server gives no ranges."""
    whole = f"{fingerprint(url)}-whole"
    try:
        with cache.scratch() as folder:
            path = folder / "tile.tif"
            try:
                path.hardlink_to(cache.path(whole))
            except OSError:
                start = download_start(session, url, path)
                tiff = open_tiff(start, partial(download, session, url, path))
                yield path
                if isinstance(tiff, Path):
                    cache.take(whole, path)
            else:
                yield path
    except SourceError as error:
        cause = error.__cause__ or error.__context__
        is_absent = isinstance(error, UnavailableError) and isinstance(cause, StatusError)
        # Never an UnavailableError, for which 'on_bad_granule' would skip the scene.
        kind = _AbsentError if is_absent else SourceError
        raise kind(f"the Copernicus DEM cannot be read: {error} {_WAYS_OUT}") from error
