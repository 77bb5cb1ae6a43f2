"""Publishes finished tables: as files in the store, and as layers of a GeoServer."""
