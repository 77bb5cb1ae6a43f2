"""Plans a mosaic's tasks, by comparing the source's days with the stored days."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from strandline.core import guard
from strandline.core.context import Context
from strandline.core.node import planning_for
from strandline.core.plan import Plan
from strandline.errors import ProjectError, ShrinkError, SourceError
from strandline.mosaics import collection, edits, holds
from strandline.mosaics.cog_metadata import metadata_for, read_inputs, versions_of
from strandline.mosaics.identity import changed_settings, history_of, of_metadata
from strandline.mosaics.listing import AvailableDays, available_days, lister_of
from strandline.mosaics.stored import StoredDay, stored_days
from strandline.raster.sidecars import as_in_format_1
from strandline.raster.terrain.settings import DemFiles
from strandline.settings import fingerprint
from strandline.sources.granule import Granule
from strandline.tasks import Ref, Remark, Task, counted, some_of

if TYPE_CHECKING:
    from strandline.mosaics.product import Mosaic

OUTDATED = {"outdated": True}
"""The arguments of a task that prunes a day for its quantity, and not for its age."""


@dataclass(frozen=True, slots=True)
class _Build:
    """One product's need to build a day. Those that share a day and a source become one task."""

    product: str
    reason: str
    granules: Sequence[Granule]
    fingerprint: str


class BuildReason(NamedTuple):
    """Why a day must be built, in words for the plan."""

    text: str
    is_retry: bool = False
    """Nothing has changed, but granules that could not be fetched may be there now."""


def plan_mosaics(products: Mapping[str, Mosaic], plan: Plan) -> None:
    """Add the tasks of all mosaics to a plan: builds, then items, pruning and collections."""
    shared: dict[tuple[date, tuple[str, ...]], list[_Build]] = {}
    upkeep: dict[str, list[Task]] = {}
    for name, product in products.items():
        with planning_for(name, plan):
            builds, upkeep[name] = _plan_product(name, product, plan)
            source = available_days(product, plan.context).lister.identity()
            for day, build in builds.items():
                shared.setdefault((day, source), []).append(build)
    plan.tasks += [_build_task(day, builds) for (day, _), builds in sorted(shared.items())]
    for name, tasks in upkeep.items():
        for task in tasks:
            plan.tasks.append(task if task.action == "describe" else _last(task, name, plan))


def _last(task: Task, name: str, plan: Plan) -> Task:
    """Make a task wait for all the product's tasks that are planned so far."""
    return replace(task, after=plan.ids_for(name))


def _build_task(day: date, builds: Sequence[_Build]) -> Task:
    granules = [granule for build in builds for granule in build.granules]
    sizes = {asset.href: asset.size for granule in granules for asset in granule.assets}
    reasons = {build.reason for build in builds}
    return Task(
        tuple(build.product for build in builds),
        "build",
        day.isoformat(),
        "; ".join(f"{b.product}: {b.reason}" for b in builds)
        if len(reasons) > 1
        else reasons.pop(),
        inputs=len({granule.id for granule in granules}),
        size=None if None in sizes.values() else sum(size or 0 for size in sizes.values()),
        fingerprint=fingerprint([build.fingerprint for build in builds]),
    )


def _plan_product(name: str, product: Mosaic, plan: Plan) -> tuple[dict[date, _Build], list[Task]]:
    """Return the days that one mosaic must build, and its other tasks."""
    context = plan.context
    stored = stored_days(context.store, name)
    with ThreadPoolExecutor(1, "import") as pool:
        # A first run is sure to build, so its libraries load while the catalogue is awaited.
        if (
            not stored
            and product.read.reads_by_range
            and lister_of(product, context).source.is_endless
        ):
            pool.map(import_module, ("numpy", "rasterio", "shapely", "tifffile"))
        available = available_days(product, context)
    _remark_on_listing(name, product, available, stored, plan)
    wanted = _wanted(name, product, available, stored, plan)
    history = edits.examined_history(name, product, stored, available.days, context)
    with_data = {day for day in {*wanted, *stored} if day not in stored or stored[day].has_cog}
    if context.options.allow_shrink:  # Days that are about to go take no place in `keep`.
        with_data -= edits.outdated_days(history, stored).keys() - wanted.keys()
    oldest_kept = oldest_to_keep(with_data, product.keep)

    newest = counted(product.keep or 0, product.periods.noun)
    if context.options.period and (doomed := sorted(str(d) for d in wanted if d < oldest_kept)):
        raise ProjectError(
            f"{name} keeps {newest}, so {some_of(doomed)} "
            f"would be deleted at once. Raise 'keep', or backfill from {oldest_kept}."
        )

    def compare(day: date) -> BuildReason | ShrinkError | None:
        try:
            return why_build(product, wanted[day], stored.get(day), context)
        except ShrinkError as error:
            return error

    # Days that came and aged between two runs are built too, if a reader would have a gap.
    first = min(stored, default=date.max)
    past_keep = [day for day in {*wanted, *stored} if first <= day < oldest_kept]
    readers = holds.readers_by_day(name, past_keep, stored, context)
    missed = readers.keys() - stored.keys()
    builds, days = {}, sorted(day for day in wanted if day >= oldest_kept or day in missed)
    for day, reason in zip(days, context.store.each(compare, days), strict=True):
        if isinstance(reason, ShrinkError):
            plan.notes.append(Remark(name, f"{day} {reason}"))
        elif reason:
            origin = ", from the fallback" if day in available.lister.from_fallback else ""
            builds[day] = _Build(
                name, reason.text + origin, wanted[day], fingerprint_of(product, wanted[day])
            )
    if builds and isinstance(dem := product.read.terrain, DemFiles):
        from strandline.raster.terrain.dem import LocalDem

        plan.notes += [Remark(name, note) for note in LocalDem(dem).assumptions()]
    unchanged = {day: each for day, each in stored.items() if day not in builds}
    _remark_on_store(name, unchanged, plan)
    if builds and product.read.type == "sentinel1":
        _remark_on_tie_points(name, {d: s for d, s in unchanged.items() if d >= oldest_kept}, plan)

    expired = [
        day
        for day in stored
        if day < oldest_kept and (stored[day].metadata or context.options.replace_foreign)
    ]
    kept = stored.keys() - set(expired)
    dropped = edits.days_to_drop(name, history, {d: stored[d] for d in kept}, builds, context)
    staying = {day: stored[day] for day in sorted(kept - {*dropped, *builds})}
    tasks = [
        Task((name,), "describe", day.isoformat(), reason)
        for day, reason in collection.items_to_rewrite(context.store, name, staying).items()
    ]
    tasks += _prunes(name, [*expired, *sorted(missed)], readers, newest, plan)
    why_drop = "it holds another quantity or grid, and cannot be rebuilt"
    tasks += [Task((name,), "prune", str(day), why_drop, arguments=OUTDATED) for day in dropped]
    changed = "days change" if builds or tasks else None
    if why := changed or collection.why_rewrite(context.store, name, product, stored):
        tasks.append(Task((name,), "catalog", "collection", why))
    return builds, tasks


def _prunes(
    name: str, days: Sequence[date], readers: Mapping[date, list[str]], newest: str, plan: Plan
) -> list[Task]:
    """The tasks that prune days past `keep`, less those whose readers are not in the plan."""
    tasks, held = [], dict[str, list[str]]()
    for day in days:
        waiting = readers.get(day, [])
        absent = [each for each in waiting if Ref("products", each) not in plan.refs]
        if absent and not plan.context.options.allow_shrink:
            held.setdefault(absent[0], []).append(str(day))
        else:
            task = Task((name,), "prune", str(day), f"older than the newest {newest}")
            tasks.append(replace(task, arguments={holds.READERS: waiting}) if waiting else task)
    for reader, some in held.items():
        said = f"{some_of(some)}: past 'keep', but kept until '{reader}' has run."
        plan.notes.append(Remark(name, said))
    return tasks


def oldest_to_keep(days_with_data: set[date], keep: int | None) -> date:
    """Return the oldest of the newest `keep` days, or `date.min` if all are kept."""
    return sorted(days_with_data)[-keep] if keep and len(days_with_data) >= keep else date.min


def _wanted(
    name: str,
    product: Mosaic,
    available: AvailableDays,
    stored: Mapping[date, StoredDay],
    plan: Plan,
) -> dict[date, list[Granule]]:
    """Return the available days, less new ones that are held back as partial."""
    counts = {day: len(granules) for day, granules in available.days.items()}
    newest = None if plan.context.options.period else max(counts, default=None)
    held = {d: why for d, why in product.days.held_back(counts, newest).items() if d not in stored}
    plan.notes += [Remark(name, f"{day} is held back: {why}.") for day, why in sorted(held.items())]
    return {day: granules for day, granules in available.days.items() if day not in held}


def _remark_on_listing(
    name: str,
    product: Mosaic,
    available: AvailableDays,
    stored: Mapping[date, StoredDay],
    plan: Plan,
) -> None:
    plan.errors += [Remark(name, reason) for reason in available.refusals]
    for role, trouble in available.lister.troubles.items():
        which = "only the fallback was used" if role == "source" else "the fallback was not used"
        plan.errors.append(Remark(name, f"{which}: {trouble}"))
    plan.notes += [Remark(name, note) for note in available.notes]
    if available.unreadable and not available.days and not available.refusals:
        raise SourceError(
            f"the reader finds nothing to read in {some_of(available.unreadable)}. "
            f"Check the 'type' and '{'inputs' if product.read.inputs else 'match'}' under 'read'."
        )
    gone = [
        str(d)
        for d in stored
        if available.covers(d) and d not in available.days and stored[d].stamp
    ]
    if gone:
        plan.notes.append(Remark(name, f"the source no longer lists {some_of(gone)}: left as is."))
    elif not available.days and not available.refusals:
        plan.notes.append(Remark(name, "the source lists no granules. Check what it matches."))


def _remark_on_store(name: str, stored: Mapping[date, StoredDay], plan: Plan) -> None:
    foreign = [str(day) for day, each in stored.items() if not each.metadata]
    if foreign and not plan.context.options.replace_foreign:
        advice = "left as is. Use --replace-foreign to rebuild or prune"
        plan.notes.append(Remark(name, f"Strandline did not write {some_of(foreign)}: {advice}."))
    if empty := [str(day) for day, each in stored.items() if not each.has_cog]:
        plan.notes.append(Remark(name, f"no granule has a pixel on the grid on {some_of(empty)}."))


def _remark_on_tie_points(name: str, stored: Mapping[date, StoredDay], plan: Plan) -> None:
    """Say which Sentinel-1 days will not line up with new ones. Format 1 has no `choice`."""
    days = sorted(
        d for d, s in stored.items() if s.has_cog and s.metadata and not s.metadata.choice
    )
    if days:
        why = (
            f"an earlier Strandline placed {counted(len(days), 'day')} by tie points, up to a "
            "kilometre or more from where new days lie. To line them up: "
            f"strandline backfill {name} --from {days[0]} --to {days[-1]} --force"
        )
        plan.notes.append(Remark(name, why))


def fingerprint_of(product: Mosaic, granules: Sequence[Granule]) -> str:
    return metadata_for(product.pixel_settings(), versions_of(granules)).fingerprint


def why_build(
    product: Mosaic, granules: Sequence[Granule], stored: StoredDay | None, context: Context
) -> BuildReason | None:
    """Return why a day must be built, or None if it is current. Lost inputs raise ShrinkError."""
    options = context.options
    if stored is None:
        return BuildReason(f"new {product.periods.noun}")
    if stored.metadata is None:
        replacing = BuildReason("replacing a file that Strandline did not write")
        return replacing if options.replace_foreign else None
    if stored.metadata.choice is None:
        built = stored.files[stored.metadata_key].modified
        granules = [as_in_format_1(each, built) for each in granules]
    versions = versions_of(granules)
    wanted = metadata_for(product.pixel_settings(), versions)
    before = {}
    if wanted != stored.metadata:
        before = {
            each.id: each for each in read_inputs(context.store, stored.metadata_key, granules)
        }
    as_stored = metadata_for(
        stored.metadata.settings, {id: each.version for id, each in before.items()}
    )
    if wanted in (stored.metadata, as_stored):
        if product.provenance and stored.has_cog and stored.keys.provenance not in stored.files:
            return BuildReason("its provenance file is missing")
        return BuildReason("forced") if options.force else None
    gone = [each for each in before.values() if each.id not in versions]
    moved = {version for id, version in versions.items() if id not in before}
    lost = [each.name for each in gone if each.status == "used" and each.version not in moved]
    # An edit of `match` that picks as many other files in their place has lost none.
    if lost and not (len(versions) >= len(before) and _is_picked_anew(product, stored, context)):
        why = f"is left as it is: the source no longer lists {some_of(lost)}."
        guard.require(guard.Removal("missing", len(before), len(versions), why), options)
    differing = [
        each for id, each in before.items() if versions.get(id, each.version) != each.version
    ]
    changes = {
        "new granule": len(versions.keys() - before),
        "changed granule": sum(each.status != "unavailable" for each in differing),
        "unavailable granule": sum(each.status == "unavailable" for each in differing),
        "removed granule": len(gone),
    }
    reasons = [counted(count, noun) for noun, count in changes.items() if count]
    reasons += changed_settings(stored.metadata.settings, wanted.settings)
    is_retry = len(reasons) == 1 and changes["unavailable granule"] > 0 and not options.force
    return BuildReason(", ".join(reasons), is_retry)


def _is_picked_anew(product: Mosaic, stored: StoredDay, context: Context) -> bool:
    """Whether an edit, such as of `match`, now picks another quantity's files for a day."""
    history = history_of(stored.keys.product, product, context)
    return stored.metadata is not None and history.has_other_choice(of_metadata(stored.metadata))
