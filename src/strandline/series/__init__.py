"""Readings: series that are loaded from sources, harmonised, and kept in the database."""
