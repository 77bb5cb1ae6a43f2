"""The `files` source: files in a folder, or under a bucket prefix."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from strandline.errors import GranuleError, ProjectError, SourceError, StoreError, UnavailableError
from strandline.formats import path_dates, product_names
from strandline.formats.vector.folders import geodatabase_of
from strandline.settings import Location, invalid, is_url
from strandline.sources import file_dates
from strandline.sources.base import GranuleSource, Listing, UnusableGranule
from strandline.sources.file_groups import FileGroup, group_files
from strandline.sources.globs import compile_globs
from strandline.sources.granule import Asset, Granule, Period, newest_versions
from strandline.sources.own_outputs import without_outputs
from strandline.store import Entry, Store, open_bucket, open_store

if TYPE_CHECKING:
    from strandline.sources.remote_tiff import RemoteTiff
    from strandline.store.bucket import Bucket

# What GIS programs, browsers, archivers and file managers leave behind.
_LITTER = re.compile(
    r"(?:\.(?:aux\.xml|aux|ovr|msk|rrd|part|partial|crdownload|download|filepart|aria2|tmp|temp"
    r"|bak|lock|swp)|~|(?:^|/)(?:thumbs\.db|desktop\.ini|~\$[^/]*))$"
    r"|(?:^|/)(?:__MACOSX|@eaDir|\$RECYCLE\.BIN|[^/]*\.download)/",
    re.IGNORECASE,
)
_TAGGED = (".tif", ".tiff", ".jp2", ".nc", ".nc4", ".h5", ".grib", ".grib2", ".grb", ".grb2")


def sidecar_keys(key: str) -> list[str]:
    """What GIS programs keep beside a file, and would take for its own after it is replaced."""
    return [f"{key}.aux.xml", f"{key}.ovr"]


@dataclass(frozen=True)
class _Folder:
    """A listed folder."""

    location: str
    store: Store
    entries: list[Entry]

    @cached_property
    def name(self) -> str:
        return self.tail.rpartition("/")[2]

    @cached_property
    def tail(self) -> str:
        """The last parts of the folder's path: as many as a date can span, as in 2024/01/31."""
        return "/".join(re.split(r"[/\\]", self.location.rstrip("/"))[-4:])

    def assets(self, group: FileGroup) -> tuple[Asset, ...]:
        return tuple(
            Asset(name, self.store.href(entry.key), entry.size, entry.version)
            for name, entry in sorted(group.files.items())
        )

    def manifest(self, group: FileGroup) -> file_dates.Manifest | None:
        if group.kind == "folder" and (entry := group.files.get(file_dates.MANIFEST)):
            return file_dates.parse_manifest(self.store.get(entry.key) or b"")
        if group.kind == "archive" and group.path.lower().endswith(".zip"):
            [entry] = group.files.values()
            return file_dates.zipped_manifest(self.store.open(entry.key, entry.size))
        return None


class Files(GranuleSource):
    """Files in a folder or under a bucket prefix."""

    is_handpicked: ClassVar[bool] = False
    """Whether the user names the files anew for each run, as with `load`."""
    is_of_load: ClassVar[bool] = False
    """Whether `load` made this source, so that it belongs to no project."""

    type: Literal["files"] = Field(description="The kind of source.")
    path: Location = Field(
        description="A folder or a bucket prefix, searched at any depth, or a single file."
    )
    match: str | tuple[str, ...] | None = Field(
        default=None,
        description="A glob, or a list of them, in any letter case. With no slash it matches the "
        "name of a file or product folder; with slashes, the relative path. Default: every file.",
    )
    regex: str | None = Field(
        default=None,
        description="In place of `match`: a regular expression, searched for in the relative path "
        "and in the name.",
    )
    time: str | None = Field(
        default=None,
        description="How the acquisition time is spelled in the relative path, in strptime codes "
        "such as `%d%m%Y`. Default: read it from the usual spellings, or from the metadata.",
    )
    anonymous: bool = Field(default=False, description="Read a public bucket with no credentials.")

    _outputs: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_patterns(self) -> Self:
        if self.match is not None and self.regex is not None:
            raise invalid("takes 'match' or 'regex', not both.", "regex")
        if self.match is not None and not (self.match and all(self.match)):
            raise invalid("is empty. Leave it out to take every file.", "match")
        try:
            self._matcher()
        except ProjectError as error:
            raise invalid(f"is not a glob: {error}", "match") from error
        except re.error as error:
            message = f"is not a regular expression: {error}. For a glob, use 'match'."
            raise invalid(message, "regex") from error
        if self.time is not None:
            try:
                path_dates.compile_pattern(self.time)
            except ValueError as error:
                raise invalid(str(error), "time") from error
        return self

    def avoid(self, outputs: tuple[str, ...]) -> None:
        self._outputs = outputs
        super().avoid(outputs)

    @property
    def is_local(self) -> bool:
        return not is_url(self.path)

    def entries(self) -> list[tuple[Entry, Asset]]:
        """Every matching file, in order of relative path, neither grouped nor dated."""
        folder, matches = self._list(), self._matcher()
        return [
            (entry, Asset(entry.key, folder.store.href(entry.key), entry.size, entry.version))
            for entry in folder.entries
            if matches(entry.key) or ((whole := geodatabase_of(entry.key)) and matches(whole))
        ]

    def matches(self, path: str) -> bool:
        """Whether a file at this relative path would be listed."""
        return bool(self._matcher()(path))

    def find(self, period: Period) -> Listing:
        folder, matches = self._list(), self._matcher()
        groups = group_files(folder.entries, folder.name, matches)
        today = datetime.now(UTC).date()

        def examine(group: FileGroup) -> Granule | UnusableGranule:
            try:
                return self._granule(folder, group)
            except GranuleError as error:
                return UnusableGranule(folder.assets(group), f"{_label(folder, group)}: {error}")

        dated, refusals = [], []
        for group, granule in zip(groups, folder.store.each(examine, groups), strict=True):
            if isinstance(granule, UnusableGranule):
                refusals.append(granule)
                continue
            if granule.day not in period:
                continue
            if granule.day > today and not self.forecast:
                reason = (
                    f"{_label(folder, group)}: its date, {granule.day}, is in the future. Declare "
                    "forecast: true if it is a forecast, or a time pattern if that is not its date."
                )
                refusals.append(UnusableGranule(granule.assets, reason, granule.day))
            else:
                dated.append((group, granule))
        granules = sorted(_once_each(folder, dated), key=lambda one: (one.start, one.id))
        return Listing(granules, refusals)

    def fetch(self, asset: Asset, target: Path) -> Path:
        if is_url(asset.href):
            return self._download(asset, target)
        if not Path(asset.href).is_file():
            raise SourceError(f"{asset.href} has gone since it was listed. Run again.")
        return Path(asset.href)

    def fetch_header(self, asset: Asset, target: Path) -> RemoteTiff | Path:
        from strandline.sources.bucket_ranges import start_object
        from strandline.sources.remote_tiff import open_tiff

        if is_url(asset.href):
            key = self.locate(asset)[1].key
            if start := start_object(self._above, key, asset.size, asset.version, target):
                return open_tiff(start, lambda: self.fetch(asset, target))
        return self.fetch(asset, target)

    def locate(self, asset: Asset) -> tuple[Store, Entry]:
        """A listed file as an entry of a store, to be read in parts where it lies."""
        above = open_store(str(Path(self.path).parent)) if self.is_local else self._above
        key = asset.href.removeprefix(above.href("")).lstrip("/\\")
        return above, Entry(key, asset.size or 0, asset.version, 0.0)

    @cached_property
    def _above(self) -> Bucket:
        return self._bucket.parent()  # `path` may be the file itself.

    @cached_property
    def _bucket(self) -> Bucket:
        return open_bucket(self.path, anonymous=self.anonymous)

    def _download(self, asset: Asset, target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            got = self._above.download(self.locate(asset)[1].key, target)
            if (got.version, target.stat().st_size) != (asset.version, asset.size):
                raise SourceError(f"{asset.href} has changed since it was listed. Run again.")
        except BaseException as error:
            target.unlink(missing_ok=True)
            if isinstance(error, UnavailableError):
                raise UnavailableError(f"{asset.href} has gone since it was listed.") from None
            raise
        return target

    def _matcher(self) -> Callable[[str], object]:
        if self.match:
            return compile_globs(self.match).match
        search = re.compile(self.regex or "").search
        return lambda path: search(path) or search(path.rpartition("/")[2])

    def _single_file(self) -> _Folder | None:
        """A listing of just the file at `path`, or None if `path` is no file."""
        if self.is_local:
            location, name = str(Path(self.path).parent), Path(self.path).name
            above = open_store(location)
        else:
            above = self._above
            location = above.href("")
            name = self._bucket.href("").removeprefix(location).rstrip("/")
        # Access that is granted below a prefix need not cover its own name. Listing will tell.
        with suppress(StoreError):
            if name and (entry := above.stat(name)):
                return _Folder(location, above, [entry])
        return None

    def _list(self) -> _Folder:
        """List `path`, without the project's outputs, unfinished downloads and other litter."""
        if single := self._single_file():
            return single
        location = self.path
        store = open_store(location) if self.is_local else self._bucket
        entries = store.list()
        if not entries and not store.exists():
            wild = re.search(r"[*?]", location)
            remedy = "Give the folder as 'path' and the glob as 'match'" if wild else "Check 'path'"
            raise SourceError(f"{location} does not exist. {remedy}.")
        patterns = [self.match] if isinstance(self.match, str) else self.match or [self.regex or ""]
        entries = without_outputs(store, entries, self._outputs, patterns)
        # aria2 downloads under the final name, with a control file beside it until it is done.
        busy = {e.key.removesuffix(".aria2") for e in entries if e.key.endswith(".aria2")}
        # Firefox holds the final name with an empty file.
        parts = {e.key.removesuffix(".part") for e in entries if e.key.endswith(".part")}
        whole = [e for e in entries if e.key not in busy and (e.size or e.key not in parts)]
        return _Folder(location, store, [e for e in whole if not _LITTER.search(e.key)])

    def _granule(self, folder: _Folder, group: FileGroup) -> Granule:
        product, known, trouble = group.product, None, ""
        if product is None:
            # A renamed product's manifest outranks its name, which may give the day of download.
            try:
                if manifest := folder.manifest(group):
                    product, known = product_names.parse_name(manifest.folder), manifest.span
            except GranuleError as error:
                trouble = str(error)
        else:
            known = product.start, product.end
        start, end = self._time(folder, group, known, trouble)
        assets = folder.assets(group)
        if product:
            return Granule(product.id, product.name, start, end, assets, product.version)
        return Granule(group.path or folder.name, group.path or folder.name, start, end, assets)

    def _time(
        self, folder: _Folder, group: FileGroup, known: path_dates.Span | None, trouble: str
    ) -> path_dates.Span:
        """When a granule was acquired. GranuleError, with what to declare, if nothing says."""
        path = _label(folder, group)
        longer = f"{folder.tail}/{path}" if group.path or group.kind == "bands" else folder.tail
        name = path.rpartition("/")[2]
        span = path_dates.acquisition_time(path, name, self.time, known)
        if self.time:
            span = span or path_dates.declared_time(self.time, longer, beyond=_outside(folder))
            if span is None:
                message = f"it does not fit time: \"{self.time}\". Leave it out with 'match'"
                raise GranuleError(f"{message}, or change the pattern. {path_dates.advice(path)}")
            return span
        span = span or path_dates.spelled_time(longer, beyond=_outside(folder))
        if span is None and name.lower().endswith(_TAGGED):
            try:
                span = file_dates.tagged_time(folder.store, next(iter(group.files.values())))
            except GranuleError as error:
                trouble = str(error)
        if span is None:
            where = f"its name, and {trouble}" if trouble else "its name, folders or metadata"
            raise GranuleError(f"no acquisition time in {where}. {path_dates.advice(path)}")
        return span


def _outside(folder: _Folder) -> int:
    """How many characters of `tail` lie above the folder. A date wholly within them is ignored."""
    return len(folder.tail) - len(folder.name)


def _label(folder: _Folder, group: FileGroup) -> str:
    """The relative path by which a group of files is dated and named in messages."""
    if group.kind == "bands":
        return next(iter(group.files.values())).key
    return group.path or folder.name


def _once_each(folder: _Folder, dated: list[tuple[FileGroup, Granule]]) -> list[Granule]:
    """Leave out older reprocessings, and second copies such as a zip's unzipped folder."""
    zipped = {_stem(group) for group, _ in dated if group.kind == "archive"}
    dated = [
        (group, granule)
        for group, granule in dated
        if group.kind != "folder" or group.product or _stem(group) not in zipped
    ]
    names = Counter(id_ for id_, _ in {(granule.id, granule.name) for _, granule in dated})

    def preference(pair: tuple[FileGroup, Granule]) -> tuple[str, bool]:
        group, granule = pair
        if not granule.id.startswith("S1"):
            return "", group.kind != "archive"
        manifest = None
        # Sentinel-1 names do not say which twin is the newer; the manifests do.
        if names[granule.id] > 1:
            with suppress(GranuleError):
                manifest = folder.manifest(group)
        # A zip beats its folder, which may be half unzipped.
        return manifest.processed if manifest else "", group.kind == "archive"

    ranked = sorted(dated, key=preference, reverse=True)
    kept = newest_versions(granule for _, granule in ranked)
    # Bands keep their product's name when they are cropped, so two of a name may be two places.
    by_name = {granule.name: granule for granule in kept}
    for group, granule in ranked:
        first = by_name.get(granule.name)
        if first and first.assets is not granule.assets and _differ(folder, first, granule):
            kept.append(replace(granule, id=f"{group.path}/{granule.id}"))
    return kept


def _differ(folder: _Folder, one: Granule, other: Granule) -> bool:
    """Whether two granules of one product hold different rasters under the same name."""
    by_name = {asset.name: asset for asset in one.assets if asset.name.lower().endswith(_TAGGED)}
    return not one.id.startswith("S1") and any(
        _sample(folder, asset) != _sample(folder, by_name[asset.name])
        for asset in other.assets
        if asset.name in by_name
    )


def _sample(folder: _Folder, asset: Asset) -> tuple[int | None, bytes]:
    """A file's size and header. Crops may be of one size, but the header holds their position."""
    key = asset.href.removeprefix(folder.store.href("")).lstrip("/\\")
    return asset.size, folder.store.read(key, 0, 16384)


def _stem(group: FileGroup) -> str:
    return re.sub(r"(?i)(?:\.safe)?(?:\.zip)?$", "", group.path)
