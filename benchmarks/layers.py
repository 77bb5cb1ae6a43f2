"""Layers against ogr2ogr (into PostGIS) and pyogrio's Arrow writer (into a GeoPackage).

    python -m benchmarks.layers [points polygons files wide huge tiny keyed] [--scale 10 --alone]

Whole processes are timed, spatial index included, into a new table on a server with
PostgreSQL's default settings. Both sides' rows are then compared: in a GeoPackage every value,
as GDAL reads it, and our file must pass GDAL's validator if that is installed.
`keyed` is a reload into PostGIS, against `ogr2ogr -overwrite`, of a file in which 1% of the rows
differ.
"""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyogrio

from benchmarks.harness import measure, print_table
from strandline.store.database import open_database
from tests.support.geopackages import VALIDATOR, assert_sound, assert_valid
from tests.support.postgres import INSTALL, running_cluster, server_programs

STRANDLINE = Path(sys.executable).with_name("strandline")
CSV_OPTIONS = {"X_POSSIBLE_NAMES": "longitude", "Y_POSSIBLE_NAMES": "latitude"}
CSV_OPTIONS["AUTODETECT_TYPE"] = "YES"
OGR2OGR = ["ogr2ogr", "--config", "PG_USE_COPY", "YES", "-gt", "unlimited", "-a_srs", "EPSG:4326"]
PYOGRIO = """
import json, sys, pyogrio
with pyogrio.open_arrow(sys.argv[1], **json.loads(sys.argv[3])) as (meta, rows):
    pyogrio.write_arrow(
        rows, sys.argv[2], layer="rival", driver="GPKG", crs="EPSG:4326",
        geometry_name=meta["geometry_name"] or "wkb_geometry", geometry_type=meta["geometry_type"],
    )
"""
STEP = 100_000
UNQUOTED = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
CASES = ("points", "polygons", "files", "wide", "huge", "tiny", "keyed")


def write_points(path, count, dice):
    def rows(first, size):
        ids = np.arange(first, first + size)
        return pa.table(
            {
                "site": np.char.add("site-", ids.astype(str)),
                "longitude": dice.uniform(-180, 180, size).round(6),
                "latitude": dice.uniform(-85, 85, size).round(6),
                "value": dice.normal(400, 20, size).round(3),
                "samples": dice.integers(0, 5000, size),
                "day": np.datetime64("2020-01-01") + dice.integers(0, 1500, size),
            }
        )

    with pyarrow.csv.CSVWriter(path, rows(0, 1).schema, write_options=UNQUOTED) as writer:
        for first in range(0, count, STEP):
            writer.write(rows(first, min(STEP, count - first)))


def write_wide(path, count, dice):
    """The columns of the points, and then numbers, counts and labels up to 500."""
    write_points(path, count, dice)
    table = pyarrow.csv.read_csv(path)
    for number in range(table.num_columns, 500):
        values = dice.normal(0, 20, count).round(2) if number % 2 else dice.integers(0, 999, count)
        if number % 10 == 0:
            values = dice.choice(["forest", "water", "urban", "crop"], count)
        table = table.append_column(f"field_{number}", pa.array(values))
    pyarrow.csv.write_csv(table, path, UNQUOTED)


def write_polygons(path, count, dice, corners=8):
    turn = np.arange(corners + 1) % corners * 2 * np.pi / corners
    outline = np.column_stack([np.cos(turn), np.sin(turn)])
    radii = (0.01, 0.1) if corners < 1000 else (1, 9)
    with path.open("w") as out:
        out.write('{"type": "FeatureCollection", "features": [\n')
        for first in range(0, count, STEP):
            size = min(STEP, count - first)
            centres = dice.uniform((-170, -80), (170, 80), (size, 1, 2))
            rings = (centres + outline * dice.uniform(*radii, (size, 1, 1))).round(6)
            values = dice.normal(400, 20, size).round(3).tolist()
            for number, ring, value in zip(range(first, count), rings, values, strict=False):
                feature = {
                    "type": "Feature",
                    "properties": {
                        "site": f"plot-{number}",
                        "value": value,
                        "samples": number % 97,
                    },
                    "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
                }
                out.write((",\n" if number else "") + json.dumps(feature))
        out.write("\n]}\n")


def make_inputs(case, folder, scale):
    """Write the files, and return what to call them."""
    dice = np.random.default_rng(7)
    folder.mkdir()
    if case == "points":
        write_points(folder / "points.csv", count := round(1_000_000 * scale), dice)
        return f"{count:,} CSV points"
    if case == "polygons":
        write_polygons(folder / "polygons.geojson", count := round(200_000 * scale), dice)
        return f"{count:,} GeoJSON polygons"
    if case == "wide":
        write_wide(folder / "wide.csv", count := round(20_000 * scale), dice)
        return f"{count:,} CSV points of 500 columns"
    if case == "huge":
        write_polygons(folder / "huge.geojson", count := round(20 * scale), dice, 500_000)
        return f"{count:,} GeoJSON polygons of 500,000 vertices"
    if case == "keyed":
        write_points(folder / "keyed.csv", count := round(500_000 * scale), dice)
        return f"{count:,} keyed CSV points, 1% changed"
    if case == "tiny":
        write_points(folder / "tiny.csv", 20, dice)
        return "20 CSV points"
    for number in range(count := round(500 * scale)):
        write_points(folder / f"day_{number:05}.csv", 200, dice)
    return f"{count:,} CSV files of 200 points"


def rival_command(files, address):
    options = CSV_OPTIONS if files[0].suffix == ".csv" else {}
    if address.endswith(".gpkg"):
        return [sys.executable, "-c", PYOGRIO, files[0], address, json.dumps(options)]
    flags = [word for pair in options.items() for word in ("-oo", "=".join(pair))]
    command = [*OGR2OGR, *flags, "-append", "-nln", "rival", "-f", "PostgreSQL", f"PG:{address}"]
    if len(files) == 1:
        return [*command, files[0]]
    return ["sh", "-ec", 'for file in "$0"/*; do "$@" "$file"; done', files[0].parent, *command]


def in_two_steps(files, address):
    """ogr2ogr with no index, and then psql to build one, as its most careful users do."""
    index = "CREATE INDEX ON rival USING gist (wkb_geometry)"
    load = [*rival_command(files, address), "-lco", "SPATIAL_INDEX=NONE"]
    return ["sh", "-ec", f'"$@"; psql "$0" -c "{index}"', address, *load]


def contents(address, table):
    with open_database(address) as database:
        shape = database.describe(table).geometry.column
        west = f"ST_MinX({shape})" if database.dialect == "geopackage" else f"ST_XMin({shape})"
        return database.query(
            f"SELECT count(*), sum(samples), sum(value), sum({west}) FROM {table}"
        )


def read_by_gdal(address, table):
    """Every row of a GeoPackage's table, and the ids that its spatial index finds in a box."""
    rows = pyogrio.read_arrow(address, table)[1]
    found = pyogrio.read_bounds(address, table, bbox=(-60, -30, 20, 45))[0]
    return rows.rename_columns([*rows.column_names[:-1], "geometry"]), np.sort(found)


def require_same(ours, theirs):
    (rows, found), (expected, wanted) = ours, theirs
    assert rows.equals(expected.cast(rows.schema)), "the rows differ from the rival's"
    np.testing.assert_array_equal(found, wanted)


@contextmanager
def new_geopackage():
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/layer.gpkg"


def race(folder, new_database, arguments):
    """The best of some runs for each side, and our times for an idle run and a replacement."""
    project, files = folder.with_suffix(".yaml"), sorted(folder.iterdir())
    layer = {"type": "layer", "source": {"type": "files", "path": str(folder)}}
    command = [STRANDLINE, "run", "--project", project]
    ours, theirs, stepped, row = [], [], [], {}
    for repeat in range(arguments.repeats):
        with new_database() as address:
            project.write_text(json.dumps({"database": address, "products": {"ours": layer}}))
            ours.append(measure(command))
            if not repeat and not arguments.alone:
                expected = contents(address, "ours")
                if address.endswith(".gpkg"):
                    (assert_valid if VALIDATOR.exists() else assert_sound)(address)
                    written = read_by_gdal(address, "ours")
                row["Idle"] = f"{measure(command).seconds:.2f} s"
                row["Replacing"] = f"{measure([*command, '--force']).seconds:.2f} s"
        if not arguments.alone and (len(files) == 1 or not repeat):
            with new_database() as address:
                theirs.append(measure(rival_command(files, address)))
                if not repeat:
                    np.testing.assert_allclose(contents(address, "rival"), expected, rtol=1e-9)
                    if address.endswith(".gpkg"):
                        require_same(written, read_by_gdal(address, "rival"))
            if len(files) == 1 and not address.endswith(".gpkg"):
                with new_database() as address:
                    stepped.append(measure(in_two_steps(files, address)))
    figures = {"Strandline": f"{min(ours).seconds:.2f} s"}
    for rival, runs in (("Rival", theirs), ("ogr2ogr, then psql", stepped)):
        if runs:
            best = min(runs).seconds
            figures[rival] = f"{best:.2f} s, {best / min(ours).seconds:.2f}x"
    return figures | {"Memory": f"{max(each.peak_bytes for each in ours) / 1e6:.0f} MB"} | row


def revise(path, dice, edition):
    """Change 1% of the rows: a quarter each get a value, move, vanish, and are new."""
    table = pyarrow.csv.read_csv(path)
    columns = {name: table[name].to_numpy().copy() for name in ("site", "value", "longitude")}
    valued, moved, renamed = dice.choice(len(table), (3, len(table) // 400), replace=False)
    columns["value"][valued] += 1
    columns["longitude"][moved] /= 2
    columns["site"][renamed] = [f"new-{edition}-{at}" for at in renamed]
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values))
    pyarrow.csv.write_csv(table, path, UNQUOTED)


def race_reloads(folder, new_database, arguments):
    """The best of some reloads for each side. Every key that lasts must keep its id."""
    project, [file] = folder.with_suffix(".yaml"), folder.iterdir()
    layer = {"type": "layer", "source": {"type": "files", "path": str(folder)}, "key": "site"}
    command, dice = [STRANDLINE, "run", "--project", project], np.random.default_rng(8)
    ours, theirs = [], []
    with new_database() as address, open_database(address) as database:
        project.write_text(json.dumps({"database": address, "products": {"ours": layer}}))
        rival = ["-overwrite" if w == "-append" else w for w in rival_command([file], address)]
        measure(command)
        database.execute("CREATE TABLE first AS SELECT site, ogc_fid FROM ours")
        for repeat in range(arguments.repeats):
            revise(file, dice, repeat)
            ours.append(measure(command))
            if not arguments.alone:
                theirs.append(measure(rival))
                expected = contents(address, "rival")
                np.testing.assert_allclose(contents(address, "ours"), expected, rtol=1e-9)
        moved = (
            "SELECT count(*) FROM ours JOIN first USING (site) WHERE ours.ogc_fid <> first.ogc_fid"
        )
        assert database.value(moved) == 0
    figures = {"Strandline": f"{min(ours).seconds:.2f} s"}
    if theirs:
        best = min(theirs).seconds
        figures["Rival"] = f"{best:.2f} s, {best / min(ours).seconds:.2f}x"
    return figures | {"Memory": f"{max(each.peak_bytes for each in ours) / 1e6:.0f} MB"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"{', '.join(CASES)}. Default: all")
    parser.add_argument("--into", choices=["postgis", "geopackage"], help="default: both")
    parser.add_argument("--scale", type=float, default=1, help="of the inputs' size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the rivals out")
    os.environ["OGR_GEOJSON_MAX_OBJ_SIZE"] = "0"  # GDAL refuses the huge polygons by default.
    arguments, rows = parser.parse_args(), []
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        targets = {}
        if arguments.into != "geopackage":
            cluster = running_cluster(server_programs() or sys.exit(INSTALL))
            targets["PostGIS"] = stack.enter_context(cluster).database
        if arguments.into != "postgis":
            targets["GeoPackage"] = new_geopackage
        for case in arguments.cases or CASES:
            label = make_inputs(case, root / case, arguments.scale)
            for into, new_database in targets.items():
                if into == "PostGIS" or case not in ("files", "keyed"):
                    run = race_reloads if case == "keyed" else race
                    figures = run(root / case, new_database, arguments)
                    rows.append({"Input": label, "Into": into} | figures)
    print_table(rows)


if __name__ == "__main__":
    main()
