"""Tells which granules are tiles of one acquisition, so that their overlap counts once."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from strandline.mosaics.periods import UNDATED
from strandline.raster.scene import Scene
from strandline.sources.granule import Granule

_SATELLITE = re.compile(
    # A Landsat name has no time of day, so its path tells two passes of one day apart.
    r"(S[12][A-D])_|(L[COTEM]\d\d)_L[12]\w\w_(\d{3})|(HLS\.[LS]30)\.|OPERA_L\d_[\w-]+?_T(\d{3})-"
    r"|(T)\d\d[A-Z]{3}_\d{8}T"
)
_COPY = re.compile(r" \(\d\)| - Copy| copy\b")
"""What a browser or a file manager adds to the name of a second copy."""
_ONE_PASS = timedelta(minutes=10)
"""A satellite's next pass over a place is an orbit later."""
_NEIGHBOURS = timedelta(seconds=30)
"""Catalogues date neighbouring tiles seconds apart. The quickest time series step by a minute."""


@dataclass(slots=True)
class _Acquisition:
    number: int
    time: datetime
    """That of the granule that joined last."""
    places: set[bytes] = field(default_factory=set)


class Acquisitions:
    """Numbers acquisitions from 1. Granules must come in order of time, either way round."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, ...], _Acquisition] = {}
        self._originals: dict[tuple[str, datetime, bytes], int] = {}
        self._count = 0

    def numbers(self, granule: Granule, scene: Scene) -> list[int]:
        """Return a number for each of a granule's time steps."""
        if scene.later_steps or granule.start == UNDATED:
            return [self._next() for _ in (scene, *scene.later_steps)]
        place = _place(scene)
        original = _COPY.sub("", granule.name), granule.start, place
        if original not in self._originals:
            self._originals[original] = self._number(granule, place)
        return [self._originals[original]]

    def _number(self, granule: Granule, place: bytes) -> int:
        named = _SATELLITE.match(granule.name)
        satellite = named.groups("") if named else ()
        known = self._open.get(satellite)
        if (
            not known
            or abs(granule.start - known.time) > (_ONE_PASS if named else _NEIGHBOURS)
            # Files of one time and one extent are no tiles, but the likes of ensemble members.
            or (not named and place in known.places)
        ):
            known = self._open[satellite] = _Acquisition(self._next(), granule.start)
        known.time = granule.start
        known.places.add(place)
        return known.number

    def _next(self) -> int:
        self._count += 1
        return self._count


def _place(scene: Scene) -> bytes:
    cols, rows = np.array([0.5, scene.width - 0.5]), np.array([0.5, scene.height - 0.5])
    return scene.placement.crs.encode() + np.array(scene.placement.to_map(cols, rows)).tobytes()
