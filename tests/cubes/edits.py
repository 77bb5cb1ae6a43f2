"""A project of a mosaic and its cube, to be edited as users do."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np

import strandline
from tests.support.cubes import days_of, open_cube
from tests.support.projects import GRID


def declare(workspace, name="daily", cube=None, path="scenes", **settings):
    mosaic = {"type": "mosaic", "source": {"type": "files", "path": path}, "grid": GRID} | settings
    workspace.write(
        products={name: mosaic, "series": {"type": "cube", "mosaic": name} | (cube or {})}
    )


def declare_files(workspace, match="*.tif", **settings):
    source = {"type": "files", "path": "scenes", "match": match}
    workspace.write(products={"series": {"type": "cube", "source": source} | settings})


def add(workspace, *days, ending="", **profile):
    """Granules whose pixels hold their day of the month."""
    for day in days:
        workspace.granule(f"a_202403{day:02}{ending}", day, **profile)


def lose(workspace, *days, cogs=True):
    """The inputs of these days, and their COGs."""
    for day in days:
        for file in workspace.folder.glob(f"scenes/*202403{day:02}*"):
            file.unlink()
        if cogs:
            shutil.rmtree(workspace.path(f"2024-03-{day:02}").parent, ignore_errors=True)


def held(workspace):
    """The greatest pixel of each day of the cube, by day of the month."""
    cube = open_cube(workspace.store)
    pixels = np.nanmax(cube.data.values, axis=(-2, -1)).tolist()
    return {int(day[-2:]): value for day, value in zip(days_of(cube), pixels, strict=True)}


def own(*days):
    return {day: day for day in days}


def verify(workspace):
    return strandline.verify(strandline.load_project(workspace.file), "series", deep=True)


def obey(workspace, advice, verb):
    """Run the command of some advice that has this word in it."""
    [command] = [each for each in re.findall(r"`strandline (.*?)`", advice) if verb in each]
    done = workspace.invoke(*shlex.split(command))
    assert done.returncode == 0, done.stderr


def repair(workspace):
    """Do what verify says, and see that it is then content."""
    findings = verify(workspace).findings
    assert findings
    for finding in findings:
        for path in finding.delete:
            Path(path).unlink()
        done = workspace.invoke(*finding.command)
        assert done.returncode == 0, done.stderr
    assert verify(workspace).findings == []
