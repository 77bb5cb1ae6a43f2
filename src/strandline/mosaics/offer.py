"""What a source offers to one mosaic product."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from strandline.context import Context
from strandline.sources.base import Listing, Refusal, Source
from strandline.sources.granule import Asset, Granule, Period
from strandline.sources.survey import Survey
from strandline.tasks import counted

if TYPE_CHECKING:
    from strandline.mosaics.product import Mosaic


@dataclass(slots=True)
class Offer:
    survey: Survey
    period: Period
    """The days that were asked about."""
    days: dict[date, list[Granule]] = field(default_factory=dict)
    """Granules with only the assets that the product reads."""
    refusals: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Granules in which the reader found nothing to read."""
    notes: list[str] = field(default_factory=list)


def survey_of(source: str | Source, context: Context) -> Survey:
    first, *fallback = context.project.granule_sources(source)
    return Survey(first, next(iter(fallback), None), context.once)


def offer_to(product: Mosaic, context: Context, day: date | None = None) -> Offer:
    """The days that the product declares, or that the run asks for instead.

    If those have not been listed in this process, a `day` is listed alone.
    """
    survey = survey_of(product.source, context)
    question = ("offer", survey.identity(), product.read.model_dump_json(), product.days)
    if day and not context.knows(question):
        return _offer(product, survey, Period(day, day), context)
    return context.once(question, lambda: _offer(product, survey, context.options.period, context))


def _offer(product: Mosaic, survey: Survey, instead: Period | None, context: Context) -> Offer:
    days, period = product.days, instead or product.days.period
    offer = Offer(survey, period)
    last = context.options.days or days.last
    wanted = last + days.skip_newest if last and not instead else None
    if wanted and any(each and each.is_endless for each in (survey.source, survey.fallback)):
        # Today, and often yesterday, have nothing yet.
        for part in survey.periods_back(period, wanted + 2, days.search_days):
            _add(offer, survey.find(part), product, context)
            if len(offer.days) >= wanted:
                break
        else:
            found = f"{counted(len(offer.days), 'day')} with data in the last {days.search_days}"
            offer.notes.append(f"found {found}. To look further back, raise search_days.")
    else:
        # A file that starts before the period may hold days within it.
        asked = Period() if product.read.has_steps and survey.source.is_local else period
        _add(offer, survey.find(asked), product, context)
    if wanted:
        newest = sorted(offer.days)[-wanted:]
        offer.days = {day: offer.days[day] for day in newest}
        offer.period = Period(newest[0], period.last) if newest else period
    return offer


def _add(offer: Offer, listing: Listing, product: Mosaic, context: Context) -> None:
    source, period, select = offer.survey.source, offer.period, product.read.select
    outputs = tuple(
        f"{context.store.href(name)}/".replace(os.sep, "/") for name in ("cogs", "zarrs")
    )
    reads_outputs = f"{getattr(source, 'path', '')}/".replace(os.sep, "/").startswith(outputs)

    def is_input(asset: Asset) -> bool:
        """A source folder that happens to hold the store does not offer our own outputs."""
        return reads_outputs or not asset.href.replace(os.sep, "/").startswith(outputs)

    chosen = Listing([])
    for granule in listing.granules:
        if all(map(is_input, granule.assets)):
            if assets := select(granule.assets):
                chosen.granules.append(replace(granule, assets=assets))
            else:
                offer.unreadable.append(granule.name)
    for refusal in listing.refusals:
        if all(map(is_input, refusal.assets)) and (assets := select(refusal.assets)):
            chosen.refusals.append(replace(refusal, assets=assets))
    if product.read.has_steps:
        chosen = product.read.divide(
            chosen, getattr(source, "path", "") if source.is_local else None
        )
    if not source.forecast:
        chosen = _up_to_today(chosen)
    for granule in chosen.granules:
        if granule.day in period:
            offer.days.setdefault(granule.day, []).append(granule)
    offer.refusals += [
        one.reason for one in chosen.refusals if one.day is None or one.day in period
    ]


def _up_to_today(listing: Listing) -> Listing:
    """A day in the future would stay the newest, and so push real ones out of `keep`."""
    last = datetime.now(UTC).date()
    future = {one.assets[0].href: one for one in reversed(listing.granules) if one.day > last}
    advice = "is in the future. Declare forecast: true if it is a forecast."
    refusals = [Refusal(one.assets, f"{one.name} {advice}", one.day) for one in future.values()]
    return Listing([g for g in listing.granules if g.day <= last], listing.refusals + refusals)
