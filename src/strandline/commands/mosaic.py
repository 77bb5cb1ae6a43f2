"""`mosaic`: one COG from a list of files, with no project."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from strandline.commands.mosaic_inputs import InputFiles, Url
from strandline.errors import GranuleError, ProjectError
from strandline.formats import path_dates, product_names
from strandline.mosaics.cog_metadata import read_metadata
from strandline.mosaics.periods import UNDATED
from strandline.mosaics.recipe import GridSettings, Overlap, Recipe
from strandline.raster.readers.base import guess_reader
from strandline.settings import is_url
from strandline.settings.validation import checked
from strandline.sources.base import Listing
from strandline.sources.files import sidecar_keys
from strandline.sources.granule import Granule
from strandline.store.folder import Folder
from strandline.tasks import Observer, Outcome, Result, Task
from strandline.tasks.scratch import drafting_in, scratch_folder, sweep

PathLike = str | os.PathLike[str]


class MosaicOptions(TypedDict, total=False):
    """The keys of a `mosaic` product that decide its pixels."""

    read: Mapping[str, object]
    grid: Mapping[str, object]
    resampling: Literal["auto", "nearest", "bilinear", "average", "mode"]
    overlap: Overlap
    area: PathLike | tuple[float, float, float, float]
    compression: Literal["zstd", "deflate"]
    precision: float | None
    provenance: bool
    on_bad_granule: Literal["fail", "skip"]


def mosaic(
    files: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    replace_foreign: bool = False,
    threads: int | None = None,
    observer: Observer | None = None,
    **settings: Unpack[MosaicOptions],
) -> Outcome:
    """Mosaic files into one COG. `settings` are a mosaic product's: `read`, `grid` and so on.

    A file is a path, or a URL on the web or in a bucket.
    "Latest" goes by the dates in the names if all have one, and otherwise by the order given.
    """
    from strandline.mosaics.assembly import assemble
    from strandline.mosaics.builder import MosaicBuilder
    from strandline.mosaics.granule_files import Fetcher

    began, target = time.perf_counter(), Path(output).absolute()
    given = [files] if isinstance(files, str | os.PathLike) else files
    paths = list(dict.fromkeys(map(_path_or_url, given)))
    if isinstance(url := _path_or_url(output), Url):
        raise ProjectError(f"{url} is a URL, and 'mosaic' writes only a local file.")
    _check_paths(paths, target)
    folder = Folder(target.parent)
    if (
        target.exists()
        and target.stat().st_size
        and not (replace_foreign or read_metadata(folder, target.name))
    ):
        advice = "Write to another file, or use --replace-foreign."
        raise ProjectError(f"{target} exists, and Strandline did not write it. {advice}")
    recipe = _recipe(dict(settings), paths)
    if not recipe.read.inputs:
        _refuse_parts_of_one_product(paths)
    task = Task((target.name,), "build", "", "asked for", len(paths))
    observer = observer or Observer()
    observer.started(task)
    sweep(folder.scratch_root())
    with scratch_folder(folder.scratch_root()) as scratch, drafting_in(scratch):
        inputs = InputFiles(paths, recipe.reader, scratch)
        builder = MosaicBuilder(recipe, _granules(paths, recipe, inputs))
        fetcher = Fetcher(inputs.fetch, inputs.are_local, inputs.fetch_header)
        assemble([builder], fetcher, scratch, threads, partial(observer.advanced, task))
        engine, metadata = builder.outcome()
        if engine is None or builder.is_empty:
            raise GranuleError(f"nothing was written, because {' '.join(builder.notes())}")
        if recipe.provenance:
            folder.write(f"{target.stem}_provenance.tif", engine.provenance_cog(metadata))
        folder.write(target.name, engine.cog(metadata))
    folder.delete(sidecar_keys(target.name))
    message = builder.summary(target.stat().st_size)
    outcome = Outcome(target.name, "done", message, builder.notes(), str(target))
    observer.finished(Result(task, (outcome,), round(time.perf_counter() - began, 3)))
    return outcome


def _path_or_url(file: PathLike) -> Path | Url:
    # A Path has already lost the second slash.
    text = re.sub(r"(?i)^([a-z][a-z0-9+]+:)/+", r"\1//", os.fspath(file))
    return Url.checked(text) if is_url(text) or text.startswith("/vsi") else Path(file)


def _check_paths(paths: list[Path | Url], target: Path) -> None:
    if not paths:
        raise ProjectError("There are no files to mosaic.")
    if target.is_dir():
        raise ProjectError(f"{target} is a folder. Give the output's file name.")
    is_replaced = target.exists()
    for path in (each for each in paths if isinstance(each, Path)):
        if not path.exists():
            raise ProjectError(f"{path} does not exist.")
        if is_replaced and path.samefile(target):
            raise ProjectError(f"{path} is both an input and the output. Write to another file.")


def _refuse_parts_of_one_product(paths: list[Path | Url]) -> None:
    bands: dict[str, str] = {}
    for path in paths:
        product = product_names.parse_name(path.name)
        if product and (other := bands.setdefault(product.name, path.name)) != path.name:
            raise ProjectError(
                f"{other} and {path.name} are parts of one product. Give one of them, "
                "or name each as an input."
            )


def _recipe(settings: dict[str, Any], paths: list[Path | Url]) -> Recipe:
    if misplaced := sorted(settings.keys() & GridSettings.model_fields):
        raise ProjectError(f"Give '{misplaced[0]}' inside grid={{...}}.")
    read = settings.get("read") or {}
    if isinstance(read, dict) and "type" not in read:
        is_sentinel1 = isinstance(paths[0], Path) and (paths[0] / "annotation").is_dir()
        read = {"type": "sentinel1" if is_sentinel1 else guess_reader(paths[0].name)} | read
    return checked(Recipe, settings | {"read": read})


def _granules(paths: list[Path | Url], recipe: Recipe, inputs: InputFiles) -> list[Granule]:
    """Make a granule of each file or time step, dated by name if all are, else by order."""
    spans, reader = [_span(path) for path in paths], recipe.reader
    granules = []
    for number, (path, span) in enumerate(zip(paths, spans, strict=True)):
        start, end = span if span and all(spans) else (UNDATED, UNDATED)
        assets = inputs.assets(path)
        granule = Granule(f"{number:09d}", path.name, start, end, assets)
        if recipe.read.inputs:  # Files are joined by their paths, and those of no input left out.
            granule = replace(granule, id=str(path), assets=reader.select(assets))
        # One at a time, so that every file is looked into.
        granules += reader.divide(Listing([granule]), "").granules if granule.assets else []
    if not recipe.read.inputs:
        return granules
    if not granules:
        raise ProjectError(f"No file fits 'inputs', such as {paths[0].name}. Check the globs.")
    return [replace(g, id=f"{number:09d}") for number, g in enumerate(reader.gather(granules))]


def _span(path: Path | Url) -> path_dates.Span | None:
    try:
        return product_names.times_in_name(path.name) or path_dates.spelled_time(path.name)
    except GranuleError:
        return None
