"""The compiled inner loops of the raster engine."""
