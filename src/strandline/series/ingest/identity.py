"""Finds the stored readings of each source, however the project has been edited or moved.

Readings keep the id that they were first stored under. A source is matched to them by its address
or, failing that, by its name. Where that would be a guess, it stops and says how to settle it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from strandline.core import guard
from strandline.errors import explain
from strandline.series.queries import ReadingsQuery, project_queries
from strandline.series.storage.addresses import Address, Registration, registrations
from strandline.series.storage.tables import Tables
from strandline.settings import fingerprint
from strandline.sources.readings import FileSource, ServiceSource
from strandline.tasks import some_of

if TYPE_CHECKING:
    from strandline.core.context import Context


@dataclass(slots=True)
class StoredSourceMatch:
    """The sources of one task, and the stored readings that are theirs."""

    queries: Sequence[ReadingsQuery]
    address: Address
    service: str = ""
    registration: Registration | None = None
    """This project's stored registration of the readings, if there is one."""
    former_listings: Sequence[str] = ()
    problem: str | None = None
    """Why the sources must not be loaded. Products go on seeing the stored readings."""
    excluded: Sequence[str] = ()
    """Files that gave readings, and that an edit has left out."""
    is_entangled: bool = False
    """Whether format 1 mixed these readings with another source's of the same folder."""

    @property
    def label(self) -> str:
        return self.queries[0].label

    @property
    def is_of_files(self) -> bool:
        return isinstance(self.queries[0].source, FileSource)

    @property
    def is_at_a_new_host(self) -> bool:
        """Whether a service has been matched by its name alone, and has yet to show its sites."""
        former = self.registration and self.registration.address
        is_service = isinstance(self.queries[0].source, ServiceSource)
        return bool(former and is_service and not former.id and former.exact != self.address.exact)

    def stored_queries(self) -> list[ReadingsQuery]:
        former = tuple(self.former_listings)
        return [
            replace(query, service=self.service, former_listings=former) for query in self.queries
        ]


class StoredServices:
    """The readings in a database, by the id that they are stored under."""

    def __init__(self, context: Context, *, afresh: bool = False) -> None:
        self._database, self._tables = context.database, Tables(context.database)
        self.registrations = registrations(context, afresh=afresh)

    def _query(self, sql: str, **values: str) -> list[tuple[str, ...]]:
        return self._database.query(self._tables.sql(sql), **values) if self._tables.exist() else []

    @cached_property
    def labels(self) -> dict[str, set[str]]:
        """For each id that has series, the names of the sources that loaded them."""
        found: dict[str, set[str]] = {}
        sql = "SELECT DISTINCT w.service, s.source FROM {series} s JOIN {sites} w ON w.id = s.site"
        for service, label in self._query(f"{sql} ORDER BY 1, 2"):
            found.setdefault(service, set()).add(label)
        return found

    @property
    def unregistered(self) -> list[str]:
        """The ids from format 1 that no project has run since."""
        registered = {each.service for each in self.registrations}
        return [service for service in self.labels if service not in registered]

    def has_any(self, service: str) -> bool:
        sql = "SELECT 1 FROM {sites} WHERE service = :service LIMIT 1"
        return bool(self._query(sql, service=service))

    def files(self, service: str) -> set[str]:
        """The names of the files that gave readings."""
        sql = "SELECT name FROM {files} WHERE service = :service AND earliest IS NOT NULL"
        return {row[0] for row in self._query(sql, service=service)}

    def parameters(self, service: str) -> set[str]:
        """The parameters that have readings."""
        sql = (
            "SELECT DISTINCT s.parameter FROM {series} s JOIN {sites} w ON w.id = s.site "
            "WHERE w.service = :service AND EXISTS (SELECT 1 FROM {readings} WHERE series = s.id)"
        )
        return {row[0] for row in self._query(sql, service=service)}

    def listings(self, service: str) -> list[str]:
        """The listing keys that the series of an id are recorded under."""
        sql = (
            "SELECT DISTINCT l.query FROM {listed} l JOIN {series} s ON s.id = l.series "
            "JOIN {sites} w ON w.id = s.site WHERE w.service = :service ORDER BY 1"
        )
        return [row[0] for row in self._query(sql, service=service)]


Rule = Callable[[StoredSourceMatch, Registration], bool]


class _Matching:
    """Matches sources to stored readings, trying the surest evidence for all of them first."""

    def __init__(self, context: Context, *, afresh: bool) -> None:
        self._context, self._held = context, StoredServices(context, afresh=afresh)
        groups: dict[str, list[ReadingsQuery]] = {}
        for query in project_queries(context.project):
            groups.setdefault(query.address, []).append(query)
        self.bindings = {
            key: StoredSourceMatch(queries, Address.of(queries, context))
            for key, queries in groups.items()
        }

    def match(self) -> None:
        self._by(_has_id, even_empty=True)
        self._by(lambda b, r: _is_at_address(b, r) and _shares_name(b, r) and self._is_ours(b, r))
        self._by(self._may_share)
        self._unregistered(self._stored_at_address)
        self._by(lambda b, r: self._is_ours(b, r) and r.address.portable == b.address.portable)
        self._by(lambda b, r: self._is_edited(b, r) and r.address.content == b.address.content)
        self._by(lambda b, r: self._is_edited(b, r) and b.is_of_files)
        self._unregistered(self._stored_by_name)
        self._unregistered(self._stored_under_another_name)
        self._by(self._is_elsewhere_now, stop_at_address)
        self._by(self._is_renamed_and_moved, self._stop_at_name)
        self._by(self._is_a_copy, self._stop_at_project)
        # Last, since an address that gave nothing, as after a typo, must not hide stored readings.
        self._by(self._may_share, even_empty=True)
        for binding in self._open():
            binding.service = self._new_id(binding)

    def _open(self) -> list[StoredSourceMatch]:
        return [each for each in self.bindings.values() if not each.service]

    def _taken(self) -> set[str]:
        return {each.service for each in self.bindings.values()}

    def _by(
        self,
        rule: Rule,
        stop: Callable[[StoredSourceMatch, Registration], str] | None = None,
        even_empty: bool = False,
    ) -> None:
        """Bind each unbound source to a registration that fits `rule`. `stop` words a refusal."""
        for binding in self._open():
            free = [r for r in self._held.registrations if r.service not in self._taken()]
            fits = [r for r in free if r.address.type == binding.address.type and rule(binding, r)]
            fits = [each for each in fits if even_empty or self._held.has_any(each.service)]
            if found := max(fits, key=lambda each: self._is_ours(binding, each), default=None):
                binding.service, binding.former_listings = found.service, found.queries
                binding.registration = found if self._is_ours(binding, found) else None
                if stop:
                    binding.problem = stop(binding, found)
                elif found.address.choice != binding.address.choice and not _is_at_address(
                    binding, found
                ):
                    self._check_files(binding)

    def _is_ours(self, binding: StoredSourceMatch, stored: Registration) -> bool:
        ours = binding.address.owner(self._context)
        return ours is not None and ours.is_same_project(stored.owner)

    def _may_share(self, binding: StoredSourceMatch, stored: Registration) -> bool:
        """The address of a computed source is another's name, which holds only in its project."""
        is_computed = bool(binding.queries[0].source.sources_read())
        is_ours = not is_computed or self._is_ours(binding, stored)
        return is_ours and _is_at_address(binding, stored)

    def _is_edited(self, binding: StoredSourceMatch, stored: Registration) -> bool:
        is_new_id = binding.address.id and (
            stored.address.id or stored.address.choice != binding.address.choice
        )
        return not is_new_id and _shares_name(binding, stored) and self._is_ours(binding, stored)

    def _is_elsewhere_now(self, binding: StoredSourceMatch, stored: Registration) -> bool:
        is_named = binding.label in binding.address.names
        return is_named and not binding.address.id and self._is_edited(binding, stored)

    def _is_renamed_and_moved(self, binding: StoredSourceMatch, stored: Registration) -> bool:
        if binding.address.id or stored.address.content != binding.address.content:
            return False
        if not binding.is_of_files:
            return self._is_ours(binding, stored)
        is_gone = not os.path.exists(stored.address.path)  # noqa: PTH110
        is_in_a_copy = not _shares_name(binding, stored) and self._is_like(binding, stored)
        is_related = is_in_a_copy or (is_gone and self._is_ours(binding, stored))
        return is_related and bool(self._held.files(stored.service) & _listed(binding))

    def _is_a_copy(self, binding: StoredSourceMatch, stored: Registration) -> bool:
        return _shares_name(binding, stored) and self._is_like(binding, stored)

    def _is_like(self, binding: StoredSourceMatch, stored: Registration) -> bool:
        """Whether this project, with no name of its own, may be a copy of the one that stored."""
        ours = binding.address.owner(self._context)
        if ours is None or ours.name or binding.address.id or self._is_ours(binding, stored):
            return False
        return ours.shares_products(stored.owner)

    def _stop_at_name(self, binding: StoredSourceMatch, stored: Registration | str) -> str:
        former = stored if isinstance(stored, str) else stored.address.labels[0]
        return (
            f"it looks like '{former}', whose readings are stored, under a new name and address. "
            f"If it is, run: strandline adopt {binding.label} --from {former}. If it is not, give "
            "the source an 'id', such as its address."
        )

    def _stop_at_project(self, binding: StoredSourceMatch, stored: Registration) -> str:
        return (
            f"{stored.owner} keeps readings under the same name, from other files or another "
            f"address. If this is that project, run: strandline adopt {binding.label}. If it is "
            "not, give this project a 'name'."
        )

    def _unregistered(self, find: Callable[[Sequence[StoredSourceMatch]], str | None]) -> None:
        """Bind sources to readings of format 1, which kept all of a folder's under one id."""
        folders: dict[str, list[StoredSourceMatch]] = {}
        for binding in self._open():
            folders.setdefault(binding.queries[0].source.service(), []).append(binding)
        for together in folders.values():
            if not (service := find(together)):
                continue
            listed = self._held.listings(service)
            known = [b for b in together if b.queries[0].source.listing_key(service) in listed]
            for binding in known or together[:1]:
                binding.service, binding.is_entangled = service, len(known) > 1
                if not known and binding.is_of_files and not binding.problem:
                    binding.former_listings = listed
                    self._check_files(binding)

    def _free(self) -> list[str]:
        return [each for each in self._held.unregistered if each not in self._taken()]

    def _stored_at_address(self, together: Sequence[StoredSourceMatch]) -> str | None:
        source = together[0].queries[0].source
        ids = source.service(), source.model_copy(update={"id": None}).service()
        return next((each for each in ids if each in self._free()), None)

    def _stored_by_name(self, together: Sequence[StoredSourceMatch]) -> str | None:
        first, labels = together[0], {query.label for each in together for query in each.queries}
        named = [each for each in self._free() if self._held.labels[each] & labels]
        alike = [each for each in named if bool(self._held.files(each)) == first.is_of_files]
        if not alike or first.address.id:
            return None
        if first.is_of_files:
            listed = {name for binding in together for name in _listed(binding)}
            best = max(alike, key=lambda each: len(self._held.files(each) & listed))
            if self._held.files(best) & listed or not listed:
                return best
        for binding in together:
            binding.problem = stop_at_address(binding)
        return alike[-1]

    def _stored_under_another_name(self, together: Sequence[StoredSourceMatch]) -> str | None:
        first = together[0]
        if not (first.is_of_files and self._free()) or first.address.id:
            return None
        listed = _listed(first)
        for service in (each for each in self._free() if self._held.files(each) & listed):
            for binding in together:
                binding.problem = self._stop_at_name(binding, min(self._held.labels[service]))
            return service
        return None

    def _check_files(self, binding: StoredSourceMatch) -> None:
        """After an edit of a folder or patterns, check that they still list the stored files."""
        source = binding.queries[0].source
        if not isinstance(source, FileSource) or not (stored := self._held.files(binding.service)):
            return
        try:
            listed = {file.name for file in source.files()}
        except Exception as error:
            binding.problem = explain(error)
            return
        if not listed:
            binding.problem = (
                "it matches no file since it was edited. Its readings are kept. Check 'path' and "
                f"'match', or if they are right run: strandline adopt {binding.label}"
            )
            return
        left_out = {name for name in stored - listed if not source.would_list(name)}
        binding.excluded = sorted(left_out if stored & listed else stored)
        why = (
            f"since it was edited it no longer reads {some_of(list(binding.excluded))}, whose "
            "readings are stored. Undo the edit, or keep them beside the new ones with "
            f"'strandline adopt {binding.label}'. Otherwise they are to be deleted."
        )
        removal = guard.Removal("missing", len(stored), len(stored) - len(binding.excluded), why)
        if binding.excluded and not guard.allows(removal, self._context.options):
            binding.problem = guard.refusal(removal)

    def _new_id(self, binding: StoredSourceMatch) -> str:
        used = {*self._taken(), *self._held.labels, *(r.service for r in self._held.registrations)}
        return unused_id(binding, used)


def stop_at_address(binding: StoredSourceMatch, _: Registration | None = None) -> str:
    """The error for a source whose stored readings came from another address."""
    return (
        "its stored readings came from another address, and loading it could double them or mix "
        f"two services. If they are the same readings, run: strandline adopt {binding.label}. If "
        "they are not, give the source an 'id', such as its new address."
    )


def unused_id(binding: StoredSourceMatch, used: Iterable[str]) -> str:
    ids = (
        fingerprint([binding.queries[0].address, n]) if n else binding.queries[0].address
        for n in count()
    )
    return next(each for each in ids if each not in used)


def _has_id(binding: StoredSourceMatch, stored: Registration) -> bool:
    return bool(binding.address.id) and binding.address.id == stored.address.id


def _is_at_address(binding: StoredSourceMatch, stored: Registration) -> bool:
    has_other_id = binding.address.id and stored.address.id
    return stored.address.exact == binding.address.exact and not has_other_id


def _shares_name(binding: StoredSourceMatch, stored: Registration) -> bool:
    return not set(binding.address.names).isdisjoint(stored.address.names)


def _listed(binding: StoredSourceMatch) -> set[str]:
    source = binding.queries[0].source
    assert isinstance(source, FileSource)
    try:
        return {file.name for file in source.files()}
    except Exception:  # Loading it reports the cause.
        return set()


def bindings(context: Context, *, afresh: bool = False) -> Mapping[str, StoredSourceMatch]:
    """The bindings by `ReadingsQuery.address`. They are found once a run, unless `afresh`."""
    found: dict[str, StoredSourceMatch] = context.once("bindings", dict)
    if afresh or not found:
        matching = _Matching(context, afresh=afresh)
        matching.match()
        found.update(matching.bindings)
    return found


def stored_queries(context: Context) -> list[ReadingsQuery]:
    """`project_queries`, each with the id that its readings are stored under."""
    return bound(project_queries(context.project), context)


def bound(queries: Iterable[ReadingsQuery], context: Context) -> list[ReadingsQuery]:
    """These queries, each with the id that its readings are stored under."""
    of_source = {id(a.source): each for each in bindings(context).values() for a in each.queries}

    def bind(query: ReadingsQuery) -> ReadingsQuery:
        if (binding := of_source.get(id(query.source))) is None:  # It is not the project's.
            return replace(query, service=query.source.service())
        address, former = binding.queries[0].address, tuple(binding.former_listings)
        return replace(query, address=address, service=binding.service, former_listings=former)

    return list(map(bind, queries))


def problem_of(query: ReadingsQuery, context: Context) -> str | None:
    binding = bindings(context).get(query.address)
    return binding.problem if binding else None
