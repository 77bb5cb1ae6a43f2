"""A project in a temporary folder."""

import json
import subprocess
import sys
from contextlib import chdir

import yaml
from typer.testing import CliRunner

import strandline
from strandline.cli.commands import app
from tests.support.rasters import flat, write_tif

GRID = {"crs": "EPSG:32633", "resolution": 30, "bounds": [500_010, 5_997_000, 503_010, 6_000_000]}
GRID_BOX = (15.0, 54.12, 15.05, 54.15)
"""GRID in degrees, as a catalogue would give it."""


class Workspace:
    def __init__(self, folder):
        self.folder, self.file, self.store = folder, folder / "strandline.yaml", folder / "out"

    def write(self, **project):
        self.file.write_text(yaml.safe_dump(project, sort_keys=False))

    def declare(self, source=None, **settings):
        """One mosaic, `daily`, of the files in `scenes`."""
        source = {"type": "files", "path": "scenes"} | (source or {})
        product = {"type": "mosaic", "source": "scenes"} | settings
        self.write(sources={"scenes": source}, products={"daily": product})

    def granule(self, name, value=1.0, col=0, **profile):
        """A 20 px square of one value, `col` pixels from the corner of GRID."""
        path = self.folder / "scenes" / f"{name}.tif"
        return write_tif(path, flat(value), origin=(500_010 + 30 * col, 6_000_000), **profile)

    def plan(self, *names, **options):
        return strandline.plan(strandline.load_project(self.file), names, **options)

    def run(self, *names, **options):
        return strandline.run(strandline.load_project(self.file), names, **options)

    def steps(self, action=None, **options):
        """The plan as (action, key, reason), or as {key: reason} for one action."""
        steps = [(task.action, task.key, task.reason) for task in self.plan(**options)]
        return {key: why for kind, key, why in steps if kind == action} if action else steps

    def cli(self, *arguments, **options):
        command = [sys.executable, "-m", "strandline", *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **options)

    def invoke(self, *arguments):
        """As `cli`, but in this process, which spares the second that starting one takes."""
        with chdir(self.folder):
            done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return subprocess.CompletedProcess(arguments, done.exit_code, done.stdout, done.stderr)

    def path(self, day, ending="_COG.tif", product="daily"):
        name = f"{product}_{day.replace('-', '')}{ending}"
        return self.store / "cogs" / product / day.replace("-", "/") / name

    def item(self, day, product="daily"):
        return json.loads(self.path(day, ".json", product).read_text())

    def collection(self, product="daily"):
        return json.loads((self.store / "cogs" / product / "collection.json").read_text())

    def files(self):
        """Every file in the store but locks and receipts, and when it was written."""
        return {
            path.relative_to(self.store).as_posix(): path.stat().st_mtime_ns
            for path in self.store.rglob("*")
            if path.is_file() and not {".locks", ".receipts"} & set(path.parts)
        }


def all_shown(report):
    """All the text that a report and its project can show, in which to look for a secret."""
    project = report.plan.context.project
    return repr(
        [report, report.results, report.to_json(), project, project.sources, project.products]
    )
