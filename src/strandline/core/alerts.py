"""Tells the project's `notify` addresses when something fails, goes stale or recovers.

A receipt holds what each address has been told of each line of `status`, so it is told once.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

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


def after_run(report: Report) -> None:
    """Tell of what a run has looked at. A message that cannot be sent is an error of the run."""
    plan = report.plan
    project = plan.context.project
    if not plan.refs:
        return
    read = {
        n for p in plan.products if p in project.products for n in project.products[p].upstream()
    }
    listed = [
        Ref("sources", name)
        for name, each in project.sources.items()
        if name in read and not each.has_tasks
    ]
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
    errors = tell(project, [*listed, *plan.refs], causes).errors
    plan.errors += [Remark("notify", each) for each in errors]


def tell(project: Project, refs: Sequence[Ref], causes: dict[Ref, str]) -> Notifications:
    """Send each address one message on all that has changed among these lines of `status`."""
    result = Notifications()
    try:
        require("notify", "'notify'")
    except StrandlineError as error:
        return Notifications(errors=[str(error)])
    with closing(Context(project)) as context, ExitStack() as locks:
        lines = {ref: _line(ref, context) for ref in refs}
        ledger = _Ledger(context)

        def news(address: int) -> list[_News]:
            found = (_News(r, e, causes.get(r), ledger.told(r, address)) for r, e in lines.items())
            return [each for each in found if each.now != each.told]

        addresses = range(len(project.notify))
        if not any(map(news, addresses)):
            return result
        ledger.lock(locks)
        for address in addresses:
            if changed := news(address):
                body = "\n\n".join(text for each in changed for text in each.paragraphs())
                is_bad = any(each.now - each.told for each in changed)
                title = some_of([each.headline for each in changed])
                if send(project, address, title, body, "failure" if is_bad else "success", result):
                    for each in changed:
                        ledger.record(each.ref, address, each.now)
    return result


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

    def __init__(self, ref: Ref, line: StatusLine, cause: str | None, told: set[str]) -> None:
        self.ref, self.told, self._line = ref, told, line
        is_failed = cause or line.state in ("failed", "unknown")
        self._cause = cause or line.message
        self.now = {FAILED} if is_failed else set()
        if line.state == "unknown":  # Its age cannot be read, which is no recovery.
            self.now |= told
        elif line.stale_sites:
            self.now |= {SITE + site for site in line.stale_sites}
        elif line.is_late:
            self.now.add(STALE)

    @property
    def headline(self) -> str:
        new = self.now - self.told
        words = "failed" if FAILED in new else "is stale" if new else "has recovered"
        return f"{self.ref} {'has partly recovered' if self.now and not new else words}"

    def paragraphs(self) -> Iterator[str]:
        ref, line, new, gone = self.ref, self._line, self.now - self.told, self.told - self.now
        run = shlex.join(["strandline", "run", ref.name])
        if FAILED in new:
            retry = line.failures[0].retry if line.failures else run
            yield f"{ref} failed: {self._cause[:_LONGEST_CAUSE]}\nOnce that is mended, run: {retry}"
        if STALE in new:
            age = f"its newest data are of {line.newest}" if line.newest else "it has no data"
            yield f"{ref} is stale: {age}.\nCheck its source, and run: {run}"
        if sites := _sites(new):
            ages = [f"{site} ({line.stale_sites[site] or 'no readings'})" for site in sites]
            yield f"{ref} is stale at {some_of(ages, 20)}.\nCheck those sites, and run: {run}"
        if FAILED in gone:
            yield f"{ref} no longer fails."
        if STALE in gone:
            yield f"{ref} is no longer stale."
        if sites := _sites(gone):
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

    def told(self, ref: Ref, address: int) -> set[str]:
        return {each for *_, kept in self._found.get((ref, address), []) for each in kept["told"]}

    def record(self, ref: Ref, address: int, troubles: set[str]) -> None:
        for place, name, _ in self._found.get((ref, address), []):
            with where_possible():
                place.delete(name)
        owner = self._owner(ref)
        # An address goes by its place in the list, since even its digest could give a key away.
        receipt = {"node": ref, "address": address, "told": sorted(troubles)}
        for place in self._places if troubles else ():
            with where_possible():
                key = [ref, address, owner and owner.file]
                place.put(key, receipt | {"owner": owner and owner.to_json()})
                return
