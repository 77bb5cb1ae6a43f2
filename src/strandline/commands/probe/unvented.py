"""Probes an `unvented` source, by computing one well from the stored readings."""

from __future__ import annotations

from strandline.commands.probe.check import Check, NotTried
from strandline.series.storage.tables import Tables
from strandline.series.unvented.levels import Compensator
from strandline.series.unvented.source import Unvented
from strandline.series.unvented.wells import Inputs
from strandline.store.database.base import FORMAT
from strandline.tasks import counted


class UnventedCheck(Check[Unvented]):
    """Checks that the inputs match stored series, and that a well gives levels."""

    _inputs: Inputs

    def list(self) -> str:
        database, self._inputs = self.context.database, Inputs(self.source, self.context)
        states = [state for each in self._inputs.selections.values() for state in each.states()]
        is_current = Tables(database).exist() and database.stored_format() == FORMAT
        if not is_current or any(each.state == "never loaded" for each in states):
            names = " ".join(self.source.sources_read())
            raise NotTried(
                f"it is computed from stored readings. First run: strandline run {names}"
            )
        self._inputs.require()
        return counted(len(self._inputs.wells()), "well")

    def fetch(self) -> str:
        wells = [each for each in self._inputs.wells() if each.barometer and each.tapedowns]
        if not wells:
            raise NotTried("no logger's site has both air pressures and tape-downs.")
        compensator = Compensator(self.context.database, self.source, self._inputs.timezone)
        levels = compensator.levels(wells[0])
        parts = [counted(len(levels), "level")]
        parts += [f"{count:,} without one: {why}" for why, count in (+levels.lacking).items()]
        return f"{wells[0].site.id}: {'; '.join(parts)}"
