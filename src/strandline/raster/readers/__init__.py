"""Readers: one file for each format, each giving the engine a Scene."""
