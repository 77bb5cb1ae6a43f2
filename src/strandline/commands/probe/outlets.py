"""Checks where a product's results go: its publications, and the `notify` addresses."""

from __future__ import annotations

from collections.abc import Iterator

from strandline.commands.probe.source import Step
from strandline.core.context import Context
from strandline.errors import StrandlineError, explain
from strandline.errors.extras import require
from strandline.errors.masking import masked
from strandline.tasks.trial import Trial, running


def probe_outlets(name: str, context: Context) -> list[Step]:
    """A step for each outlet of a product or source that can be tried without writing to it."""
    return [*_publications(name, context), *_addresses(context)]


def _publications(name: str, context: Context) -> Iterator[Step]:
    for ref, node in context.graph.nodes.items():
        if ref.name != name or not ref.part:
            continue
        try:
            with running(Trial()):
                said = node.probe(name, context)
        except Exception as error:
            yield Step(ref.part, "failed", masked(explain(error)))
        else:
            yield from [Step(ref.part, "ok", masked(said))] if said else ()


def _addresses(context: Context) -> Iterator[Step]:
    if not context.project.notify:
        return
    try:
        require("notify", "'notify'")
    except StrandlineError as error:
        yield Step("notify", "failed", str(error))
        return
    from strandline.net.apprise import fault_in

    for number, url in enumerate(context.project.notify, 1):
        fault = fault_in(url.get_secret_value())
        said = fault or "is well formed. To send it a message: strandline notify --test"
        yield Step("notify", "failed" if fault else "skipped", f"address {number} {said}")
