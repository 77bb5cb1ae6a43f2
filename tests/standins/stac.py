"""A STAC API, in each of the ways that the specification lets one page."""

import io
import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

import rasterio
from rasterio.errors import CRSError, RasterioError
from rasterio.warp import transform_bounds

from tests.standins.holdings import ALL_TIME, BOX, Held, corners, iso, overlap, page_text, times_of
from tests.standins.server import Reply, StandIn, file_reply, md5, size_of

COLLECTION = "scenes"


class Stac(StandIn):
    """The API. Files are on `storage`. It ignores `query`, as one without that extension does."""

    def __init__(self, **options):
        super().__init__(**options)
        self.collections, self.held, self.files = {COLLECTION}, {}, {}
        self.longest_page = 1000
        self.counts = True
        self.paging = "body"
        """Or `merge`, `header`, `link`, or `get`, which refuses POST."""
        self.storage = self.part(self._storage)

    def source(self, **keys):
        return {"type": "stac", "url": self.url, "collections": [COLLECTION]} | keys

    def asset(self, path, content, **fields):
        """Store a file, and return an asset that describes it."""
        self.files[f"/{path}"] = content
        facts = {"file:size": size_of(content), "file:checksum": f"d50110{md5(content)}"}
        return {"href": f"{self.storage.url}/{path}", "roles": ["data"], **facts} | fields

    def add(self, name, assets=None, *, start=None, collection=COLLECTION, box=None, **properties):
        """Publish an item. It is searched by `datetime` alone.

        With no `box` it is found in BOX, and its footprint is that of its GeoTIFF if it has one.
        """
        moment = times_of(name, start)[0]
        item = {
            "type": "Feature",
            "id": name,
            "collection": collection,
            "geometry": {
                "type": "Polygon",
                "coordinates": [corners(box or self._true_box(assets))],
            },
            "properties": {"datetime": iso(moment)} | properties,
            "assets": assets or {"data": self.asset(f"{name}.tif", name.encode())},
            "links": [{"rel": "self", "href": f"{self.storage.url}/items/{name}.json"}],
        }
        self.collections.add(collection)
        key = f"{collection}/{name}"
        self.held[key] = Held.of(key, name, collection, (moment, moment), box or BOX, item)

    def _true_box(self, assets):
        for asset in (assets or {}).values():
            content = self.files.get(asset["href"].removeprefix(self.storage.url), b"")
            if isinstance(content, Path) or content.startswith(b"II"):
                file = content if isinstance(content, Path) else io.BytesIO(content)
                with suppress(RasterioError, CRSError), rasterio.open(file) as raster:
                    return transform_bounds(raster.crs, "EPSG:4326", *raster.bounds)
        return BOX

    def downloads(self):
        return [call.path[1:] for call in self.storage.log if call.status in (200, 206)]

    def answer(self, call):
        if call.path.startswith("/collections/"):
            name = call.path.removeprefix("/collections/")
            return Reply(200, {"id": name}) if name in self.collections else Reply(404)
        if call.path != "/search":
            return Reply(404)
        if call.method == "POST" and self.paging == "get":
            return Reply(405)
        asked = json.loads(call.body) if call.method == "POST" else _from_query(call.params)
        found = self._search(asked)
        offset = int(asked.get("token") or call.headers.get("x-token", 0))
        stop = offset + min(int(asked.get("limit", 10)), self.longest_page)
        fields = {"type": "FeatureCollection", "links": []}
        if stop < len(found):
            fields["links"] = [{"rel": "next"} | self._next(asked, str(stop))]
        if self.counts:
            fields["numberMatched"] = len(found)
        return Reply(200, page_text("features", found[offset:stop], **fields))

    def _search(self, asked):
        ends = zip(asked.get("datetime", "../..").split("/"), ALL_TIME, strict=True)
        first, last = (open_ if t == ".." else datetime.fromisoformat(t) for t, open_ in ends)
        found = [
            held
            for held in list(self.held.values())
            if first <= held.start <= last and held.kind in asked["collections"]
        ]
        if box := asked.get("bbox"):
            # As some servers do, it takes a box across 180° for the rest of the world.
            box = min(box[0], box[2]), box[1], max(box[0], box[2]), box[3]
            found = [held for held in found if overlap(held.box, box)]
        return sorted(found, key=lambda held: (held.start, held.key), reverse=True)

    def _next(self, asked, token):
        post = {"href": f"{self.url}/search", "method": "POST"}
        if self.paging == "body":
            return post | {"body": asked | {"token": token}}
        if self.paging == "merge":
            return post | {"body": {"token": token}, "merge": True}
        if self.paging == "header":
            return post | {"headers": {"X-Token": token}, "merge": True}
        flat = {k: ",".join(map(str, v)) if isinstance(v, list) else v for k, v in asked.items()}
        return {"href": f"search?{urlencode(flat | {'token': token})}"}

    def _storage(self, call):
        return file_reply(call, self.files[call.path]) if call.path in self.files else Reply(404)


def _from_query(params):
    asked = params | {"collections": params["collections"].split(",")}
    if "bbox" in asked:
        asked["bbox"] = [float(side) for side in asked["bbox"].split(",")]
    return asked
