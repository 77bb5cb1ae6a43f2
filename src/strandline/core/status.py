"""Asks each source, product and publication for its line of `status`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from strandline.core.claims import require_own
from strandline.core.context import Context
from strandline.core.failures import failures_of
from strandline.core.graph import require_known
from strandline.core.status_line import FailedTask, StatusLine
from strandline.errors import OwnershipError, StrandlineError
from strandline.errors.masking import masked
from strandline.tasks import Ref, shown_key, some_of


def status_lines(context: Context, names: Sequence[str] = ()) -> list[StatusLine]:
    """The `status` lines of these products and sources, or of all."""
    refs = [*(Ref("sources", name) for name in context.project.sources), *context.graph.nodes]
    require_known(names, (ref.name for ref in refs))
    chosen = [ref for ref in dict.fromkeys(refs) if ref.name in names or not names]
    return [line_of(ref, context) for ref in chosen]


def line_of(ref: Ref, context: Context) -> StatusLine:
    """The `status` line of one source, product or publication."""

    def make() -> StatusLine:
        is_node = ref in context.graph.nodes
        line = _of_node(ref, context) if is_node else _of_listed_source(ref.name, context)
        blocks = context.project.sources if ref.role == "sources" else context.project.products
        block = None if ref.part else blocks.get(ref.name)
        if block and block.stale_after is not None:
            age = line.age_seconds
            line.is_late = age is None or age > block.stale_after.total_seconds()
        line.is_late |= bool(line.stale_sites)
        if line.state == "ok":
            line.state = "empty" if line.newest is None else "stale" if line.is_late else "ok"
        line.message = masked(line.message)
        return line

    return context.once(("line", ref), make)


def _of_node(ref: Ref, context: Context) -> StatusLine:
    node, reads = context.graph.nodes[ref], context.graph.reads[ref]
    if ref.role == "sources":
        line = StatusLine(ref.name, "source", node.type)
    elif ref.part:
        line = StatusLine(str(ref), "publication", node.type, [ref.name])
    else:
        names = [*context.project.products[ref.name].upstream(), *(each.name for each in reads)]
        line = StatusLine(ref.name, "product", node.type, list(dict.fromkeys(names)))
    try:
        require_own(ref, node.stored_outputs(ref.name, context), context)
        node.status(ref.name, line, context)
    except StrandlineError as error:
        line.state = "failed" if isinstance(error, OwnershipError) else "unknown"
        line.message = str(error)
    if not ref.part:
        # A source that has recovered is still missing from what was built without it.
        for above in (each for each in reads if each.role == "products"):
            line.add_missing_sources(line_of(above, context).missing_sources)
    if line.missing_sources and (line.count or line.tables) and line.state in ("ok", "behind"):
        line.state, line.message = "partial", ""
    for failure in failures_of(ref, context):
        task = f"{failure.action} {shown_key(ref.role, failure.key)}".strip()
        cause = masked(failure.cause)
        retry = shlex.join(["strandline", *node.retry_command(ref.name, failure)])
        if all(cause != each.cause or failure.key for each in line.failures):
            line.failures.append(FailedTask(task, cause, failure.time, retry))
    if line.failures and line.state != "unknown":
        line.state, line.message = "failed", line.failures[0].cause
    return line


def _of_listed_source(name: str, context: Context) -> StatusLine:
    """A source that is not loaded is known only by the products that read it."""
    line, products = (
        StatusLine(name, "source", context.project.sources[name].type),
        context.project.products,
    )
    readers = [
        line_of(Ref("products", reader), context)
        for reader, product in products.items()
        if name in product.upstream()
    ]
    if dated := [reader for reader in readers if reader.age_seconds is not None]:
        newest = min(dated, key=lambda reader: reader.age_seconds or 0)
        line.newest, line.age_seconds = newest.newest, newest.age_seconds
        line.message = f"as seen in {newest.name}"
    elif unread := [reader.name for reader in readers if reader.state == "unknown"]:
        line.state, line.message = "unknown", f"{some_of(unread)} cannot be read"
    return line
