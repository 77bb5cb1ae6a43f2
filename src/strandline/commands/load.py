"""One load of vector files, or of a VEDA config, with no project file."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Unpack

from pydantic import Field

from strandline.commands.run import run
from strandline.core.plan import Plan, Report
from strandline.core.planning import plan
from strandline.core.project.cloudfront import Distribution
from strandline.errors import ProjectError, SourceError
from strandline.formats.vector.features import FORMATS, is_vector_file, sidecars
from strandline.formats.vector.folders import geodatabase_of
from strandline.layers.ogr_flags import layer_settings
from strandline.layers.options import LayerOptions
from strandline.layers.single_project import PathLike, one_layer
from strandline.layers.veda import read_config, veda_project
from strandline.settings import Location, is_url
from strandline.sources.files import Files
from strandline.sources.granule import Asset
from strandline.store import Entry
from strandline.tasks import Observer

Inputs = PathLike | Iterable[PathLike] | Mapping[str, Any]


class NamedFiles(Files):
    """The source of a `load`: the files and folders on its command line, all below `path`."""

    is_handpicked: ClassVar[bool] = True
    is_of_load: ClassVar[bool] = True

    paths: tuple[Location, ...] = Field(description="Files, folders or bucket prefixes.")

    def entries(self) -> list[tuple[Entry, Asset]]:
        found = {}
        companions = {each for path in self.paths for each in sidecars(path)}
        for path in self.paths:
            source = Files(type="files", path=path)
            source.avoid(self._outputs)
            listed = source.entries()
            names = (geodatabase_of(asset.href) or asset.name for _, asset in listed)
            if path not in companions and not any(map(is_vector_file, names)):
                raise SourceError(
                    f"{path} holds no file of a vector format. These are: {', '.join(FORMATS)}. "
                    "ogr2ogr can convert others."
                )
            for entry, asset in listed:
                name = asset.href.removeprefix(self.path).lstrip("/\\")
                found[asset.href] = entry._replace(key=name), replace(asset, name=name)
        return list(found.values())

    def matches(self, path: str) -> bool:
        """Always False, so that the table of a file that was not named is left alone."""
        return False


class LoadOptions(LayerOptions, total=False):
    """The keyword arguments of `plan_load`."""

    database: PathLike | None
    store: PathLike | None
    cloudfront: str | Distribution | Mapping[str, object] | None
    flags: Iterable[str]
    force: bool
    allow_shrink: bool


def load(
    files: Inputs,
    *,
    threads: int | None = None,
    observer: Observer | None = None,
    **options: Unpack[LoadOptions],
) -> Report:
    """Run `plan_load`, which takes the `options`. Failures are in the report, not raised."""
    return run(plan_load(files, **options), threads=threads, observer=observer)


def plan_load(
    files: Inputs,
    *,
    database: PathLike | None = None,
    store: PathLike | None = None,
    cloudfront: str | Distribution | Mapping[str, object] | None = None,
    flags: Iterable[str] = (),
    force: bool = False,
    allow_shrink: bool = False,
    **options: Unpack[LayerOptions],
) -> Plan:
    """Plan to load files, folders or bucket URLs, or one VEDA config or its content.

    `options` are a layer's keys, and `flags` are arguments of ogr2ogr. Unless they say otherwise,
    files are appended, each to a table of its own name. The outputs in `store` are not read.
    """
    settings: dict[str, Any] = dict(options)
    for key, value in layer_settings(flags, settings.get("crs")).items():
        if settings.setdefault(key, value) != value:
            raise ProjectError(f"'{key}' is given twice, once by a flag of ogr2ogr. Keep one.")
    if isinstance(files, Mapping):
        config: Any = files
    else:
        paths = [os.fspath(f) for f in ([files] if isinstance(files, str | os.PathLike) else files)]
        config = next((path for path in paths if read_config(path) is not None), None)
        if config and len(paths) > 1:
            raise ProjectError(f"{config} is a VEDA config. Load it by itself.")
    if config is not None:
        project = veda_project(config, database=database, cloudfront=cloudfront, **settings)
    else:
        usual = {} if settings.get("key") else {"mode": "append"}
        usual |= {} if "table" in settings else {"table_template": "{}"}
        project = one_layer(_source(paths), usual | settings, database, cloudfront, store)
    return plan(project, force=force, allow_shrink=allow_shrink)


def _source(paths: list[str]) -> NamedFiles:
    """One source for all the paths, rooted at the folder that they share."""
    if not paths:
        raise ProjectError("There are no files to load.")
    places = {"/".join(path.split("/")[:3]) if is_url(path) else "" for path in paths}
    if len(places) > 1:
        raise ProjectError("The files must all be local, or all in one bucket. Load them apart.")
    if bucket := places.pop():
        folders = [posixpath.dirname(path.removeprefix(bucket).strip("/")) for path in paths]
        above = f"{bucket}/{posixpath.commonpath(folders)}".rstrip("/")
    else:
        _check_local(paths)
        above = os.path.commonpath([Path(path).resolve().parent for path in paths])
    return NamedFiles(type="files", path=above, paths=tuple(paths))


def _check_local(paths: list[str]) -> None:
    companions = {each for path in paths for each in sidecars(path)}
    for path in paths:
        if not (path and Path(path).exists()):
            raise ProjectError(f"{path or 'A file with no name'} does not exist.")
        if not (Path(path).is_dir() or is_vector_file(path) or path in companions):
            raise ProjectError(f"{path} is of no vector format. These are: {', '.join(FORMATS)}.")
