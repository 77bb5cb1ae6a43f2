"""Layers: database tables that are kept in step with vector files."""
