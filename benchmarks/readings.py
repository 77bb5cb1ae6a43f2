"""Readings in PostGIS: upserts against SQLAlchemy and dlt, watermarks, memory and checks.

python -m benchmarks.readings upsert [--rows N] [--ways WAY...] [--cases N] [--runs N]
python -m benchmarks.readings watermarks [--rows N]
python -m benchmarks.readings memory
python -m benchmarks.readings short [--rows N]
python -m benchmarks.readings checks [--rows N] [--runs N]

It starts a PostgreSQL of its own, with default settings. The rivals are in the `benchmarks` extra.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv

import strandline
from benchmarks.harness import measure, print_table
from benchmarks.readings_rivals import WAYS
from strandline.core.project import Project
from strandline.series.storage.stored import watermarks
from strandline.series.storage.tables import Tables
from strandline.sources.readings import Inventory, Series, ServiceSource, Site, Window
from strandline.store.database import open_database
from tests.support.postgres import running_cluster, server_programs

HOUR = 3_600_000_000
END = datetime(2024, 1, 1, tzinfo=UTC)
DATABASES = ("GeoPackage", "PostGIS")
PRODUCTS = ("summary", "trend", "recency", "exceedance")
CASES = {"all new": 0, "again, 1% corrected": 0.01, "again, all corrected": 1}
TABLES = {"strandline": "strandline_observations", "sqlalchemy": "readings", "dlt": "dlt.readings"}


def hourly(sites, first, count, values):
    times = np.tile(int(first.timestamp()) * 10**6 + np.arange(count) * HOUR, len(sites))
    alike = {"parameter": "waterlevel", "unit": "cm", "approval": "provisional"}
    return pa.table(
        {
            "site": pa.array(sites).take(np.repeat(np.arange(len(sites)), count)),
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "value": values,
            **{name: pa.repeat(text, len(times)) for name, text in alike.items()},
        }
    )


def upsert(cluster, options):
    chance, sites = np.random.default_rng(0), [f"well-{n:04}" for n in range(options.rows // 1000)]
    values, found = chance.uniform(100, 5000, options.rows).round(3), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        totals = {}
        for case, share in list(CASES.items())[: options.cases]:
            values = values + (chance.random(options.rows) < share)
            raw = hourly(sites, END, 1000, values)
            with pa.ipc.new_file(f"{folder}/{case}", raw.schema) as file:
                file.write(raw)
            totals[case] = values.sum() / 30.48
        for way in options.ways * options.runs:
            with cluster.database() as url, open_database(url) as database:
                for case, total in totals.items():
                    cluster.execute("CHECKPOINT")
                    command = ["-m", "benchmarks.readings_rivals", way, url, f"{folder}/{case}"]
                    peak = measure([sys.executable, *command, f"{folder}/seconds"]).peak_bytes
                    table = TABLES[way.partition("-")[0]]
                    [(count, stored)] = database.query(f"SELECT count(*), sum(value) FROM {table}")
                    assert count == options.rows and np.isclose(stored, total, rtol=1e-10, atol=0)
                    found[way, case].append((float(Path(folder, "seconds").read_text()), peak))

    def shown(runs):
        seconds, peaks = zip(*runs, strict=True)
        spread = f" ({min(seconds):.2f} to {max(seconds):.2f})" if len(runs) > 1 else ""
        return f"{np.median(seconds):.2f} s{spread}, {max(peaks) / 1e6:.0f} MB"

    print_table([{"way": way} | {c: shown(found[way, c]) for c in totals} for way in options.ways])


class Generated(ServiceSource):
    """Hourly readings from `start` to END."""

    type: Literal["generated"] = "generated"
    wells: int
    sites_per_request = 100
    longest_window = timedelta(days=30)

    def inventory(self):
        sites = [f"well-{n:05}" for n in range(self.wells)]
        series = [Series(site, "waterlevel", last=END) for site in sites]
        return Inventory([Site(site) for site in sites], series)

    def read(self, series, window):
        count = max((min(window.end, END) - window.start) // timedelta(hours=1), 0)
        values = np.arange(count * len(series), dtype=float)
        return hourly([each.site for each in series], window.start, count, values)


def generated(url, wells, hours, store):
    source = Generated(wells=wells, parameters="waterlevel", start=END - timedelta(hours=hours))
    return Project(database=url, store=store, sources={"wells": source})


def timed(work):
    began = time.perf_counter()
    result = work()
    return f"{time.perf_counter() - began:.3f} s", result


def marks(cluster, options):
    wells = 10_000
    with cluster.database() as url, tempfile.TemporaryDirectory() as store:
        project = generated(url, wells, options.rows // wells, store)
        loading, report = timed(lambda: strandline.run(project))
        assert report.ok, report.failures
        with open_database(url) as database:
            ids = [
                row[0] for row in database.query(Tables(database).sql("SELECT id FROM {series}"))
            ]
            asking, found = timed(lambda: watermarks(database, ids))
            count = database.value(Tables(database).sql("SELECT count(*) FROM {readings}"))
        assert len(found) == wells and set(found.values()) == {END - timedelta(hours=1)}
        planning, planned = timed(lambda: strandline.plan(project))
        planned.context.close()
    row = {"series": f"{wells:,}", "readings": f"{count:,}", "loading": loading}
    print_table([row | {"watermarks": asking, "the whole plan": planning}])


def memory(cluster, options):
    rows = []
    for years in (1, 4, 8):
        with cluster.database() as url, tempfile.TemporaryDirectory() as store:
            project = f"generated({url!r}, 100, {years * 8760}, {store!r})"
            script = f"from benchmarks.readings import *; assert strandline.run({project}).ok"
            first, again = (measure([sys.executable, "-c", script]) for _ in range(2))
        peaks = {"first run": first, "next run": again}
        shown = {n: f"{m.seconds:.1f} s, {m.peak_bytes / 1e6:.0f} MB" for n, m in peaks.items()}
        rows.append({"readings": f"{years * 876_000:,}"} | shown)
    print_table(rows)


def short_series(kind, address, wells, folder):
    """A project of four readings a well, from a service or a file, and its four products."""
    products = {each: {"type": each, "sources": "wells"} for each in PRODUCTS}
    products["exceedance"] |= {"limits": {"waterlevel": 9}}
    source = generated(address, wells, 4, folder).sources["wells"]
    if kind == "file":
        rows = source.read(source.inventory().series, Window(source.start, END))
        pyarrow.csv.write_csv(rows, f"{folder}/wells.csv")
        source = {"type": "table", "path": f"{folder}/wells.csv"}
    return Project(database=address, store=folder, sources={"wells": source}, products=products)


def short(cluster, options):
    def steps(kind, address, wells, folder):
        project = short_series(kind, address, wells, folder)
        for step, names, flags in (
            ("load", [], {"sources": True}),
            ("load again", ["wells"], {"force": True}),
            ("four products", [], {"only": True}),
        ):
            seconds, report = timed(partial(strandline.run, project, names, **flags))
            assert report.ok, report.failures
            yield step, seconds
        with open_database(address) as database:
            assert database.value("SELECT sum(nrecords) FROM summary") == 4 * wells

    rows = []
    for kind, database in itertools.product(("service", "file"), DATABASES):
        for wells in (10, options.rows // 40, options.rows // 4):  # The first pays for imports.
            with cluster.database() as url, tempfile.TemporaryDirectory() as folder:
                address = url if database == "PostGIS" else f"{folder}/wells.gpkg"
                row = {"source": kind, "database": database, "series": f"{wells:,}"}
                row |= steps(kind, address, wells, folder)
            rows += [row] * (wells > 10)
    print_table(rows)


CHECKS = {
    "range": {"fail": [0, 500], "suspect": [50, 150]},
    "spike": {"suspect": 1, "fail": 3},
    "rate": {"suspect": 2},
    "flat": {"tolerance": 0.001, "suspect": "1d", "fail": "3d"},
}


def logged(number, hours):
    """A well's hourly depths, with a spike in every thousand readings and one stuck spell."""
    chance = np.random.default_rng(number)
    values = 100 + np.cumsum(chance.normal(0, 0.02, hours))
    values += (chance.random(hours) < 0.001) * chance.normal(0, 8, hours)
    values[hours // 2 : hours // 2 + 80] = values[hours // 2]
    return values.round(3)


def by_ioos_qc(values):
    from ioos_qc import qartod

    times = (np.arange(len(values)) * HOUR).astype("M8[us]")
    flags = [
        qartod.gross_range_test(values, (0, 500), (50, 150)),
        qartod.spike_test(values, 1, 3),
        qartod.rate_of_change_test(values, times, 2 / 3600),
        qartod.flat_line_test(values, times, 86_400, 3 * 86_400, 0.001),
    ]
    return [{1: "pass", 3: "suspect", 4: "fail"}[each] for each in qartod.qartod_compare(flags)]


def server_seconds():
    """The CPU time of this process's PostgreSQL, with that of the connections that have ended."""
    import psutil

    servers = [each for each in psutil.Process().children(True) if "postgres" in each.name()]
    return sum(sum(each.cpu_times()[:4]) for each in servers)


def checks(cluster, options):
    """A first load of loggers' readings, and the next day's, without checks and with all four."""
    wells, found, steps = 100, defaultdict(list), ("first load", "next day")
    hours, sites = options.rows // wells, [f"well-{n:05}" for n in range(wells)]
    values = np.array([logged(n, hours + 24) for n in range(wells)])
    first, served = END - timedelta(hours=hours + 24), {}

    def in_feet(start, end):
        part = values[:, start:end].ravel()
        rows = hourly(sites, first + timedelta(hours=start), end - start, part)
        return rows.drop_columns("unit").append_column("unit", pa.repeat("ft", len(rows)))

    class Loggers(Generated):
        def read(self, series, window):
            edges = ((edge - first) // timedelta(hours=1) for edge in (window.start, window.end))
            return in_feet(*(min(each, served["hours"]) for each in edges))

    def load(kind, database, address, keys, folder):
        source = {"type": "table", "path": f"{folder}/in", "parameters": "waterlevel", **keys}
        if kind == "service":
            source = Loggers(wells=wells, parameters="waterlevel", start=first, **keys)
        project = Project(database=address, store=f"{folder}/out", sources={"wells": source})
        Path(folder, "in").mkdir()
        for step, start, end in zip(steps, (0, hours), (hours, hours + 24), strict=True):
            served["hours"] = end
            pyarrow.csv.write_csv(in_feet(start, end), f"{folder}/in/{step}.csv")
            began = time.perf_counter(), time.process_time() + server_seconds()
            report = strandline.run(project)
            wall = time.perf_counter() - began[0]
            assert report.ok, report.failures
            time.sleep(0.2)  # For the server's processes to end.
            cpu = time.process_time() + server_seconds() - began[1]
            found[kind, database, step, bool(keys)].append((wall, cpu))

    expected = [flag for each in values for flag in by_ioos_qc(each)]
    cases = list(itertools.product(("files", "service"), DATABASES))
    ways = ({}, {"checks": {"waterlevel": CHECKS}})
    # The first round pays for imports.
    for number, (kind, name), keys in itertools.product(range(options.runs + 1), cases, ways):
        with cluster.database() as url, tempfile.TemporaryDirectory() as folder:
            address = url if name == "PostGIS" else f"{folder}/wells.gpkg"
            load(kind, name, address, keys, folder)
            if keys and not number:
                with open_database(address) as database:
                    sql = "SELECT quality FROM strandline_observations ORDER BY site, time"
                    assert [row[0] for row in database.query(sql)] == expected
    rows = []
    for (kind, name), step in itertools.product(cases, steps):
        plain, checked = (np.median(found[kind, name, step, e][1:], 0) for e in (False, True))
        rows.append({"source": kind, "database": name, "step": step})
        for clock, before, after in zip(("wall", "CPU"), plain, checked, strict=True):
            rows[-1][clock] = f"{before:.2f} s to {after:.2f} s, {after / before - 1:+.0%}"
    print(f"All {len(expected):,} flags agree with ioos_qc: {dict(Counter(expected))}")
    print_table(rows)


if __name__ == "__main__":
    parts = {"upsert": upsert, "watermarks": marks, "memory": memory, "short": short}
    parts["checks"] = checks
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--cases", type=int, default=len(CASES), help="how many of the cases")
    parser.add_argument("--runs", type=int, default=1, help="the median of so many is shown")
    options = parser.parse_args()
    usual = {"watermarks": 20_000_000, "short": 200_000}
    options.rows = options.rows or usual.get(options.part, 1_000_000)
    with running_cluster(server_programs()) as cluster:
        parts[options.part](cluster, options)
