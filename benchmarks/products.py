"""Summary, trend, recency and exceedance, against pandas group-by with pymannkendall.

    python -m benchmarks.products [--sites 20000] [--readings 10000000] [--database URL]
    python -m benchmarks.products --all [--postgis] [--sites N] [--readings N]

Each is a whole process that reads the same stored readings. The results are compared.

With `--all`, the readings are two agencies' levels and analyses, and those four products are timed
against themselves with `chemistry`, `wqi`, `levels`, `wells` and `well_density` added.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml

import strandline
from benchmarks import products_of_wells
from benchmarks.harness import measure, print_table
from benchmarks.products_by_pandas import connect
from strandline.series.storage.tables import Tables
from strandline.store.database import open_database
from tests.support.postgres import running_cluster, server_programs

PRODUCTS = ("summary", "trend", "recency", "exceedance")
YEARS, LAST = 20, 1_735_689_600
DETECTION_LIMIT = 2.0


def make_project(folder, address, sites, readings):
    """Nitrate at random times over 20 years, with trends. One site in 20 has non-detects."""
    random = np.random.default_rng(0)
    (folder / "lab").mkdir()
    seeds = {"site": [f"well-{n:06}" for n in range(sites)], "time": "2000-01-01", "value": 1}
    seeds |= {"parameter": "nitrate", "unit": "mg/L as N"}
    seeds |= {"longitude": random.uniform(-109, -103, sites)}
    seeds |= {"latitude": random.uniform(32, 37, sites)}
    pd.DataFrame(seeds).to_csv(folder / "lab" / "sites.csv", index=False)
    products = {name: {"type": name, "sources": "lab", "parameter": "nitrate"} for name in PRODUCTS}
    sources = {"lab": {"type": "table", "path": "lab"}}
    file = folder / "strandline.yaml"
    file.write_text(yaml.safe_dump({"database": address, "sources": sources, "products": products}))
    # The loader registers the sites. Their readings are put in directly, which is quicker.
    assert strandline.run(strandline.load_project(file), sources=True).ok
    with open_database(address) as database, database.transaction():
        tables = Tables(database)
        ids = np.array(database.query(tables.sql("SELECT id FROM {series} ORDER BY id"))).ravel()
        database.delete(tables.readings.name)
        parts = np.array_split(ids, max(1, readings // 250_000))
        database.insert(tables.readings, (generate(random, p, readings // sites) for p in parts))
    with open_database(address) as database:
        database.execute("ANALYZE")
    return file


def generate(random, ids, each):
    shape, span = (len(ids), each), int(YEARS * 365.25 * 86_400)
    seconds = np.sort(random.integers(0, span - each, shape)) + np.arange(each)
    is_low = ids[:, None] % 20 == 0
    level = np.where(is_low, 3, random.uniform(8, 14, (len(ids), 1)))
    drift = random.normal(0, 0.3, (len(ids), 1)) * seconds / span
    values = (level + drift + random.normal(0, 0.8, shape)).round(2).ravel()
    is_below, count = values < DETECTION_LIMIT, values.size
    texts = {"time_precision": "second", "unit": "mg/L", "original_unit": "mg/L as N", "basis": "N"}
    texts |= {"fraction": "dissolved", "approval": "approved"}
    return pa.record_batch(
        {
            "series": np.repeat(ids, each),
            "time": pa.array((LAST - span + seconds.ravel()) * 10**6, pa.timestamp("us", "UTC")),
            "variant": random.integers(0, 2**62, count),
            "value": pa.array(values, mask=is_below),
            "original_value": pa.array(values, mask=is_below),
            "detection_limit": pa.array(np.full(count, DETECTION_LIMIT), mask=~is_below),
            "non_detect": is_below,
        }
        | {name: pa.repeat(text, count) for name, text in texts.items()}
    )


def compare(address, folder):
    """Every column that the rival makes, at every site."""
    for name in PRODUCTS:
        theirs = pd.read_parquet(folder / f"{name}.parquet").set_index("id").sort_index()
        ours = pd.read_sql(f"SELECT * FROM {name}", connect(address)).set_index("id").sort_index()
        assert ours.index.equals(theirs.index), name
        for column, values in theirs.items():
            if pd.api.types.is_numeric_dtype(values):
                found, wanted = ours[column].astype(float), values.astype(float)
                assert np.allclose(found, wanted, 1e-9, 1e-12, equal_nan=True), (name, column)
            else:
                assert (ours[column].astype(str) == values.astype(str)).all(), (name, column)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=20_000)
    parser.add_argument("--readings", type=int, default=10_000_000)
    parser.add_argument("--database", help="An empty PostGIS database. Default: a GeoPackage.")
    parser.add_argument("--folder", type=Path, help="Keep the inputs here, and use them again.")
    parser.add_argument("--runs", type=int, default=3, help="Of Strandline. The median is shown.")
    parser.add_argument("--no-rival", action="store_true")
    parser.add_argument("--all", action="store_true", help="Time every product against the four.")
    parser.add_argument("--postgis", action="store_true", help="Start a PostgreSQL, and use it.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        if options.postgis:
            cluster = stack.enter_context(running_cluster(server_programs()))
            options.database = stack.enter_context(cluster.database())
        folder = (options.folder or Path(temporary)).absolute()
        address, file = (
            options.database or str(folder / "strandline.gpkg"),
            folder / "strandline.yaml",
        )
        if options.all:
            products_of_wells.benchmark(file, address, PRODUCTS, options)
            return
        if not file.exists():
            folder.mkdir(exist_ok=True)
            make_project(folder, address, options.sites, options.readings)
        command = [
            sys.executable,
            "-m",
            "strandline",
            "run",
            "--only",
            "--force",
            "--project",
            file,
        ]
        measure(command)  # Compiles the kernels, and fills the page cache for both.
        runs = sorted(measure(command) for _ in range(options.runs))
        measures = {"Strandline": runs[len(runs) // 2]} if runs else {}
        if runs and not options.no_rival:
            rival = [sys.executable, "-m", "benchmarks.products_by_pandas", address, folder]
            measures["pandas and pymannkendall"] = measure(rival)
            compare(address, folder)
    print_table(
        [
            {
                "": name,
                "Time": f"{each.seconds:.1f} s",
                "Peak memory": f"{each.peak_bytes / 1e6:,.0f} MB",
                "Ratio": f"{each.seconds / measures['Strandline'].seconds:.1f}x",
            }
            for name, each in measures.items()
        ]
    )


if __name__ == "__main__":
    main()
