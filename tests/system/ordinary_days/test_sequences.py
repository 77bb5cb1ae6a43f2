"""Random sequences of ordinary edits and accidents, against a simple model.

Nothing is lost, doubled or mixed without --allow-shrink, a run that succeeds leaves all right, and
the advice of one that fails gets the project going again. STRANDLINE_STEPS makes it longer.
"""

import os
import random
import re
import time

import pytest

import strandline
from tests.standins.sensorthings import SensorThings
from tests.support.stored import project_of, trouble
from tests.support.victim import start_run
from tests.system.ordinary_days.seen import look
from tests.system.ordinary_days.world import LAYERS, World

LENGTH = 50
SEEDS = range(max(2, -(-int(os.environ.get("STRANDLINE_STEPS", "0")) // LENGTH)))
RENAMED_IN_A_CLONE = 71
"""A seed that renames a source and moves its folder in a clone, all before the next run."""
CHANGES = [name for name in dir(World) if name.startswith("do_")]
STEPS = [*CHANGES, "do_new_day", *["run"] * 7, *["kill", "rename", "mend"] * 2, "shrink"]


class Model:
    def __init__(self, world):
        self.world, self.chance = world, world.chance
        began = time.monotonic()
        assert world.workspace.run().ok
        self.seconds, self.seen = min(time.monotonic() - began, 1), look(world.workspace)
        self.may_be_mixed = False
        """A kill can stop a mosaic halfway through being rebuilt. Each run fails until it is."""

    def step(self, name):
        return getattr(self.world if name in CHANGES else self, name)()

    def run(self, **options):
        report = self.world.workspace.run(**options)
        assert "unexpected" not in trouble(report)
        self.compare(**options)
        project = project_of(self.world.workspace)
        assert strandline.status(project).ok == report.ok, trouble(report)
        if report.ok:
            self.assert_all_is_right()
            assert strandline.verify(project).findings == []
        return trouble(report)

    def shrink(self):
        return self.run(allow_shrink=True)

    def kill(self):
        process = start_run(self.world.workspace.file)
        process.join(self.chance.uniform(0, self.seconds))
        process.kill()
        process.join()
        self.may_be_mixed = True
        self.compare()

    def rename(self):
        kind, former = self.world.rename()
        name = self.world.names[kind]
        is_stored = self.seen.days.get(former) or former in self.seen.rows
        if is_stored and self.chance.random() < 0.7:
            try:
                strandline.adopt(project_of(self.world.workspace), name, former)
            except strandline.errors.OwnershipError:  # A clone that has not yet been run.
                return name, "refused"
            for held in (self.seen.days, self.seen.rows):
                if former in held:
                    held[name] = held.pop(former)
            self.compare()
            return name, "adopted"
        return name

    def mend(self):
        """Put the inputs right and do as the messages say."""
        world = self.world
        world.do_mend_typo()
        world.do_restore_files()
        world.do_new_day()
        world.do_new_points()
        if not world.readings:
            world.do_new_readings()
        said = self.run()
        for _ in range(5):
            adoptions = re.findall(
                r"(?:run|keep them .*? with):? '?strandline adopt (\w+)(?: --from (\w+))?", said
            )
            for name, former in dict.fromkeys(adoptions):
                strandline.adopt(project_of(world.workspace), name, former or None)
            said = said and (self.run() if adoptions else self.shrink())
        assert not said

    def compare(self, allow_shrink=False):
        """Nothing is ever doubled or mixed, and nothing is lost without the flag."""
        world, before = self.world, self.seen
        now = self.seen = look(world.workspace)
        for name, days in now.days.items():
            is_excused = self.may_be_mixed and name.startswith("mosaic")
            assert is_excused or len(set(days.values())) <= 1, name
        assert len(dict(now.readings)) == len(now.readings)
        for table, rows in now.rows.items():
            assert len(dict(rows)) == len(rows), table
        if allow_shrink:
            return
        for name, days in before.days.items():
            lost, left = days.keys() - now.days[name].keys(), sorted(now.days[name])
            keep = world.settings.keep if name in world.names.values() else None
            assert not lost or (keep and len(left) >= keep and max(lost) < left[-keep]), name
        for table, rows in before.rows.items():
            assert dict(rows).keys() - dict(now.rows[table]).keys() <= world.struck, table
        assert dict(before.readings).keys() - dict(now.readings).keys() <= world.struck
        for table, count in before.totals.items():
            assert now.totals[table] >= count - len(world.struck) and now.totals[table], table

    def assert_all_is_right(self):
        world, seen, names = self.world, self.seen, self.world.names
        mosaic, cube = seen.days[names["mosaic"]], seen.days[names["cube"]]
        assert set(mosaic.values()) <= {world.settings.quantity}
        kept = sorted({*mosaic, *world.days_on_offer()})[-(world.settings.keep or 0) :]
        assert sorted(mosaic) == kept
        newest = sorted({*cube, *mosaic})[-(world.settings.keep or 0) :]
        assert {day: mosaic[day] for day in newest if day in mosaic}.items() <= cube.items()
        whole = {file: rows for file, rows in world.points.items() if file not in world.cut}
        for kind in LAYERS:
            if held := dict(seen.rows.get(names[kind], ())):
                assert all(rows.items() <= held.items() for rows in whole.values()), kind
            assert held or not whole or world.settings.typo == "points match"
        held = dict(seen.readings)
        for file, rows in world.readings.items():
            if file not in world.cut:
                assert {
                    (file[:-4], day): value for day, value in rows.items()
                }.items() <= held.items()
        assert set(world.served.values()) <= set(held.values())
        assert seen.totals[names["totals"]] == len(held)


@pytest.mark.parametrize("seed", sorted({*SEEDS, RENAMED_IN_A_CLONE}))
def test_a_sequence(seed, request, tmp_path, serve):
    places = {}
    if seed % 5 == 1:
        s3, database = map(request.getfixturevalue, ("s3", "postgis_url"))
        # A bucket's usual scratch is the system's, where other tests' kills leave files too.
        places = {"store": s3.url, "database": database, "scratch": str(tmp_path / "scratch")}
    model = Model(World(tmp_path, places, serve(SensorThings()), random.Random(seed)))
    for name in [*random.Random(-seed).choices(STEPS, k=LENGTH - 1), "mend"]:
        print(name, end=": ", flush=True)
        print(model.step(name))
