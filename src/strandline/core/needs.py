"""The edge from a product to the sources that are loaded for it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from strandline.settings import invalid, suggest
from strandline.sources.readings import ReadingsSource

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.project import Project
    from strandline.core.status_line import StatusLine
    from strandline.sources.areas import Area
    from strandline.sources.base import Source


@dataclass(frozen=True)
class ReadingsNeed:
    """Some sources' readings, which are loaded before a product that needs them is planned."""

    sources: tuple[str | Source, ...]
    """The sources, by name or written in place."""
    parameters: tuple[str, ...] = ()
    """Our names of the parameters. Empty means all that the sources have."""
    area: Area | None = None
    first: date | None = None
    last: date | None = None
    """The first and the last day, by the date at the site."""
    approvals: tuple[str, ...] = ()
    """Of approved, provisional and unknown. Empty means any."""
    qualities: tuple[str, ...] = ()
    """Of pass, suspect, unchecked and fail. Empty means any."""

    @property
    def labels(self) -> tuple[str, ...]:
        """What the sources are called in plans, reports and the view."""
        return tuple(each if isinstance(each, str) else each.type for each in self.sources)

    def describe(self, line: StatusLine, context: Context) -> None:
        """Add what is known of these readings to a product's line of `status`."""

    def resolve(self, project: Project) -> list[tuple[str, ReadingsSource]]:
        """Each source with its label. Raises `invalid(...)`, so `Product.check` can call it."""
        sources = [project.source(each, ReadingsSource, "sources") for each in self.sources]
        if all(source.parameters for source in sources):
            known = {name: None for source in sources for name in source.parameters}
            for name in self.parameters:
                if name not in known:
                    raise invalid(f"none of its sources has '{name}'. {suggest(name, known)}")
        return list(zip(self.labels, sources, strict=True))
