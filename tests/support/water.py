"""A project of derived products on one of the databases."""

import csv

import pytest
import shapely

from strandline.store.database import open_database
from strandline.store.database.features import FeatureStream
from tests.support.shared import SHARED

WATER = SHARED / "water"
LAB = {"type": "table", "path": "lab", "timezone": "UTC"}
WHOLE = {"calcium": 117, "magnesium": 20.7, "sodium": 13.2, "potassium": 2.35}
WHOLE |= {"bicarbonate": 405, "carbonate": 0.1, "chloride": 26.2, "sulfate": 20.9}
"""A whole analysis by the USGS, in mg/L."""


def reading(site, time, value, parameter="waterlevel", **more):
    unit = "ft" if parameter.startswith("waterlevel") else "mg/L"
    usual = {"site": site, "time": time, "parameter": parameter, "value": value, "unit": unit}
    return usual | {"longitude": -106.5, "latitude": 35} | more


class Water:
    def __init__(self, workspace, address):
        self.workspace, self.address = workspace, address
        self.sources = {"lab": LAB}

    def readings(self, rows, file="lab/readings.csv"):
        path = self.workspace.folder / file
        if optional := {name: name for row in rows for name in row if name in ("name", "datum")}:
            self.sources["lab"] = LAB | {"columns": optional}
        path.parent.mkdir(exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as opened:
            writer = csv.DictWriter(opened, {name: 0 for row in rows for name in row})
            writer.writeheader()
            writer.writerows(rows)

    def declare(self, **products):
        """Each is its settings or only its type, and reads every source unless it says."""
        typed = {k: {"type": v} if isinstance(v, str) else v for k, v in products.items()}
        usual = {"sources": list(self.sources)}
        whole = {k: v if v["type"] == "layer" else usual | v for k, v in typed.items()}
        self.workspace.write(database=self.address, sources=self.sources, products=whole)

    def run(self, *names, **options):
        report = self.workspace.run(*names, **options)
        assert report.ok, (report.failures, report.plan.errors)
        return report

    def done(self, **options):
        """What a run did to products, as (product, action)."""
        return {
            (row["product"], row["action"])
            for row in self.run(**options).to_json()["results"]
            if row["status"] == "done" and row["product"] not in self.sources
        }

    def make(self, rows, type_, **settings):
        """The rows of one product of these readings."""
        self.readings(rows)
        self.declare(made={"type": type_} | settings)
        self.run()
        return self.table("made")

    def table(self, name):
        with open_database(self.address) as database:
            batches = list(FeatureStream.of(database, name).batches())
        rows = [row for batch in batches for row in batch.to_pylist()]
        return [row | {"geom": row["geom"] and shapely.from_wkb(row["geom"]).wkt} for row in rows]

    def stamp(self, name):
        with open_database(self.address) as database:
            return database.stamp(name)


def fields(row, names):
    return tuple(row[name] for name in names.split())


def by_id(rows):
    found = {row["id"]: row for row in rows}
    assert len(found) == len(rows)
    return found


@pytest.fixture
def water(workspace, database_address):
    return Water(workspace, database_address)
