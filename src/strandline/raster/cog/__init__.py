"""The Cloud Optimized GeoTIFF format, at the level of encoded tiles."""
