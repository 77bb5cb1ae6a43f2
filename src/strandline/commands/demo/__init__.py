"""A small offline project with generated inputs."""

from __future__ import annotations

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from strandline.errors import ProjectError

if TYPE_CHECKING:
    from strandline.core.plan import Report
    from strandline.tasks import Observer

_FIRST_PASS = datetime(2024, 3, 1, 5, 10, tzinfo=UTC)
_DAYS = 3
_PASSES = ((5.0, 79.4, 205.0), (-3.0, 80.6, 228.0), (-5.0, 78.9, 335.0))
"""Longitude, latitude and heading of each day's scenes, over Fram Strait."""


def demo(
    where: str | os.PathLike[str] = "strandline-demo", *, observer: Observer | None = None
) -> Report:
    """Write the demo project into a folder, or as a `.yaml` file, unless it is there; run it."""
    from strandline.commands.demo import tables
    from strandline.commands.run import run
    from strandline.core.project import load_project
    from strandline.store.folder import Folder

    file = (
        Path(where) if Path(where).suffix in (".yaml", ".yml") else Path(where, "strandline.yaml")
    )
    template = Path(__file__).with_name("strandline.yaml").read_bytes()
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(template)
    elif not file.read_bytes().startswith(template.splitlines()[0]):
        raise ProjectError(f"{file} is not the demo's. Give the demo a folder of its own.")
    _write_scenes(file.parent / "generated-scenes")
    for name, content in (
        ("sectors.geojson", tables.sectors),
        ("buoys.geojson", tables.buoys),
        ("wells.csv", tables.water_levels),
    ):
        if not (path := file.with_name(f"generated-{name}")).exists():
            Folder(path.parent).put(path.name, content().encode())
    return run(load_project(file), observer=observer)


def _write_scenes(folder: Path) -> None:
    from strandline.commands.demo.safe import Acquisition, write_product
    from strandline.commands.demo.seaice import SeaIce, speckle
    from strandline.tasks.scratch import scratch_folder

    ice = SeaIce(edge_x=900_000)
    for day in range(_DAYS):
        for number, (lon, lat, heading) in enumerate(_PASSES):
            start = _FIRST_PASS + timedelta(days=day, minutes=99 * number - 8 * day)
            scene = Acquisition(start, lon + day, lat, heading, spacing_m=200, rows=1300, cols=1400)
            if not (folder / f"{scene.name}.zip").exists():
                sigma0 = ice.sigma0(*scene.map_xy("EPSG:3413"), day)
                sigma0 *= speckle(sigma0.shape, looks=30, seed=10 * day + number)
                with scratch_folder(folder) as scratch:
                    written = write_product(scene, scratch, sigma0=sigma0)
                    written.replace(folder / written.name)
