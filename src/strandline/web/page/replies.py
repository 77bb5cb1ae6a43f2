"""What the page's routes share: JSON replies, and the parameters that describe a viewport."""

import math
from typing import Annotated, Any

import msgspec
from fastapi import Depends, HTTPException, Query, Response

from strandline.raster.grid import Bounds

Number = Annotated[float, Query(allow_inf_nan=False)]


def as_json(content: Any) -> Response:
    """A JSON reply, in which NaN and infinity become null."""
    return Response(msgspec.json.encode(content), media_type="application/json")


def bounds_of(bbox: str) -> Bounds:
    try:
        bounds = Bounds(*map(float, bbox.split(",")))
    except (TypeError, ValueError):
        raise HTTPException(400, "bbox must be four numbers: west, south, east, north.") from None
    if not (math.isfinite(sum(bounds)) and bounds[0] < bounds[2] and bounds[1] < bounds[3]):
        raise HTTPException(400, "bbox has no area. Give west, south, east, north.")
    return bounds


def _viewport(bbox: str, pixel: Annotated[float, Query(ge=1e-12, le=1e12)]) -> tuple[Bounds, float]:
    return bounds_of(bbox), pixel


Viewport = Annotated[tuple[Bounds, float], Depends(_viewport)]
"""The bounds of a map, and the side of its pixels."""
