"""The base of products that make tables, which can be exported and published."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from strandline.product import Product
from strandline.publishing.cloudfront import Purge
from strandline.publishing.settings import Formats, GeoServer
from strandline.publishing.tasks import Export, GeoServerLayers

if TYPE_CHECKING:
    from strandline.core.node import Node
    from strandline.core.project import Project


class Published(Product):
    """A product that makes tables."""

    incidental_keys = Product.incidental_keys | {"export", "geoserver", "invalidate_cloudfront"}

    export: Formats = Field(
        (), description="One or more of geojson, geoparquet, geopackage, csv and pmtiles."
    )
    geoserver: GeoServer | None = Field(None, description="Where to publish it as a layer.")
    invalidate_cloudfront: bool = Field(
        True, description="Purge the CloudFront distribution, if there is one, after a change."
    )

    def publications(self, name: str, project: Project) -> dict[str, Node]:
        found: dict[str, Node] = {}
        is_asked = "invalidate_cloudfront" in self.model_fields_set
        if self.invalidate_cloudfront and (project.cloudfront or is_asked):
            found[Purge.type] = Purge(self)
        found |= {format_: Export(self, format_) for format_ in self.export}
        if self.geoserver:
            found[GeoServerLayers.type] = GeoServerLayers(self, self.geoserver)
        return found
