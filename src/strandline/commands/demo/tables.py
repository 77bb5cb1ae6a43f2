"""Made-up sectors, buoy tracks and well readings for the demo, as GeoJSON and CSV."""

from __future__ import annotations

import json
import math
import random
from datetime import date

_WELLS, _YEARS = 24, range(2014, 2024)


def sectors() -> str:
    """GeoJSON of six sectors of Fram Strait, between meridians and parallels."""
    features = []
    for row, (south, north) in {"N": (79.7, 80.5), "S": (78.9, 79.7)}.items():
        for number, west in enumerate((-8, -3, 2), 1):
            ring = [[west, south], [west + 5, south], [west + 5, north], [west, north]]
            geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
            properties = {"sector": f"{row}{number}"}
            features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    return json.dumps({"type": "FeatureCollection", "features": features})


def buoys() -> str:
    """GeoJSON of buoys' tracks, drifting south through Fram Strait."""
    chance, features = random.Random(1), []
    for number in range(1, 15):
        lon, lat, track = chance.uniform(-8, 8), chance.uniform(79.6, 81.4), []
        for _ in range(30):
            track.append([round(lon, 4), round(lat, 4)])
            lon, lat = lon + chance.gauss(-0.08, 0.12), lat + chance.gauss(-0.06, 0.025)
        properties = {
            "name": f"Generated buoy {number}",
            "deployed": str(date(2024, 2, chance.randint(1, 4))),
            "ice_thickness_m": round(chance.uniform(0.8, 3.2), 1),
        }
        geometry = {"type": "LineString", "coordinates": track}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    return json.dumps({"type": "FeatureCollection", "features": features})


def water_levels() -> str:
    """CSV of monthly depths to water: falling in the west of a basin, and steady in the east."""
    chance, lines = random.Random(2), ["site,time,parameter,value,unit,longitude,latitude"]
    for number in range(1, _WELLS + 1):
        east, depth = chance.random(), chance.uniform(40, 160)
        place = f"{-104.8 + 0.6 * east:.4f},{chance.uniform(32.9, 33.6):.4f}"
        feet_a_year = 1.5 * max(0.55 - east, 0) - 0.4 * (east > 0.85)
        for year in _YEARS:
            for month in range(1, 13):
                level = depth + feet_a_year * (year - _YEARS[0] + month / 12)
                level += 1.2 * math.sin((month - 4) * math.pi / 6) + chance.gauss(0, 0.5)
                day = date(year, month, 15)
                lines.append(f"generated-{number:02},{day},waterlevel,{level:.2f},ft,{place}")
    return "\n".join(lines) + "\n"
