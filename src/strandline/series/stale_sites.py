"""Finds the sites of a source that have gone quiet, while others may still report."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strandline.series.selection import Selection
    from strandline.sources.readings import ReadingsSource


def stale_sites(source: ReadingsSource, selection: Selection) -> dict[str, str | None]:
    """The watched sites that are older than `stale_after`, each with its newest reading's time."""
    if source.stale_after is None or not source.stale_sites:
        return {}
    newest, oldest = selection.newest_by_site(), datetime.now(UTC) - source.stale_after
    watched = newest if source.stale_sites == "all" else source.stale_sites
    return {
        site: newest[site].isoformat(timespec="seconds") if site in newest else None
        for site in sorted(watched)
        if site not in newest or newest[site] < oldest
    }
