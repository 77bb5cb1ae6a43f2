"""The Cloud Optimized GeoTIFF format, at the level of encoded tiles."""

import logging

# tifffile remarks on tags that we leave to GDAL, which would otherwise reach the terminal.
logging.getLogger("tifffile").addHandler(logging.NullHandler())
