"""Lists the days and granules that a source has for one mosaic product."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

from strandline.core.context import Context
from strandline.mosaics.area import narrowed
from strandline.mosaics.periods import UNDATED, Periods
from strandline.sources.base import Listing, UnusableGranule
from strandline.sources.granule import Asset, Granule, Period
from strandline.sources.listing import FORECAST_DAYS, GranuleLister
from strandline.tasks import counted

if TYPE_CHECKING:
    from strandline.mosaics.product import Mosaic
    from strandline.mosaics.remote_steps import RemoteSteps
    from strandline.sources.download_cache import Fetch

_LONGEST_FILE = timedelta(days=31)
"""How far back a file that holds a day is looked for, apart from one for the whole year."""


@dataclass(slots=True)
class AvailableDays:
    """A source's granules by day, for one product, and the problems met in listing them."""

    lister: GranuleLister
    period: Period
    """The days that were asked about."""
    days: dict[date, list[Granule]] = field(default_factory=dict)
    """Each period's granules, under its first day, with only the assets that are read."""
    refusals: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Granules in which the reader found nothing to read."""
    notes: list[str] = field(default_factory=list)
    steps: RemoteSteps | None = None
    """The days in remote files, for readers that must download a file to see them."""
    periods: Periods = field(default_factory=Periods)

    def covers(self, key: date) -> bool:
        """Whether the period that is stored under this date was asked about."""
        return self.periods.touches(key, self.period)


def lister_of(product: Mosaic, context: Context) -> GranuleLister:
    sources, box = context.project.granule_sources(product.source), product.search_box
    first, *fallback = (narrowed(each, box) if box else each for each in sources)
    return GranuleLister(first, next(iter(fallback), None), context.once)


def available_days(product: Mosaic, context: Context, day: date | None = None) -> AvailableDays:
    """List the days that the product declares, or that the run asks for instead.

    The listing is cached for the run. If there is none yet, a given `day` is listed alone.
    """
    lister = lister_of(product, context)
    question = (
        "offer",
        lister.identity(),
        product.reader.model_dump_json(),
        product.days,
        product.period,
    )
    if day and not context.knows(question):
        return _list_days(product, lister, Period(day, day), context)
    return context.once(
        question, lambda: _list_days(product, lister, context.options.period, context)
    )


def fetching(
    listings: Iterable[AvailableDays], day: date, context: Context
) -> AbstractContextManager[Fetch]:
    """Return a context that gives the fetch function for one day's build from one source."""
    first, *others = listings
    steps = [each.steps for each in (first, *others) if each.steps]
    if not steps:
        return nullcontext(first.lister.fetch)
    from strandline.mosaics.remote_steps import sharing_downloads

    return sharing_downloads(steps, day, first.lister.fetch, context)


def record_steps(product: Mosaic, context: Context) -> None:
    """Store what planning learned by downloading files, so that the next plan need not."""
    if context.knows(("steps", product.reader.model_dump_json())):
        _steps_for(product, context).save()


def drop_downloads(context: Context) -> None:
    """Delete the files that were kept for days to come, once no build is left."""
    if context.knows("downloads"):
        from strandline.mosaics.remote_steps import cache_of

        cache_of(context).clear()


def _steps_for(product: Mosaic, context: Context) -> RemoteSteps:
    from strandline.mosaics.remote_steps import RemoteSteps

    question = "steps", product.reader.model_dump_json()
    return context.once(question, lambda: RemoteSteps(product.reader, context))


def _list_days(
    product: Mosaic, lister: GranuleLister, instead: Period | None, context: Context
) -> AvailableDays:
    days, period = product.days, instead or product.days.period
    periods = product.periods
    if instead and not periods.is_daily:
        period = periods.whole(instead, days.period)
    available = AvailableDays(lister, period, periods=periods)
    if product.reader.has_steps and not lister.source.is_local:
        available.steps = _steps_for(product, context)
    last = context.options.days or days.last
    wanted = last + days.skip_newest if last and not instead else None
    is_endless = any(each and each.is_endless for each in (lister.source, lister.fallback))
    if wanted and is_endless and not periods.is_daily:
        _add_newest_periods(available, wanted, product)
    elif wanted and is_endless:
        # Today, and often yesterday, have nothing yet.
        for part in lister.periods_back(period, wanted + 2, days.search_days):
            _add(available, _readable(available, part, product), product)
            # Days before the part may have more granules than those that reach into it.
            if sum(day >= part.first for day in available.days) >= wanted:
                break
        else:
            if len(available.days) < wanted:
                found = f"{counted(len(available.days), 'day')} with data"
                available.notes.append(
                    f"found {found} in the last {days.search_days}. "
                    "To look further back, raise search_days."
                )
    elif available.steps:
        _add_remote_files(available, available.steps, product)
    else:
        # A file that starts before the period may hold days within it.
        asked = Period() if product.reader.has_steps else period
        _add(available, _readable(available, asked, product), product)
    available.days = {day: product.reader.gather(found) for day, found in available.days.items()}
    if wanted:
        newest = sorted(available.days)[-wanted:]
        available.days = {day: available.days[day] for day in newest}
        available.period = Period(newest[0], period.last) if newest else period
    return available


def _add_newest_periods(available: AvailableDays, wanted: int, product: Mosaic) -> None:
    """List one whole period after another, back from today, until enough have data."""
    declared, limit = available.period, product.days.search_days
    ahead = timedelta(FORECAST_DAYS if available.lister.source.forecast else 0)
    last = min(declared.last, datetime.now(UTC).date() + ahead)
    first = max(declared.first, date.fromordinal(max(1, last.toordinal() - limit + 1)))
    for each in available.periods.back(Period(first, last)) if first <= last else ():
        part = Period(max(each.first, declared.first), min(each.last, declared.last))
        # A file of many days adds to a period only when that period's turn comes.
        _add(replace(available, period=part), _readable(available, part, product), product)
        if len(available.days) >= wanted:
            return
    found = f"{counted(len(available.days), available.periods.noun)} with data"
    available.notes.append(
        f"found {found} in the last {limit} days. To look further back, raise search_days."
    )


def _add_remote_files(available: AvailableDays, steps: RemoteSteps, product: Mosaic) -> None:
    """Add the files listed for the period, and the nearest outside it that may reach into it."""
    listing = _readable(available, steps.widened(available.period), product)
    _add(available, listing, product)
    files = listing.granules
    # A catalogue that says when its granules end has listed all that reach into the period.
    if files and (steps.are_as_listed(files) or all(each.start < each.end for each in files)):
        return
    for edge, pick in ((available.period.first, max), (available.period.last, min)):
        is_held = any(g.day == edge for g in available.days.get(available.periods.key(edge), ()))
        if is_held or edge in (date.min, date.max):
            continue
        for beyond in _beyond(edge, pick is max, available.lister.source.is_endless):
            if found := _readable(available, beyond, product).granules:
                nearest = pick(each.day for each in found)
                _add(available, Listing([each for each in found if each.day == nearest]), product)
                break


def _beyond(edge: date, is_before: bool, is_endless: bool) -> Iterator[Period]:
    """Yield the periods to search for the nearest file past `edge`. A day may cost a request."""
    if not is_before:
        yield from () if is_endless else (Period(edge + timedelta(1)),)
    elif not is_endless or edge.year == date.min.year:
        yield Period(last=edge - timedelta(1))
    else:
        yield Period(edge - _LONGEST_FILE, edge - timedelta(1))
        if (new_year := date(edge.year, 1, 1)) < edge - _LONGEST_FILE:
            yield Period(new_year, new_year)


def _readable(available: AvailableDays, period: Period, product: Mosaic) -> Listing:
    """List a period's granules, with only the assets that the product reads."""
    listing = available.lister.find(period, overlapping=available.steps is not None)
    chosen, select = Listing([]), product.reader.select
    for granule in listing.granules:
        if assets := select(_with_folders(granule) if product.read.inputs else granule.assets):
            chosen.granules.append(replace(granule, assets=assets))
        else:
            available.unreadable.append(granule.name)
    for refusal in listing.refusals:
        if assets := select(refusal.assets):
            chosen.refusals.append(replace(refusal, assets=assets))
    return chosen


def _with_folders(granule: Granule) -> tuple[Asset, ...]:
    """Return a granule's assets. A loose file is named by its path, for globs such as `red/*`."""
    if len(granule.assets) == 1 and granule.name.endswith(f"/{granule.assets[0].name}"):
        return (replace(granule.assets[0], name=granule.name),)
    return granule.assets


def _undated(refusal: UnusableGranule, folder: str) -> Granule:
    """Return a granule for a file that has no date, named by its path in the source's folder."""
    first = refusal.assets[0]
    path = str(first.href).replace("\\", "/").removeprefix(folder.replace("\\", "/").rstrip("/"))
    name = path.lstrip("/") if folder and path.startswith("/") else posixpath.basename(first.name)
    return Granule(name, name, UNDATED, UNDATED, refusal.assets)


def _add(available: AvailableDays, listing: Listing, product: Mosaic) -> None:
    """Split a listing into time steps, and add those in the period to `available`."""
    source, period = available.lister.source, available.period
    if available.steps:
        listing = available.steps.divide(listing, period, available.lister.fetch)
        # A file of many days is listed for each part of the period that it reaches into.
        offered = {granule.id for granules in available.days.values() for granule in granules}
        listing = replace(listing, granules=[g for g in listing.granules if g.id not in offered])
    elif product.reader.has_steps:
        listing = product.reader.divide(listing, getattr(source, "path", ""))
    if not source.forecast:
        listing = _up_to_today(listing)
    for granule in listing.granules:
        if granule.day in period:
            available.days.setdefault(available.periods.key(granule.day), []).append(granule)
    for one in listing.refusals:
        if one.day is None and product.period == "all":
            granule = _undated(one, getattr(source, "path", ""))
            available.days.setdefault(available.periods.origin, []).append(granule)
        elif one.day is None or one.day in period:
            available.refusals.append(one.reason)


def _up_to_today(listing: Listing) -> Listing:
    """Refuse future granules: they would stay the newest, and push real days out of `keep`."""
    last = datetime.now(UTC).date()
    future = {one.assets[0].href: one for one in reversed(listing.granules) if one.day > last}
    advice = "is in the future. Declare forecast: true if it is a forecast."
    refusals = [
        UnusableGranule(one.assets, f"{one.name} {advice}", one.day) for one in future.values()
    ]
    return Listing([g for g in listing.granules if g.day <= last], listing.refusals + refusals)
