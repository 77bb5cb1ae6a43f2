"""What a source offers to one mosaic product."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from strandline.context import Context
from strandline.sources.base import GranuleSource, Listing, Refusal
from strandline.sources.granule import Asset, Granule, Period

if TYPE_CHECKING:
    from strandline.mosaics.product import Mosaic


@dataclass(slots=True)
class Offer:
    period: Period
    """The days that were asked about."""
    days: dict[date, list[Granule]] = field(default_factory=dict)
    """Granules with only the assets that the product reads."""
    refusals: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """Granules in which the reader found nothing to read."""


def source_of(product: Mosaic, context: Context) -> GranuleSource:
    return context.project.source(product.source, GranuleSource)  # type: ignore[type-abstract]


def offer_to(product: Mosaic, context: Context) -> Offer:
    """The days that the product declares, or that the run asks for instead."""
    source = source_of(product, context)
    question = ("offer", source.identity(), product.read.model_dump_json(), product.days)
    return context.once(question, lambda: _offer(product, source, context))


def granules_on(day: date, product: Mosaic, context: Context) -> list[Granule]:
    return offer_to(product, context).days.get(day, [])


def _offer(product: Mosaic, source: GranuleSource, context: Context) -> Offer:
    days = product.days
    period = context.options.period or days.period
    # A file that starts before the period may hold days within it.
    asked = Period() if product.read.has_steps and source.is_local else period
    listing = context.once(("listing", source.identity(), asked), lambda: source.find(asked))
    offer = _select(listing, period, product, context)
    if days.last and not context.options.period:
        newest = sorted(offer.days)[-(days.last + days.skip_newest) :]
        offer.days = {day: offer.days[day] for day in newest}
        offer.period = Period(newest[0], period.last) if newest else period
    return offer


def _select(listing: Listing, period: Period, product: Mosaic, context: Context) -> Offer:
    offer, select = Offer(period), product.read.select
    outputs = tuple(f"{context.store.href(name)}{os.sep}" for name in ("cogs", "zarrs"))
    reads_outputs = f"{getattr(source_of(product, context), 'path', '')}{os.sep}".startswith(
        outputs
    )

    def is_input(asset: Asset) -> bool:
        """A source folder that happens to hold the store does not offer our own outputs."""
        return reads_outputs or not asset.href.startswith(outputs)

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
    chosen = _by_step(chosen, product, source_of(product, context))
    for granule in chosen.granules:
        if granule.day in period:
            offer.days.setdefault(granule.day, []).append(granule)
    offer.refusals = [one.reason for one in chosen.refusals if one.day is None or one.day in period]
    return offer


def _by_step(listing: Listing, product: Mosaic, source: GranuleSource) -> Listing:
    """A granule for each time step. As with whole files, future ones need `forecast`."""
    if not product.read.has_steps:
        return listing
    listing = product.read.divide(listing, getattr(source, "path", "") if source.is_local else None)
    last = date.max if getattr(source, "forecast", True) else datetime.now(UTC).date()
    future = {one.assets[0].href: one for one in reversed(listing.granules) if one.day > last}
    advice = "is in the future. Declare forecast: true if it is a forecast."
    refusals = [Refusal(one.assets, f"{one.name} {advice}", one.day) for one in future.values()]
    return Listing([g for g in listing.granules if g.day <= last], listing.refusals + refusals)
