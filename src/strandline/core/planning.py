"""Makes plans: a plan is what the sources offer, less what the destinations hold."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from datetime import date, datetime
from graphlib import CycleError, TopologicalSorter

from strandline.core.claims import require_own
from strandline.core.context import Context, Options
from strandline.core.graph import Graph, require_known
from strandline.core.node import planning_for
from strandline.core.plan import Plan, PlanScope
from strandline.core.project import Project
from strandline.errors import ProjectError
from strandline.sources.granule import Period
from strandline.tasks import Ref, Remark


def plan(
    project: Project,
    names: str | Iterable[str] = (),
    *,
    only: bool = False,
    sources: bool = False,
    days: int | None = None,
    force: bool = False,
    allow_shrink: bool = False,
    replace_foreign: bool = False,
) -> Plan:
    """List what would bring products up to date. Nothing is written.

    `names` are products or sources; with none, the whole project. What they read is included,
    unless `only`; with `sources`, only their readings are loaded. `force` rebuilds what is
    current, `allow_shrink` accepts lost inputs, and `replace_foreign` lets files that Strandline
    did not write be replaced or pruned. `days` takes the place of each mosaic's `days.last`.
    """
    options = Options(force, allow_shrink, replace_foreign, days=days)
    with closing(Context(project, options)) as context:
        return make_plan(context, names, only, sources)


def plan_backfill(
    project: Project,
    names: str | Iterable[str],
    first: date | str,
    last: date | str,
    *,
    only: bool = False,
    sites: str | Iterable[str] = (),
    force: bool = False,
    allow_shrink: bool = False,
    replace_foreign: bool = False,
) -> Plan:
    """Like `plan`, for the days from `first` to `last` in place of those that are declared."""
    sites = (sites,) if isinstance(sites, str) else tuple(sites)
    options = Options(force, allow_shrink, replace_foreign, period_of(first, last), sites)
    with closing(Context(project, options)) as context:
        return make_plan(context, names, only)


def period_of(first: date | str, last: date | str) -> Period:
    """The days from `first` to `last`, as a user gave them. Of a time, only its date counts."""
    period = Period(_day(first), _day(last))
    if period.first > period.last:
        raise ProjectError(f"The last day, {last}, is before the first, {first}. Swap them.")
    return period


def _day(given: date | str) -> date:
    try:
        return given.date() if isinstance(given, datetime) else date.fromisoformat(str(given))
    except ValueError:
        raise ProjectError(f"Write the days as 2024-12-31, not '{given}'.") from None


def make_plan(
    context: Context, names: str | Iterable[str], only: bool = False, only_sources: bool = False
) -> Plan:
    graph, names = context.graph, [names] if isinstance(names, str) else list(names)
    if only and only_sources:
        raise ProjectError("--only leaves the sources out, and --sources the products. Give one.")
    if (days := context.options.days) is not None and days < 1:
        raise ProjectError(f"Cannot build {days} days. Give 1 or more.")
    wanted = _wanted(context.project, graph, names, only)
    reached = wanted if only else graph.with_upstream(wanted)
    refs = [
        ref
        for ref in graph.nodes
        if ref._replace(part="") in reached and (ref.role == "sources" or not only_sources)
    ]
    if context.options.sites and not any(ref.role == "sources" for ref in refs):
        raise ProjectError("--site is for services of readings, and none is chosen.")
    choice = PlanScope(frozenset(wanted), bool(names), only, only_sources)
    result = Plan(context, list(dict.fromkeys(ref.name for ref in refs)), refs=refs, choice=choice)
    for family in _families(graph, _plannable(refs, result)):
        nodes = {ref.name: graph.nodes[ref] for ref in family}
        graph.nodes[family[0]].family().plan(nodes, result)
    return result


def _plannable(refs: list[Ref], plan: Plan) -> list[Ref]:
    """The nodes that may be planned: not those whose outputs are another project's."""
    context, stopped = plan.context, set[Ref]()
    for ref in context.graph.in_order(refs):
        errors = len(plan.errors)
        if above := stopped.intersection(context.graph.reads[ref]):
            stopped.add(ref)
            why = f"it is left as it is, since '{min(above).name}' is stopped."
            plan.errors += [] if ref.part else [Remark(ref.name, why)]
            continue
        with planning_for(ref.name, plan):
            outputs = context.graph.nodes[ref].stored_outputs(ref.name, context)
            require_own(ref, outputs, context)
        if len(plan.errors) > errors:
            stopped.add(ref)
    return [ref for ref in refs if ref not in stopped]


def _families(graph: Graph, refs: list[Ref]) -> list[list[Ref]]:
    """The nodes that are planned together, each group after those that it reads."""
    try:
        return _grouped(graph, refs, {})
    except CycleError:  # Two families read each other, so each is planned a step at a time.
        depth: dict[Ref, int] = {}
        for ref in graph.in_order(ref for ref in refs if not ref.part):
            depth[ref] = 1 + max((depth.get(each, 0) for each in graph.reads[ref]), default=0)
        return _grouped(graph, refs, depth)


def _grouped(graph: Graph, refs: list[Ref], depth: dict[Ref, int]) -> list[list[Ref]]:
    family = {ref: (graph.nodes[ref].family(), ref.part, depth.get(ref)) for ref in refs}
    order = TopologicalSorter(dict.fromkeys(family.values(), ()))
    for ref in refs:
        above = (family[each] for each in graph.reads[ref] if each in family)
        order.add(family[ref], *(each for each in above if each != family[ref]))
    return [[ref for ref in refs if family[ref] == each] for each in order.static_order()]


def _wanted(project: Project, graph: Graph, names: list[str], only: bool) -> set[Ref]:
    """The products and the loaded sources that names stand for."""
    products = {Ref("products", name) for name in project.products}
    if not names:
        loaded = {Ref("sources", name) for name in project.sources} & graph.nodes.keys()
        return products if only else products | loaded
    require_known(names, [*project.products, *project.sources, *(e.name for e in graph.nodes)])
    wanted = set()
    for name in names:
        if name in project.products:
            wanted.add(Ref("products", name))
        elif Ref("sources", name) in graph.nodes:
            wanted.add(Ref("sources", name))
        else:
            wanted |= {ref for ref in products if name in project.products[ref.name].upstream()}
    return wanted


def chosen_products(project: Project, names: list[str], only: bool) -> list[str]:
    """The products that a plan for these names takes in."""
    reached = chosen_refs(project, names, only)
    return [name for name in project.products if Ref("products", name) in reached]


def chosen_refs(project: Project, names: list[str], only: bool, sources: bool = False) -> list[Ref]:
    """The products and the loaded sources that a plan for these names takes in."""
    graph = Graph(project)
    wanted = _wanted(project, graph, names, only)
    reached = wanted if only else graph.with_upstream(wanted)
    return [ref for ref in graph.nodes if ref in reached and (ref.role == "sources" or not sources)]
