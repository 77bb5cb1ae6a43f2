"""Pixels: readers, the mosaic engine and the COG format. Nothing here knows of days or projects."""
