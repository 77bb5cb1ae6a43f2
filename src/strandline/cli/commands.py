"""`demo`, `init`, `plan`, `run`, `backfill`, `probe` and `mosaic`, and the list of all commands."""

from __future__ import annotations

import shlex
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import strandline
from strandline.cli import options as opt
from strandline.cli.health import adopt, notify, prune, status, verify
from strandline.cli.load import WithFlags, load
from strandline.cli.options import DEFAULT_PROJECT, explained, given, option, print_json
from strandline.cli.rejected import rejected
from strandline.cli.remote import deploy, worker
from strandline.cli.serve import serve

app = typer.Typer(
    help="Keep geospatial products up to date with their sources.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"strandline {strandline.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None: ...


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("strandline-demo"),
    project: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The project file to write, in place of DIR."),
    ] = None,
    as_json: opt.AsJson = False,
) -> None:
    """Write a small offline project with generated inputs, and run it."""
    from strandline.cli import show

    with explained(as_json), show.observer() as observer:
        report = strandline.demo(project or folder, observer=observer)
    origin = report.plan.context.project.origin
    where = shlex.quote(origin.name if origin else str(folder))
    # The program by the path that it was started with, which may not be on PATH.
    program = sys.argv[0] if Path(sys.argv[0]).stem == "strandline" else "strandline"
    advice = f"To see it in a browser, run: {shlex.quote(program)} serve --project {where}"
    show.report(report, as_json, advice)


@app.command()
def init(
    example: Annotated[str, typer.Argument(help="An unknown name lists them all.")] = "files",
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """Write a commented project file."""
    with explained(as_json):
        path = strandline.init(example, project)
    if as_json:
        print_json({"ok": True, "project": str(path)})
    else:
        print(f"Wrote {path}. Edit it, then see what it would do with 'strandline plan'.")


@app.command()
def plan(
    names: opt.Names = None,
    only: opt.Only = False,
    sources: opt.Sources = False,
    days: opt.Days = None,
    force: opt.Force = False,
    allow_shrink: opt.AllowShrink = False,
    replace_foreign: opt.ReplaceForeign = False,
    parcels: Annotated[
        bool, typer.Option("--parcels", help="Print each task as a line for 'worker'.")
    ] = False,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """List what a run would do, and why. Nothing is written."""
    from strandline.cli import show

    with explained(as_json):
        planned = strandline.plan(
            strandline.load_project(project),
            names or (),
            only=only,
            sources=sources,
            days=days,
            force=force,
            allow_shrink=allow_shrink,
            replace_foreign=replace_foreign,
        )
        if parcels:
            show.LogLines().planned(planned)
            print(*(strandline.pack(task, planned.context) for task in planned), sep="\n")
            raise typer.Exit(0 if planned.ok else 1)
    show.plan(planned, as_json)


@app.command()
def run(
    names: opt.Names = None,
    only: opt.Only = False,
    sources: opt.Sources = False,
    days: opt.Days = None,
    force: opt.Force = False,
    allow_shrink: opt.AllowShrink = False,
    replace_foreign: opt.ReplaceForeign = False,
    on: opt.On = "local",
    scheduler: opt.Scheduler = None,
    no_wait: opt.NoWait = False,
    threads: opt.Threads = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """Do what is missing."""
    from strandline.cli import show

    with explained(as_json), show.observer() as observer:
        report = strandline.run(
            strandline.load_project(project),
            names or (),
            on=on,
            scheduler=scheduler,
            wait=not no_wait,
            threads=threads,
            observer=observer,
            only=only,
            sources=sources,
            days=days,
            force=force,
            allow_shrink=allow_shrink,
            replace_foreign=replace_foreign,
        )
    show.report(report, as_json)


@app.command()
def backfill(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Products or sources.")],
    first: Annotated[str, typer.Option("--from", metavar="DAY", help="The first day.")],
    last: Annotated[str, typer.Option("--to", metavar="DAY", help="The last day, included.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the tasks.")] = False,
    sites: opt.Sites = None,
    only: opt.Only = False,
    force: opt.Force = False,
    allow_shrink: opt.AllowShrink = False,
    replace_foreign: opt.ReplaceForeign = False,
    on: opt.On = "local",
    scheduler: opt.Scheduler = None,
    no_wait: opt.NoWait = False,
    threads: opt.Threads = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """Do what is missing on past days."""
    from strandline.cli import show
    from strandline.commands.run import access

    with explained(as_json), ExitStack() as stack:
        loaded = strandline.load_project(project)
        stack.enter_context(access(loaded, names, on=on, only=only))
        planned = strandline.plan_backfill(
            loaded,
            names,
            first,
            last,
            sites=sites or (),
            only=only,
            force=force,
            allow_shrink=allow_shrink,
            replace_foreign=replace_foreign,
        )
        if dry_run:
            show.plan(planned, as_json)
        with show.observer() as observer:
            report = strandline.run(
                planned,
                on=on,
                scheduler=scheduler,
                wait=not no_wait,
                threads=threads,
                observer=observer,
            )
    show.report(report, as_json)


@app.command()
def probe(
    name: Annotated[str, typer.Argument(help="A source, or a mosaic product.")],
    day: Annotated[str | None, typer.Option(metavar="DAY", help="Default: the newest.")] = None,
    picture: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: probe-NAME.png.")
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Fetch a large file whole.")] = False,
    save: Annotated[
        Path | None, option("Save requests and replies as HAR, without secrets.", metavar="FILE")
    ] = None,
    project: opt.ProjectFile = DEFAULT_PROJECT,
    as_json: opt.AsJson = False,
) -> None:
    """Check a source: reach, log in, list, fetch. Or try a mosaic on one granule."""
    from strandline.cli import show

    with explained(as_json):
        loaded = strandline.load_project(project)
        found = strandline.probe(loaded, name, day=day, picture=picture, whole=whole, save=save)
    if as_json:
        print_json({"ok": found.ok, **asdict(found)})
    else:
        show.table(found.rows())
    raise typer.Exit(0 if found.ok else 1)


@app.command()
def mosaic(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Paths or URLs, latest last.")
    ],
    output: Annotated[Path, option("The COG to write.", "--output", "-o")],
    crs: Annotated[str | None, option("Default: the latest granule's.")] = None,
    resolution: Annotated[float | None, option("In the units of the CRS.")] = None,
    bounds: Annotated[
        tuple[float, float, float, float] | None,
        option("In the CRS. Default: the granules' extent.", metavar="W S E N"),
    ] = None,
    resampling: Annotated[str | None, option("auto, nearest, bilinear, average or mode.")] = None,
    overlap: Annotated[
        str | None, option("latest, earliest, mean, min, max, median, count or sum.")
    ] = None,
    area: Annotated[Path | None, option("A polygon file. Pixels outside are nodata.")] = None,
    compression: Annotated[str | None, option("zstd or deflate.")] = None,
    precision: Annotated[float | None, option("Round to multiples of this.")] = None,
    provenance: Annotated[bool | None, option("Also map the granules.", "--provenance")] = None,
    on_bad_granule: Annotated[str | None, option("fail or skip.")] = None,
    reader: Annotated[str | None, option("Default: by the first file's name.")] = None,
    inputs: Annotated[
        list[str] | None, option("Name a scene's file or variable.", "--input", metavar="NAME=GLOB")
    ] = None,
    mask: Annotated[
        list[str] | None,
        option("Such as scl.exclude=3,8,9; also keep, bits, min, max.", metavar="NAME.RULE=VALUES"),
    ] = None,
    compute: Annotated[
        list[str] | None, option("A band to store. Repeat for more.", metavar="NAME=FORMULA")
    ] = None,
    band: Annotated[list[int] | None, option("GeoTIFF: a band to read. Repeat for more.")] = None,
    nodata: Annotated[float | None, option("GeoTIFF: means no data, beside any tag.")] = None,
    variable: Annotated[list[str] | None, option("NetCDF, GRIB: repeat for more bands.")] = None,
    select: Annotated[
        list[str] | None, option("NetCDF: pick from a dimension.", metavar="NAME=VALUE")
    ] = None,
    level: Annotated[str | None, option("GRIB: such as 850, SFC or 2-HTGL.")] = None,
    step: Annotated[float | None, option("GRIB: forecast hours.")] = None,
    polarization: Annotated[str | None, option("Sentinel-1: HH, HV, VV or VH.")] = None,
    calibration: Annotated[str | None, option("Sentinel-1: sigma0, beta0 or gamma0.")] = None,
    denoise: Annotated[bool | None, option("Sentinel-1: subtract noise.", "--denoise")] = None,
    dem: Annotated[
        str | None, option("Sentinel-1, RPCs: a GeoTIFF, a folder, copernicus, sea or a height.")
    ] = None,
    flatten: Annotated[bool | None, option("Sentinel-1: flatten terrain.", "--flatten")] = None,
    scale: Annotated[str | None, option("db, or for Sentinel-1 also power.")] = None,
    scale_factor: Annotated[float | None, option("What stored values are multiplied by.")] = None,
    add_offset: Annotated[float | None, option("What is then added to them.")] = None,
    unit: Annotated[str | None, option("The unit of the values.")] = None,
    kind: Annotated[str | None, option("measure, direction, classes or flags.")] = None,
    replace_foreign: opt.ReplaceForeign = False,
    threads: opt.Threads = None,
    project: Annotated[Path | None, typer.Option(hidden=True)] = None,
    as_json: opt.AsJson = False,
) -> None:
    """Mosaic files into one COG, with no project file."""
    from strandline.cli import show

    settings = given(
        read=given(
            type=reader,
            inputs=inputs and _pairs(inputs),
            mask=mask and _mask_rules(mask),
            compute=compute and _pairs(compute),
            bands=band,
            nodata=nodata,
            variable=variable,
            select=select and _pairs(select),
            level=level,
            step=step,
            polarization=polarization,
            calibration=calibration,
            denoise=denoise,
            dem=dem,
            flatten=flatten,
            scale=scale,
            scale_factor=scale_factor,
            add_offset=add_offset,
            unit=unit,
            kind=kind,
        ),
        grid=given(crs=crs, resolution=resolution, bounds=bounds),
        resampling=resampling,
        overlap=overlap,
        area=area,
        compression=compression,
        precision=precision,
        provenance=provenance,
        on_bad_granule=on_bad_granule,
    )
    with explained(as_json), show.observer() as observer:
        outcome = strandline.mosaic(
            files,
            output,
            replace_foreign=replace_foreign,
            threads=threads,
            observer=observer,
            **settings,
        )
    if as_json:
        print_json({"ok": True, **asdict(outcome)})


app.command(cls=WithFlags)(load)
app.command()(rejected)
app.command()(status)
app.command()(notify)
app.command()(verify)
app.command()(prune)
app.command()(adopt)
app.command()(serve)
app.command()(deploy)
app.command()(worker)


def _pairs(options: list[str]) -> dict[str, str]:
    return {name.strip(): value for name, _, value in (each.partition("=") for each in options)}


def _mask_rules(options: list[str]) -> dict[str, dict[str, object]]:
    """Turn `scl.exclude=3,8` into the `mask` block that a project file would have."""
    rules: dict[str, dict[str, object]] = {}
    for key, values in _pairs(options).items():
        name, _, rule = key.partition(".")
        rules.setdefault(name, {})[rule] = values if rule in ("min", "max") else values.split(",")
    return rules
