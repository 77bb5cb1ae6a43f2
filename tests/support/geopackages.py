"""Checks of a GeoPackage by programs that we did not write."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

VALIDATOR = Path("/usr/lib/python3/dist-packages/osgeo_utils/samples/validate_gpkg.py")

needs_gdal = pytest.mark.skipif(not VALIDATOR.exists(), reason="install gdal-bin and python3-gdal")


def assert_sound(path):
    """SQLite finds no fault, and each R-tree and feature count agrees with its table."""
    with closing(sqlite3.connect(path)) as plain:
        assert plain.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        layers = "SELECT table_name, column_name FROM gpkg_geometry_columns"
        for table, column in plain.execute(layers).fetchall():
            tree = f"rtree_{table}_{column}"
            assert plain.execute("SELECT rtreecheck(?)", [tree]).fetchone() == ("ok",)
            indexed = plain.execute(f'SELECT id FROM "{tree}" ORDER BY 1').fetchall()
            rows = plain.execute(f'SELECT rowid, "{column}" FROM "{table}" ORDER BY 1').fetchall()
            assert indexed == [(id_,) for id_, blob in rows if blob and not blob[3] & 16]
            counted = "SELECT feature_count FROM gpkg_ogr_contents WHERE table_name = ?"
            assert plain.execute(counted, [table]).fetchone() == (len(rows),)


def assert_valid(path):
    assert_sound(path)
    command = ["/usr/bin/python3", VALIDATOR, "-k", "--extra", "--warning-as-error", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def ogrinfo(*arguments):
    done = subprocess.run(["ogrinfo", "-ro", *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
