"""Checks a source in four steps: reach, login, list and fetch."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from strandline.commands.probe.check import Check, NotTried
from strandline.core.context import Context
from strandline.errors import ProjectError, SourceError, explain
from strandline.errors.masking import masked
from strandline.net.retry import LoginError
from strandline.tasks import byte_size
from strandline.tasks.trial import Contact, LimitReached, Trial, running

_NARROW = "To check further, narrow the source, or name a --day."


@dataclass(frozen=True, slots=True)
class Step:
    """One step of a source's probe. A failed step's message says what to do."""

    name: str
    status: Literal["ok", "failed", "skipped"]
    message: str

    def row(self) -> tuple[str, str]:
        return self.name, f"{self.status}: {self.message}"


@dataclass(frozen=True, slots=True)
class SourceProbe:
    """The steps of a source's probe and, for a source of granules, what its newest one holds."""

    steps: list[Step]
    requests: int
    day: str | None = None
    granules: int | None = None
    granule: str | None = None
    assets: list[dict[str, Any]] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether no step failed."""
        return all(step.status != "failed" for step in self.steps)

    def rows(self) -> list[tuple[str, str]]:
        rows = [step.row() for step in self.steps]
        if self.granule:
            rows.append(("granule", self.granule))
        for asset in self.assets:
            size = f", {byte_size(asset['size'])}" if asset["size"] else ""
            reader = f", for the {asset['reader']} reader" if asset["reader"] else ""
            rows.append(("asset", f"{asset['name']}{size}{reader}"))
            rows += [("", f"  {line}") for line in asset["contents"]]
        return rows


def probe_source(name: str, context: Context, scratch: Path, *, whole: bool) -> SourceProbe:
    """List and fetch through the source's contract. Reach and login are judged by the requests."""
    source = context.project.sources[name]
    if source.check_class is None:
        raise ProjectError(f"'{name}' cannot be probed: type '{source.type}' has no check_class.")
    trial = Trial(whole_files=whole, whole_buckets=whole or context.options.period is not None)
    check: Check[Any] = pkgutil.resolve_name(source.check_class)(
        name, source, context, scratch, trial
    )
    found: dict[str, Step] = {}
    with running(trial):
        for step_name, action in (("list", check.list), ("fetch", check.fetch)):
            step = _attempt(step_name, action, trial)
            found[step.name] = replace(step, message=masked(step.message))
            if step.status != "ok":
                break
    is_finished = "fetch" in found and found["fetch"].status == "ok"
    found = {step.name: step for step in _passed(trial.contacts, is_finished)} | found
    names = ("reach", "login", "list", "fetch")
    steps = [found.get(each, Step(each, "skipped", "not tried")) for each in names]
    return SourceProbe(steps, len(trial.contacts), **check.details)


def _attempt(name: str, action: Callable[[], str], trial: Trial) -> Step:
    """Run a step. A failure is put down to `reach` or `login` if that is where it lies."""
    trial.begin_step()
    try:
        return Step(name, "ok", action())
    except NotTried as reason:
        return Step(name, "skipped", str(reason))
    except LimitReached as limit:
        if all(contact.status != 200 for contact in trial.contacts):
            return Step(name, "failed", f"nothing was found in {limit}. Check the address.")
        return Step(name, "skipped", f"stopped at {limit}, with no error so far. {_NARROW}")
    except ProjectError:
        raise
    except Exception as error:  # A reply that a client cannot parse is what a probe is for.
        last = trial.contacts[-1].status if trial.contacts else None
        if trial.contacts and not any(contact.status for contact in trial.contacts):
            name = "reach"
        elif last == 401 or _is_refusal(error):
            name = "login"
        elif trial.is_cut_short and type(error) is SourceError and _is_missing_data(error, last):
            return Step(name, "skipped", f"in the first pages only: {explain(error)} {_NARROW}")
        advice = " Report it, with --save." if explain(error).startswith("unexpected") else ""
        return Step(name, "failed", explain(error) + advice)


def _is_missing_data(error: BaseException, last_status: int | None) -> bool:
    """Whether an error came of what was listed, and not of a request that failed."""
    return last_status == 200 and error.__context__ is None


def _is_refusal(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_refused = isinstance(error, LoginError) or getattr(error, "status", None) in (401, 403)
    return is_refused or _is_refusal(error.__cause__)


def _passed(contacts: list[Contact], is_finished: bool) -> list[Step]:
    """The `reach` and `login` steps, as far as the requests bear them out."""
    answered = [each for each in contacts if each.status]
    accepted = [each for each in answered if each.has_login and (each.status or 0) < 300]
    steps = []
    if answered:
        steps.append(Step("reach", "ok", "the server answers"))
    elif not contacts:
        steps.append(Step("reach", "skipped", "no request was seen"))
    if accepted:
        steps.append(Step("login", "ok", "accepted"))
    elif is_finished:
        steps.append(Step("login", "skipped", "none was needed"))
    return steps
