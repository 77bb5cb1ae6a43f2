"""The vector files that a layer's source lists, and the table that each goes into."""

from __future__ import annotations

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from strandline.errors import LayerError, StrandlineError
from strandline.formats.vector.features import (
    LAYERED,
    is_vector_file,
    sidecars,
)
from strandline.formats.vector.folders import geodatabase_of
from strandline.layers import records
from strandline.layers.moves import SourceLocation
from strandline.layers.naming import table_name
from strandline.settings import fingerprint, is_url
from strandline.sources.files import Files
from strandline.sources.granule import Asset
from strandline.sources.held import HeldAsset, HeldContent
from strandline.sources.layer_service import LayerService
from strandline.store.database.names import why_reserved
from strandline.store.database.schema import NAME_BYTES
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.layers.product import Layer
    from strandline.layers.records import FileRecord
    from strandline.layers.web_files import WebFiles

    LayerSource = Files | LayerService | WebFiles


@dataclass(frozen=True, slots=True)
class VectorFile:
    """A listed vector file, with sidecars such as a Shapefile's .dbf."""

    name: str
    """The file's path below the source."""
    assets: tuple[Asset, ...]
    """The file itself, then its sidecars; or the files in a geodatabase's folder."""
    layer: str | None = None
    """The layer to read, where each layer of the file has a table."""
    layers: tuple[str, ...] = ()
    """In that case, all of the file's layers."""

    @property
    def href(self) -> str:
        return geodatabase_of(self.assets[0].href) or self.assets[0].href

    @property
    def folder(self) -> str:
        """The part of the href that precedes the name."""
        return self.href[: -len(self.name)]

    @property
    def version(self) -> str:
        versions = " ".join(str(asset.version) for asset in self.assets)
        return versions if self.href == self.assets[0].href else fingerprint(versions)

    @property
    def size(self) -> int:
        return sum(asset.size or 0 for asset in self.assets)

    def fetch(self, source: LayerSource, folder: Path) -> list[Path]:
        """The assets as local files, downloaded to `folder` if need be."""
        targets = (folder / PurePosixPath(asset.name).name for asset in self.assets)
        return [
            asset.content.copy_to(to) if isinstance(asset, HeldAsset) else source.fetch(asset, to)
            for asset, to in zip(self.assets, targets, strict=True)
        ]

    def main_path(self, fetched: list[Path]) -> Path:
        """What a reader opens: the first of the fetched files, or a geodatabase's folder."""
        return fetched[0] if self.href == self.assets[0].href else fetched[0].parent


@dataclass(frozen=True, slots=True)
class LayerListing:
    """The files that a layer's source lists, grouped by the table that each goes into."""

    source: LayerSource
    tables: dict[str, list[VectorFile]]
    refused: dict[str, str] = field(default_factory=dict)
    """By table, the reason why it cannot be written."""
    others: list[str] = field(default_factory=list)
    """Files that were matched, and are of no vector format."""
    location: SourceLocation | None = None
    """Where the files lie. None if there are no files."""

    @property
    def is_handpicked(self) -> bool:
        """Whether the files were named one by one, so that no others have vanished."""
        return isinstance(self.source, Files) and self.source.is_handpicked


def list_layer_files(
    product: str, layer: Layer, context: Context, *, afresh: bool = False
) -> LayerListing:
    """List a layer's files and assign them to tables.

    Layers on one source share its listing, and a task sees what its plan saw, unless `afresh`.
    """
    source = layer.source_in(context.project)

    def stored() -> Iterator[records.TableState]:
        tables = [output.name for output in layer.stored_outputs(product, context)]
        return iter(records.table_states(context.database, tables).values())

    def loaded() -> dict[str, str]:
        return {href: each.version for state in stored() for href, each in state.records.items()}

    def make() -> LayerListing:
        cache_key = ("vector files", source.identity())
        look = partial(_list, source, loaded)
        listed, others = look() if afresh else context.once(cache_key, look)
        # Even a source that points at the project's outputs must not feed a layer its own rows.
        database, exports = context.project.database, context.store.href(f"exports/{product}")
        own = (f"{exports}/", f"{exports}{os.sep}")
        files = [file for file in listed if file.href != database and not file.href.startswith(own)]
        location = SourceLocation.of(files[0].folder, context.project) if files else None
        listing = LayerListing(source, {}, others=others, location=location)
        if layer.takes_every_layer:
            known = {
                k: v for state in stored() for k, v in state.metadata.get("layers", {}).items()
            }
            files = [part for file in files for part in _each_layer(file, listing, known)]
        return _assign(product, layer, listing, files)

    return make() if afresh else context.once(("layer", product), make)


def _each_layer(
    file: VectorFile, listing: LayerListing, known: Mapping[str, list[str]]
) -> list[VectorFile]:
    """A file once for each of its layers. `known` has those that loads noted, by `layers_key`."""
    if PurePosixPath(file.name).suffix.lower() not in LAYERED:
        return [file]
    if (names := known.get(layers_key(file))) is None:
        from strandline.formats.vector.sublayers import layer_names

        with tempfile.TemporaryDirectory() as scratch:
            paths = file.fetch(listing.source, Path(scratch, "fetched"))
            names = layer_names(file.main_path(paths), file.name, Path(scratch))
            if paths[0].is_relative_to(scratch):
                held = (
                    HeldAsset(a.name, a.href, a.size, a.version, content=HeldContent.of(path))
                    for a, path in zip(file.assets, paths, strict=True)
                )
                file = replace(file, assets=tuple(held))
    return [replace(file, layer=name, layers=tuple(names)) for name in names]


def layers_key(file: VectorFile) -> str:
    return fingerprint([file.name, file.version])


def find_again(href: str, listed: LayerSource) -> tuple[Files, VectorFile]:
    """Look up a file of an earlier load by its href, since the source may no longer list it."""
    source = Files(type="files", path=href, anonymous=getattr(listed, "anonymous", False))
    for file in _list(source)[0]:
        if file.href == href:
            return source, file
    raise LayerError(f"{href} has gone.")


def is_still_there(record: FileRecord, source: LayerSource) -> bool:
    """Whether a file of an earlier load lies where it did, whether or not it is listed."""
    if not (isinstance(source, Files) and (is_url(record.href) or Path(record.href).is_absolute())):
        return False
    with suppress(StrandlineError):
        return bool(find_again(record.href, source))
    return False


def _assign(
    product: str, layer: Layer, listing: LayerListing, files: list[VectorFile]
) -> LayerListing:
    if not layer.table_template:
        listing.tables[table_name(product, layer)] = files
        return listing
    by_table = defaultdict(list)
    for file in files:
        by_table[table_name(product, layer, file.name, file.layer)].append(file)
    for table, each in by_table.items():
        names = some_of([f"{f.name} ({f.layer})" if f.layer else f.name for f in each])
        # With {layer} alone, the like layers of several files are meant to share a table.
        is_meant = "{}" not in layer.table_template and len({f.href for f in each}) == len(each)
        if len(each) > 1 and not (layer.region_column or is_meant):
            listing.refused[table] = (
                f"{names} would share the table {table}, since names lose their folder and "
                f"extension, are lower-cased, and are cut at {NAME_BYTES} bytes. Rename them, "
                "narrow 'match', or give one 'table' for all."
            )
        elif why := why_reserved(table):
            listing.refused[table] = f"{names}: {why}. Rename it, or change 'table_template'."
        else:
            listing.tables[table] = each
    return listing


def _list(
    source: LayerSource, loaded: Callable[[], Mapping[str, str]] = dict
) -> tuple[list[VectorFile], list[str]]:
    """The source's vector files, and the names of the other files that it matches."""

    @cache
    def remote_folder(url: str) -> dict[str, Asset]:
        folder = Files(type="files", path=url, anonymous=getattr(source, "anonymous", False))
        return {entry.key: asset for entry, asset in folder.entries()}

    @cache
    def has_sidecars(extension: str) -> bool:
        return bool(sidecars(f"file.{extension}"))

    def sidecars_of(asset: Asset) -> list[Asset]:
        """The sidecars beside a file, which need not match the source's pattern."""
        if not has_sidecars(asset.name.rpartition(".")[2]):
            return []
        if not isinstance(source, Files):
            found = [next((a for a in assets if a.name == n), None) for n in sidecars(asset.name)]
        elif is_url(asset.href):
            url, _, name = asset.href.rpartition("/")
            found = [remote_folder(url).get(each) for each in sidecars(name)]
        else:
            found = [_local(Path(each)) for each in sidecars(asset.href)]
        return [each for each in found if each]

    if isinstance(source, Files | LayerService):
        assets = [asset for _, asset in source.entries()]
    else:
        assets = source.assets(loaded())
    files, folders = [], defaultdict(list)
    for asset in assets:
        if folder := geodatabase_of(asset.href):
            # The source's path may be the geodatabase itself.
            folders[geodatabase_of(asset.name) or Path(folder).name].append(asset)
        elif is_vector_file(asset.name):
            files.append(VectorFile(asset.name, (asset, *sidecars_of(asset))))
    files += [VectorFile(name, tuple(parts)) for name, parts in folders.items()]
    used = {asset.href for file in files for asset in file.assets}
    return files, [asset.name for asset in assets if asset.href not in used]


def _local(path: Path) -> Asset | None:
    if not path.is_file():
        return None
    stat = path.stat()
    return Asset(path.name, str(path), stat.st_size, f"{stat.st_size}-{stat.st_mtime_ns}")
