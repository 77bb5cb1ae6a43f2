"""Tells the project's `notify` addresses when something fails, goes stale or recovers.

A receipt holds what each address has been told of each line of `status`, so it is told once.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from strandline.core.context import Context
from strandline.core.owners import Owner, owner_of
from strandline.core.plan import Report
from strandline.core.project import Project
from strandline.core.receipts import Receipt, Receipts, receipts, where_possible
from strandline.core.status import line_of
from strandline.core.status_line import StatusLine
from strandline.errors import StrandlineError, explain
from strandline.errors.extras import require
from strandline.errors.masking import masked
from strandline.tasks import Ref, Remark, some_of

FAILED, STALE, SITE = "failed", "stale", "site "
STOPPED = "stopped"
"""A run ended on an error that no task has recorded. Only a later run can show that it is over."""
_FAILING = ("failed", "unknown")
_LONGEST_CAUSE = 500


@dataclass(slots=True)
class Notifications:
    """The result of `notify`: what was sent, and what could not be."""

    sent: list[str] = field(default_factory=list)
    """The title of each message, once for each address that took it."""
    errors: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.errors


@dataclass(frozen=True, slots=True)
class Ending:
    """How a run ended. By default, it did all that it had planned, whether tasks failed or not."""

    error: str = ""
    """What stopped it, if anything did."""
    is_vague: bool = False
    """Whether `error` is only worth telling if no line of `status` shows a failure."""


def after_run(report: Report) -> None:
    """Tell of what a run has looked at. A message that cannot be sent is an error of the run."""
    plan = report.plan
    if not plan.refs:
        return
    # A destination that is full or read-only holds no receipt of its failure.
    causes = {
        ref: outcome.message
        for result in report.results
        for outcome in result.outcomes
        for ref in result.task.refs
        if outcome.status == "failed" and ref.name == outcome.product
    }
    for error in plan.errors:
        causes |= {ref: error.message for ref in plan.refs if str(ref) == error.product}
    errors = tell(plan.context.project, plan.refs, causes, Ending()).errors
    plan.errors += [Remark("notify", each) for each in errors]


def tell(
    project: Project, refs: Sequence[Ref], causes: dict[Ref, str], ending: Ending | None
) -> Notifications:
    """Send each address one message on all that has changed among these lines of `status`.

    The listed sources that they read are included. `ending` is None if nothing was run.
    """
    result = Notifications()
    try:
        require("notify", "'notify'")
    except StrandlineError as error:
        return Notifications(errors=[str(error)])
    with closing(Context(project)) as context, ExitStack() as locks:
        lines = {ref: _line(ref, context) for ref in [*_listed_sources(project, refs), *refs]}
        if ending and ending.is_vague and any(e.state in _FAILING for e in lines.values()):
            ending = Ending()
        endings, ledger = dict.fromkeys(refs, ending), _Ledger(context)

        def news(address: int) -> list[_News]:
            found = (
                _News(ref, line, causes.get(ref), endings.get(ref), *ledger.read(ref, address))
                for ref, line in lines.items()
            )
            return [each for each in found if each.now != each.told or each.missed]

        addresses = range(len(project.notify))
        if not any(map(news, addresses)):
            return result
        ledger.lock(locks)
        for address in addresses:
            if changed := news(address):
                texts = dict.fromkeys(text for each in changed for text in each.paragraphs())
                body = "\n\n".join(texts)
                is_bad = any(each.now - each.told for each in changed)
                title = some_of([each.headline for each in changed])
                kind = "failure" if is_bad else "success"
                is_sent = send(project, address, title, body, kind, result)
                for each in changed:
                    told, unsent = (each.now, {}) if is_sent else (each.told, each.unsent())
                    ledger.record(each.ref, address, told, unsent)
    return result


def _listed_sources(project: Project, refs: Sequence[Ref]) -> list[Ref]:
    """The sources that these products read, and that have no tasks of their own."""
    products = (project.products[ref.name] for ref in refs if ref.role == "products")
    read = {name for product in products for name in product.upstream()}
    return [
        Ref("sources", name)
        for name, each in project.sources.items()
        if name in read and not each.has_tasks
    ]


def _line(ref: Ref, context: Context) -> StatusLine:
    """A line of `status`. What keeps it from being read is news too, and must not stop the rest."""
    try:
        return line_of(ref, context)
    except Exception as error:
        return StatusLine(str(ref), "product", "", state="unknown", message=explain(error))


def send(
    project: Project, address: int, title: str, body: str, kind: str, result: Notifications
) -> bool:
    """Send a message to one of the project's addresses, and add the outcome to `result`."""
    from strandline.net.apprise import deliver

    title = f"Strandline{f' {project.name}' if project.name else ''}: {title}"
    if project.origin:
        body += f"\n\nProject: {project.origin.file}"
    url = project.notify[address].get_secret_value()
    if problem := deliver(url, masked(title), masked(body), kind):
        result.errors.append(f"address {address + 1} of 'notify' {problem}")
    else:
        result.sent.append(title)
    return not problem


class _News:
    """The troubles of one line of `status`, beside those that an address has been told of."""

    def __init__(
        self,
        ref: Ref,
        line: StatusLine,
        cause: str | None,
        ending: Ending | None,
        told: set[str],
        unsent: dict[str, str],
    ) -> None:
        self.ref, self.told, self._line, self._unsent = ref, told, line, unsent
        self._stop = ending.error if ending else ""
        is_failed = cause or line.state in _FAILING
        self._cause = cause or line.message
        self.now = {FAILED} if is_failed else set()
        if line.state == "unknown":  # Its age cannot be read, which is no recovery.
            self.now |= told - {STOPPED}
        elif line.stale_sites:
            self.now |= {SITE + site for site in line.stale_sites}
        elif line.is_late:
            self.now.add(STALE)
        if self._stop or (ending is None and STOPPED in told):
            self.now.add(STOPPED)
        self.missed = {each: text for each, text in unsent.items() if each not in self.now}
        """The troubles that the address could not be told of while they lasted."""

    def unsent(self) -> dict[str, str]:
        """What to say later of each trouble that the address has not been told of."""
        causes = {FAILED: f"failed: {self._cause}", STOPPED: f"could not be run: {self._stop}"}
        when, found = f"On {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC, {self.ref}", {}
        for each in self.now - self.told:
            age = "was stale" + "".join(f" at {site}" for site in _sites([each]))
            found[each] = f"{when} {masked(causes.get(each, f'{age}.'))[:_LONGEST_CAUSE]}"
        return found | self._unsent

    @property
    def headline(self) -> str:
        new = self.now - self.told
        if self.missed and self.now == self.told:
            return f"{self.ref} had trouble"
        words = "failed" if new & {FAILED, STOPPED} else "is stale" if new else "has recovered"
        return f"{self.ref} {'has partly recovered' if self.now and not new else words}"

    def paragraphs(self) -> Iterator[str]:
        ref, line, new, gone = self.ref, self._line, self.now - self.told, self.told - self.now
        run = shlex.join(["strandline", "run", ref.name])
        if missed := sorted(self.missed.values()):
            yield "\n".join(["This could not be sent at the time:", *missed[:20]])
        if STOPPED in new:
            yield f"The run failed: {self._stop[:_LONGEST_CAUSE]}\nMend that, and run it again."
        if FAILED in new:
            retry = line.failures[0].retry if line.failures else run
            yield f"{ref} failed: {self._cause[:_LONGEST_CAUSE]}\nOnce that is mended, run: {retry}"
        if STALE in new:
            age = f"its newest data are of {line.newest}" if line.newest else "it has no data"
            yield f"{ref} is stale: {age}.\nCheck its source, and run: {run}"
        if sites := _sites(new):
            ages = [f"{site} ({line.stale_sites[site] or 'no readings'})" for site in sites]
            yield f"{ref} is stale at {some_of(ages, 20)}.\nCheck those sites, and run: {run}"
        if STOPPED in gone:
            yield "The run no longer fails."
        if FAILED in gone or FAILED in self.missed:
            yield f"{ref} no longer fails."
        if STALE in gone or STALE in self.missed:
            yield f"{ref} is no longer stale."
        if sites := _sites({*gone, *self.missed}):
            yield f"{ref} is no longer stale at {some_of(sites, 20)}."


def _sites(troubles: Iterable[str]) -> list[str]:
    return sorted(each.removeprefix(SITE) for each in troubles if each.startswith(SITE))


class _Ledger:
    """What each address has been told. It is kept in whichever destination can be reached."""

    def __init__(self, context: Context) -> None:
        self._context, nodes = context, context.graph.nodes
        has_files = any(node.uses_store(ref.name) for ref, node in nodes.items())
        has_tables = any(node.uses_database for node in nodes.values())
        order = [False, True] if has_files else [True, False]
        self._places = [
            receipts(context, "alerts", in_database=each)
            for each in order
            if has_tables or not each
        ]
        self._read()

    def _read(self) -> None:
        self._found: dict[tuple[Ref, int], list[tuple[Receipts, str, Receipt]]] = {}
        for place in self._places:
            with where_possible():
                for name, receipt in place.all(afresh=True).items():
                    ref = Ref(*receipt["node"])
                    owner, told = self._owner(ref), receipt["owner"]
                    if not (owner and told) or owner.is_same_project(Owner(**told)):
                        key = ref, receipt["address"]
                        self._found.setdefault(key, []).append((place, name, receipt))

    def _owner(self, ref: Ref) -> Owner | None:
        nodes = self._context.graph.nodes
        in_database = ref in nodes and nodes[ref].uses_database
        return owner_of(self._context, ref, in_database=in_database)

    def lock(self, locks: ExitStack) -> None:
        """Keep another run from telling the same news, and read what it has told meanwhile."""
        for place in self._places:
            with where_possible():
                locks.enter_context(place.locked())
                break
        self._read()

    def read(self, ref: Ref, address: int) -> tuple[set[str], dict[str, str]]:
        """The troubles that an address has been told of, and the words for those it refused."""
        kept = [receipt for *_, receipt in self._found.get((ref, address), [])]
        told = {trouble for each in kept for trouble in each["told"]}
        return told, {key: text for each in kept for key, text in each.get("unsent", {}).items()}

    def record(self, ref: Ref, address: int, troubles: set[str], unsent: dict[str, str]) -> None:
        for place, name, _ in self._found.get((ref, address), []):
            with where_possible():
                place.delete(name)
        owner = self._owner(ref)
        # An address goes by its place in the list, since even its digest could give a key away.
        receipt = {"node": ref, "address": address, "told": sorted(troubles), "unsent": unsent}
        for place in self._places if troubles or unsent else ():
            with where_possible():
                key = [ref, address, owner and owner.file]
                place.put(key, receipt | {"owner": owner and owner.to_json()})
                return
