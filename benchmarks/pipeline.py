"""Time days that come from a catalogue: python -m benchmarks.pipeline"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from benchmarks import mosaic
from benchmarks.harness import measure, print_table
from tests.standins import cmr
from tests.standins.holdings import s1_name
from tests.support.rasters import flat, write_tif

STRANDLINE = Path(sys.executable).with_name("strandline")
DAY = {"from": "2024-03-01", "to": "2024-03-01"}


def declare(folder, source, store="out", **settings):
    product = {"type": "mosaic", "source": source} | settings
    project = {"store": store, "scratch": "scratch", "products": {"day": product}}
    (folder / "strandline.yaml").write_text(yaml.safe_dump(project))


def watched_run(folder):
    """A run into an empty store, and the most that scratch held of granules and of output."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    os.sync()
    peaks, is_done = [0, 0], threading.Event()

    def watch():
        while not is_done.wait(0.1):
            sizes = [0, 0]
            for parent, _, names in os.walk(folder / "scratch"):
                for name in names:
                    with suppress(FileNotFoundError):
                        sizes["granule-" not in parent] += Path(parent, name).stat().st_size
            peaks[:] = map(max, peaks, sizes)

    threading.Thread(target=watch, daemon=True).start()
    run = measure([STRANDLINE, "run", "--project", folder])
    is_done.set()
    return run.seconds, *peaks


def streamed_day(folder, granules):
    """Downloads are throttled to take as long as the same day takes from local files."""
    local = folder / "local"
    shutil.rmtree(local, ignore_errors=True)
    local.mkdir()
    settings = {"read": mosaic.HH, "grid": mosaic.ARCTIC, "days": DAY}
    with cmr.Cmr() as server:
        server.is_public = True
        for granule in granules:
            server.add(granule.stem, granule)
            (local / granule.name).symlink_to(granule)
        declare(folder, {"type": "files", "path": "local"}, **settings)
        compute = min(watched_run(folder)[0] for _ in range(2))
        server.storage.bytes_per_s = sum(granule.stat().st_size for granule in granules) / compute
        declare(folder, server.source(), **settings)
        seconds, inputs, outputs = watched_run(folder)
    return {
        "granules": len(granules),
        "compute s": f"{compute:.1f}",
        "download s": f"{compute:.1f}",
        "together s": f"{seconds:.1f}",
        "ratio": f"{seconds / compute:.2f}",
        "granules in scratch MB": f"{inputs / 1e6:.0f}",
        "output in scratch MB": f"{outputs / 1e6:.0f}",
    }


def year_plan(folder, per_day):
    """Plan 365 finished days, with 30 ms of latency at the catalogue and at the store."""
    from benchmarks.bucket import ReadOnlyBucket

    content = write_tif(folder / "granule.tif", flat(1)).read_bytes()
    first = datetime(2023, 1, 1, tzinfo=UTC)
    settings = {"days": {"from": "2023-01-01", "to": "2023-12-31"}}
    with cmr.Cmr() as server:
        server.is_public = True
        for number in range(365 * per_day):
            name = s1_name(first + number * timedelta(days=1) / per_day)
            server.add(name, {f"{name}.tif": content})
        shutil.rmtree(folder / "out", ignore_errors=True)
        declare(folder, server.source(), **settings)
        measure([STRANDLINE, "run", "--project", folder])
        with ReadOnlyBucket(folder, latency=0.03) as bucket:
            declare(folder, server.source(), store="s3://bucket/out", **settings)
            server.latency, server.log = 0.03, []
            began = time.perf_counter()
            printed = subprocess.check_output([STRANDLINE, "plan", "-p", folder], env=bucket.env)
            seconds = time.perf_counter() - began
    assert printed == b"day  up to date\n", printed
    requests = {"catalogue requests": len(server.log), "store requests": len(bucket.log)}
    return {"days": 365, "granules": 365 * per_day, "plan s": f"{seconds:.2f}", **requests}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["stream", "plan"], help="stream, plan")
    parser.add_argument(
        "--cache", type=Path, default=Path(tempfile.gettempdir(), "strandline-bench")
    )
    parser.add_argument("--per-day", type=int, default=10, help="granules a day in the year")
    args = parser.parse_args()
    folder = args.cache.resolve() / "pipeline"
    folder.mkdir(parents=True, exist_ok=True)
    if "stream" in args.cases:
        scenes = mosaic.generated(mosaic.inputs.arctic_day, args.cache.resolve(), "*.zip")
        print_table([streamed_day(folder, scenes[:count]) for count in (8, 24)])
    if "plan" in args.cases:
        print_table([year_plan(folder, args.per_day)])
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
