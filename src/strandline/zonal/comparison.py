"""Compares a zonal table with its mosaic and its declaration, without reading pixels or zones."""

from __future__ import annotations

from collections.abc import Collection
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from strandline.core import guard
from strandline.errors import StrandlineError
from strandline.formats.vector.features import sidecars
from strandline.mosaics.identity import history_of
from strandline.mosaics.stored import DayKeys, stored_files
from strandline.settings import fingerprint
from strandline.tasks import counted, some_of
from strandline.zonal.state import ZonalState, read_state

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.store import Entry
    from strandline.zonal.product import Zonal


_PLACE = ("grid.", "area ")
"""The settings that say where a mosaic has pixels. `coverage` shows their effect."""


class Comparison:
    """A zonal table's state, beside the COGs that its mosaic holds now. Days are ISO text."""

    def __init__(self, name: str, product: Zonal, context: Context) -> None:
        self.name, self.product, self.context = name, product, context
        self.history = history_of(product.mosaic, product.summarised(context.project), context)
        self.cogs: dict[str, Entry] = {}
        self.empty: set[str] = set()
        """The periods in which the mosaic has found no pixel."""
        # The state is read first, so that it can name no COG that is newer than the listing.
        self.reload()
        for day, files in stored_files(context.store, product.mosaic).items():
            keys = DayKeys(product.mosaic, day)
            if keys.cog in files:
                self.cogs[str(day)] = files[keys.cog]
            elif keys.receipt in files:
                self.empty.add(str(day))

    def reload(self) -> None:
        stored = read_state(self.name, self.context.database)
        self.is_built = stored is not None
        self.state = stored or ZonalState(self.product.key_column, self.product.zones_name)

    def version(self, day: str) -> str:
        return fingerprint([self.product.mosaic, self.cogs[day].version])[:12]

    def zones_version(self) -> str:
        """A token that changes when the zones may have."""
        if not (file := self.product.zones_file):
            stamp = self.context.database.stamp(self.product.zones_table(self.context.project))
            return stamp.revision if stamp else ""
        if not Path(file).is_file():
            raise StrandlineError(f"there is no file {file}. Put it back, or correct 'zones'.")
        stats = (Path(each).stat() for each in (file, *sidecars(file)) if Path(each).exists())
        return fingerprint([(each.st_size, each.st_mtime_ns) for each in stats])

    def due(self, zones: str) -> list[str]:
        """The periods whose rows are not those of their COG and of the zones with this digest."""
        periods = self.state.periods
        return [
            day
            for day in self.cogs
            if day not in periods or periods[day][:2] != (self.version(day), zones)
        ]

    def unread(self, days: Collection[date]) -> set[date]:
        """Those of some periods that the table lacks: due, emptied, or newer and not yet built."""
        waiting = {*self.due(self.state.zones_digest), *self.emptied()}
        newest = date.fromisoformat(max(self.state.periods, default=str(date.max)))
        return {day for day in days if str(day) in waiting or day > newest}

    def archived(self) -> list[str]:
        """The periods whose COGs are gone, so that their rows cannot be computed again."""
        return sorted(self.state.periods.keys() - self.cogs.keys() - {*self.emptied()})

    def emptied(self) -> list[str]:
        """The periods with rows that the mosaic has since rebuilt with no pixel."""
        periods = self.state.periods.items()
        return [d for d, each in periods if d in self.empty and each.mosaic == self.product.mosaic]

    def _is_lost(self, day: str) -> bool:
        """Whether the COG that a period's rows came from is gone, whichever mosaic's it was."""
        if (mosaic := self.state.periods[day].mosaic) == self.product.mosaic:
            return day not in self.cogs and day not in self.empty
        return not self.context.store.stat(DayKeys(mosaic, date.fromisoformat(day)).cog)

    def other_quantities(self) -> dict[str, list[str]]:
        """The periods of another quantity that no update may replace, with how it differs."""
        differences = {
            key: [e for e in self.history.differences(identity) if not e.startswith(_PLACE)]
            for key, identity in self.state.quantities.items()
        }
        return {
            day: differences[period.quantity]
            for day, period in sorted(self.state.periods.items())
            if differences[period.quantity] and (day not in self.cogs or self._is_lost(day))
        }

    def days_to_drop(self) -> list[str]:
        """The periods of another quantity, if the guard lets them go, and the emptied ones.

        For those, the mosaic has asked the guard.
        """
        if others := self.other_quantities():
            changes = "; ".join(dict.fromkeys(each for some in others.values() for each in some))
            self.require_loss(list(others), f"hold another quantity ({changes})", "quantity is")
        return [*others, *(day for day in self.emptied() if day not in others)]

    def require_loss(self, days: list[str], problem: str, subject: str) -> None:
        """Ask the guard before rows that cannot be computed again give way to an edit."""
        why = (
            f"its rows of {some_of(days)} {problem}, and '{self.product.mosaic}' cannot give them "
            f"again, so nothing is changed. Undo the edit, or give the product a new name. If the "
            f"{subject} the same, run: strandline adopt {self.name}. Otherwise the rows of "
            f"{counted(len(days), 'period')} must go."
        )
        held = len(self.state.periods)
        guard.require(guard.Removal("missing", held, held - len(days), why), self.context.options)

    def reasons(self) -> list[str]:
        """Why the table must be updated, if it must."""
        state, product = self.state, self.product
        if not self.is_built:
            return [f"compute {counted(len(self.cogs), 'period')}"] if self.cogs else []
        due = self.due(state.zones_digest)
        new = [day for day in due if day not in state.periods]
        dropped = {*self.other_quantities(), *self.emptied()}
        are_edited = (state.zones, state.zones_version) != (
            product.zones_name,
            self.zones_version(),
        )
        found = {
            f"add {counted(len(new), 'period')}": new,
            f"update {counted(len(due) - len(new), 'period')}": len(due) - len(new),
            f"drop {counted(len(dropped), 'period')}": dropped,
            "its key changed": state.key != product.key_column,
            "its zones may have changed": are_edited,
            "prune removed zones": product.prune and state.pruned_for != state.zones_digest,
        }
        return [reason for reason, holds in found.items() if holds]

    def is_forced(self, day: str) -> bool:
        options = self.context.options
        return options.force and (not options.period or date.fromisoformat(day) in options.period)
