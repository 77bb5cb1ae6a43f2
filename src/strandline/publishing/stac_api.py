"""Keeps a product's items and collection in step with a STAC API, from what the API holds.

Each document that is sent names its origin: the public address of its JSON in the store. Only a
document whose origin lies in this product's folder is ever replaced or deleted. A copy of the
project has the same origins, so a receipt also lists the items that this store has sent.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import quote

from strandline.core import guard, stac
from strandline.core.findings import Finding, Inspection
from strandline.core.node import Node
from strandline.core.plan import Plan
from strandline.core.receipts import Receipts, receipts
from strandline.errors import StoreError, StrandlineError, explain
from strandline.settings import fingerprint, is_url
from strandline.tasks import Outcome, Task, counted, some_of

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.status_line import StatusLine
    from strandline.publishing.settings import StacApi
    from strandline.publishing.stac_client import StacClient

Document = dict[str, Any]

ORIGIN, DIGEST = "strandline:origin", "strandline:digest"


@dataclass(frozen=True, slots=True)
class Catalogue:
    """A product's STAC as the store holds it, with the collection as it is to be sent."""

    url: str
    collection: Document
    items: dict[str, tuple[str, str]]
    """Each item's store key and digest, by id."""

    @property
    def digest(self) -> str:
        return fingerprint([self.url, self.collection, self.items])


@dataclass(slots=True)
class Changes:
    """What would bring an API in step with a catalogue."""

    collection: str = ""
    """`add`, `replace`, or nothing if it is current or another's."""
    add: list[str] = field(default_factory=list)
    replace: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    """The product's items that are in the API now."""
    is_barred: bool = False
    """Whether nothing may be written, since another store seems to publish as this one."""

    def __str__(self) -> str:
        items = {"add": self.add, "replace": self.replace, "delete": self.delete}
        parts = [f"{verb} {counted(len(ids), 'item')}" for verb, ids in items.items() if ids]
        return ", ".join(parts + [f"{self.collection} the collection"] * bool(self.collection))


class StacApiPublisher(Node):
    """Publishes the collection at a store key with its items, or the one item at that key."""

    type = "stac_api"
    uses_database = False
    runs_on_planner: ClassVar[bool] = True

    def __init__(self, api: StacApi, key: str, keep: int | None = None) -> None:
        self.api, self.key, self.keep = api, key, keep

    def uses_store(self, name: str) -> bool:
        return True

    def logins(self) -> Iterable[str]:
        usual = "STAC_API_TOKEN", "STAC_API_USERNAME", "STAC_API_PASSWORD"
        return [self.api.secret] if self.api.secret else usual

    @classmethod
    def plan(cls, nodes: Mapping[str, Self], plan: Plan) -> None:
        for name, node in nodes.items():
            after = plan.ids_for(name)
            if not after and any(error.product == name for error in plan.errors):
                continue
            if reason := "its items may change" if after else node._why(name, plan.context):
                key = node.api.collection or name
                plan.tasks.append(Task((name,), "publish", key, reason, after=after, part=cls.type))

    def _why(self, name: str, context: Context) -> str | None:
        try:
            if not (catalogue := self._catalogue(name, context)):
                return None
            changes = self._changes(name, catalogue, self._client(name), context)
        except StrandlineError as error:
            # The task fails in its turn. An error of the plan would count against the product.
            return f"cannot be compared: {explain(error)}"
        is_noted = self._noted(name, context).get("digest") == catalogue.digest
        reason = str(changes) or " ".join(changes.refusals)
        return reason or (None if is_noted else "is not known to be current")

    @classmethod
    def execute(cls, nodes: Mapping[str, Self], task: Task, context: Context) -> list[Outcome]:
        [(name, node)] = nodes.items()
        with context.store.lock(f"stac-api-{name}"):
            return [node._publish(name, context)]

    def _publish(self, name: str, context: Context) -> Outcome:
        if not (catalogue := self._catalogue(name, context)):
            return Outcome(name, "skipped", "there are no items to publish")
        client = self._client(name)
        changes = self._changes(name, catalogue, client, context)
        if changes.is_barred:
            return Outcome(name, "failed", " ".join(changes.refusals))
        self._note(name, None, [*catalogue.items, *changes.held], context)
        if changes.collection == "add":
            client.create(client.collection, catalogue.collection)
        for id_ in sorted([*changes.add, *changes.replace]):
            item, url = self._item(name, *catalogue.items[id_], context), client.item(id_)
            if id_ in changes.replace:
                client.replace(url, item)
            elif not client.create(url, item):
                # Either a reply was lost and the request repeated, or another got in first.
                said = (client.get(url) or {}).get("properties", {})
                if said.get(DIGEST) != item["properties"][DIGEST]:
                    raise StrandlineError(f"{url} was made by another meanwhile. Run again.")
        for id_ in changes.delete:
            client.delete(client.item(id_))
        if changes.collection == "replace":
            client.replace(client.collection, catalogue.collection)
        if changes.refusals:
            return Outcome(name, "failed", " ".join(changes.refusals))
        self._note(name, catalogue.digest, catalogue.items, context)
        if not str(changes):
            return Outcome(name, "skipped", "no item changed")
        is_local = self._address("", context).startswith("file:")
        note = "Its hrefs are local files. Set 'public_url' to where the store is served."
        return Outcome(name, "done", str(changes), (note,) * is_local, client.collection)

    def status(self, name: str, line: StatusLine, context: Context) -> None:
        if not (catalogue := self._catalogue(name, context)):
            return
        noted = self._noted(name, context)
        if noted.get("digest") != catalogue.digest:
            line.state, line.message = "behind", "does not show the current items"
        else:
            line.count, line.unit = len(catalogue.items), "item"
            line.record_newest(datetime.fromisoformat(noted["time"]))

    def verify(self, name: str, inspection: Inspection) -> None:
        context = inspection.context
        if not (catalogue := self._catalogue(name, context)):
            return
        changes = self._changes(name, catalogue, self._client(name), context)
        if str(changes) or changes.refusals:
            problem = f"its STAC API is out of step{f': {changes}' * bool(str(changes))}."
            command, advice = ("run", name, "--only"), " ".join(changes.refusals)
            inspection.findings.append(Finding(name, problem, command, advice=advice))

    def probe(self, name: str, context: Context) -> str:
        client = self._client(name)
        client.require_transactions()
        if (held := client.get(client.collection)) is None:
            state = "will be made"
        elif str(held.get(ORIGIN)).startswith(tuple(self._folders(name, context))):
            state = "is this product's"
        else:
            state = "is another's, and will take our items"
        return f"it has transactions; {client.collection} {state}. Only a run tries writing"

    def _client(self, name: str) -> StacClient:
        from strandline.publishing.stac_client import StacClient

        return StacClient(self.api, self.api.collection or name)

    def _address(self, key: str, context: Context) -> str:
        """The absolute address of a store key."""
        if self.api.public_url:
            return f"{self.api.public_url}/{quote(key)}"
        href = context.store.href(key)
        return href if is_url(href) else Path(href).as_uri()

    def _catalogue(self, name: str, context: Context) -> Catalogue | None:
        """Read the store's STAC. A collection's links tell each item's version, unopened."""
        if (stored := context.store.get_json(self.key)) is None:
            return None
        folder = posixpath.dirname(self.key)
        if stored.get("type") == "Feature":
            versions, stored = {self.key: stored}, _collection_of(stored)
        else:
            links = (each for each in stored["links"] if each["rel"] == "item")
            versions = {posixpath.normpath(f"{folder}/{each['href']}"): each for each in links}
        address = self._address(self.key, context)
        collection = stored | {"id": self.api.collection or name, "links": [], ORIGIN: address}
        items = {
            posixpath.basename(key).removesuffix(".json"): (key, fingerprint([version, address]))
            for key, version in versions.items()
        }
        return Catalogue(self.api.url, collection | {DIGEST: fingerprint(collection)}, items)

    def _item(self, name: str, key: str, digest: str, context: Context) -> Document:
        """Read an item, and make it stand alone. The API adds the links."""
        if (item := context.store.get_json(key)) is None:
            href = context.store.href(key)
            raise StoreError(f"{href} is missing or damaged. Run: strandline run {name}")
        for asset in item["assets"].values():
            target = posixpath.normpath(f"{posixpath.dirname(key)}/{asset['href']}")
            asset["href"] = self._address(target, context)
        item["properties"] |= {ORIGIN: self._address(key, context), DIGEST: digest}
        return item | {"collection": self.api.collection or name, "links": []}

    def _changes(
        self, name: str, catalogue: Catalogue, client: StacClient, context: Context
    ) -> Changes:
        options, wanted = context.options, catalogue.items
        if (held := client.get(client.collection)) is None:
            return Changes("add", sorted(wanted))
        folders, changes = tuple(self._folders(name, context)), Changes()
        if str(held.get(ORIGIN)).startswith(folders):
            is_current = held.get(DIGEST) == catalogue.collection[DIGEST] and not options.force
            changes.collection = "" if is_current else "replace"
        ours, taken = {}, set()
        for item in client.items(["id", f"properties.{ORIGIN}", f"properties.{DIGEST}"]):
            id_, said = item["id"], item.get("properties") or {}
            origin = str(said.get(ORIGIN))
            # The id counts too, since someone's copy of an item keeps its origin.
            if origin.startswith(folders) and origin.endswith(f"/{id_}.json"):
                ours[id_] = said.get(DIGEST)
            elif id_ in wanted:
                taken.add(id_)
        sent = self._noted(name, context).get("items", [])
        if unknown := sorted(ours.keys() - wanted.keys() - set(sent)):
            why = (
                f"the STAC API keeps {counted(len(unknown), 'item')} ({some_of(unknown)}) that "
                "this store has no record of, and is left as it is. Check 'store', and give a copy "
                "of a project its own 'public_url' or 'collection'. They can be deleted."
            )
            removal = guard.Removal("missing", len(ours), len(ours) - len(unknown), why)
            if not guard.allows(removal, options):
                return Changes(refusals=[guard.refusal(removal)], is_barred=True)
        changes.held = list(ours)
        changes.add = sorted(wanted.keys() - ours.keys() - taken)
        changes.replace = [
            id_ for id_ in ours if id_ in wanted and (options.force or ours[id_] != wanted[id_][1])
        ]
        if options.replace_foreign:
            changes.replace += taken
        elif taken:
            changes.refusals.append(
                f"{client.collection} has {some_of(sorted(taken))} from another publisher. Choose "
                "another 'collection', or replace those items with --replace-foreign."
            )
        self._choose_deletions(set(ours), set(wanted), changes, context)
        return changes

    def _choose_deletions(
        self, ours: set[str], wanted: set[str], changes: Changes, context: Context
    ) -> None:
        """Delete what `keep` has pruned, and ask the guard about the rest. Ids sort by day."""
        oldest = min(wanted) if self.keep and len(wanted) >= self.keep else ""
        changes.delete = sorted(id_ for id_ in ours if id_ < oldest)
        staying = ours.difference(changes.delete)
        if not (lost := sorted(staying - wanted)):
            return
        why = (
            f"the STAC API keeps {counted(len(lost), 'item')} ({some_of(lost)}) that the store no "
            "longer has, since so many would go. Check 'store'."
        )
        removal = guard.Removal("restated", len(staying), len(staying) - len(lost), why)
        if guard.allows(removal, context.options):
            changes.delete += lost
        else:
            changes.refusals.append(guard.refusal(removal))

    def _folders(self, name: str, context: Context) -> list[str]:
        """The addresses under which the product's folder is published, and has been."""
        now = f"{self._address(posixpath.dirname(self.key), context)}/"
        return sorted({now, *self._noted(name, context).get("folders", [])})

    def _noted(self, name: str, context: Context) -> Document:
        return _receipts(context).get(name) or {}

    def _note(self, name: str, digest: str | None, items: Iterable[str], context: Context) -> None:
        """Record the address and the items ahead of any write, and the digest after the last."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        receipt = {"folders": self._folders(name, context), "digest": digest, "time": time}
        _receipts(context).put(name, receipt | {"items": sorted(set(items))})


def _receipts(context: Context) -> Receipts:
    return receipts(context, "stac_api", in_database=False)


def _collection_of(item: Document) -> Document:
    """A collection that holds one item."""
    said = item["properties"]
    return {
        "type": "Collection",
        "stac_version": stac.VERSION,
        "title": item["id"],
        "description": said["description"],
        "license": "other",
        "extent": {
            "spatial": {"bbox": [item["bbox"]]},
            "temporal": {"interval": [[said["start_datetime"], said["end_datetime"]]]},
        },
    }
