"""Writes the files that run a project on someone else's scheduler."""
