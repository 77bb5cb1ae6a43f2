"""A day's identity: the settings that decide which quantity it holds, and on which grid."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from strandline.core.receipts import receipts
from strandline.errors import StoreError
from strandline.errors.masking import unexpanded
from strandline.settings import fingerprint, is_url
from strandline.sources.files import Files

if TYPE_CHECKING:
    from strandline.core.context import Context
    from strandline.core.project import Project
    from strandline.mosaics.cog_metadata import CogMetadata
    from strandline.mosaics.product import Mosaic

Identity = dict[str, Any]
"""The settings of the quantity, grid and period, and under `choice` those that picked the files."""

_VALIDITY = {"read.nodata", "read.crs", "read.dem", "read.overviews"}
"""Settings that correct which pixels count or where they lie, and do not change the quantity."""


def of_settings(settings: Mapping[str, Any]) -> Identity:
    """Return the part of a mosaic's pixel settings that belongs to its identity."""
    keys = {key for key in settings if key.startswith(("read.", "grid."))} - _VALIDITY
    keys |= {"period", "area"} & settings.keys()
    if settings.get("overlap") in ("count", "sum"):  # The other rules keep the quantity.
        keys.add("overlap")
    return {key: settings[key] for key in sorted(keys)}


def of_metadata(metadata: CogMetadata) -> Identity:
    """Return the identity of a stored COG. One of format 1 has no `choice`."""
    choice = {} if metadata.choice is None else {"choice": metadata.choice}
    return of_settings(metadata.settings) | choice


def choice_of(product: Mosaic, project: Project) -> dict[str, Any]:
    """The settings that pick a mosaic's files: `match` can turn VV into VH."""
    source = project.granule_sources(product.source)[0]
    match = getattr(product.read, "match", None)
    choice = {f"source.{key}": value for key, value in source.choice().items()}
    if isinstance(source, Files):
        choice["source.path"] = _folder_name(source.path, project)
    if product.read.inputs:
        choice["read.inputs"] = product.read.inputs
    return choice | ({"read.match": match} if match else {})


def _folder_name(path: str, project: Project) -> str:
    """Return a source folder's name, as it counts in an identity."""
    if project.origin and not is_url(path):
        path = os.path.relpath(path, project.origin.root)
    return undated_name(unexpanded(path), "#")


def undated_name(path: str, placeholder: str) -> str:
    """Return a path's last part without dates: a project may move, or have a folder a year."""
    return re.sub(r"\d{4,}", placeholder, re.split(r"[/\\]", path.rstrip("/\\"))[-1])


def declared(product: Mosaic, project: Project) -> Identity:
    """Return the identity that a day would have if it were built now."""
    return of_settings(product.pixel_settings()) | {"choice": choice_of(product, project)}


def changed_settings(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Return a phrase for each setting that differs, with its old and new value."""

    def shown(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.10g}"
        return "the default" if value is None else str(value)

    keys = sorted(key for key in {*before, *after} if before.get(key) != after.get(key))
    return [
        f"{key} changed from {shown(before.get(key))} to {shown(after.get(key))}" for key in keys
    ]


def differences(before: Identity, after: Identity) -> list[str]:
    """Describe how two identities differ. Choices count only if both are known."""
    is_known = "choice" in before and "choice" in after

    def flat(identity: Identity) -> dict[str, Any]:
        return of_settings(identity) | (identity["choice"] if is_known else {})

    return changed_settings(flat(before), flat(after))


def is_another_grid(before: Identity, after: Identity) -> bool:
    """Whether two identities give different values for the same grid setting, or the period."""
    if before.get("period") != after.get("period"):
        return True
    return any(before[k] != after[k] for k in before.keys() & after if k.startswith("grid."))


class IdentityHistory:
    """The earlier identities of a mosaic that count as the quantity it declares now.

    They are kept in a receipt. If that is lost, the plan stops and asks the user again.
    """

    def __init__(self, name: str, product: Mosaic, context: Context) -> None:
        self.declared = declared(product, context.project)
        self._name, self._receipts = name, receipts(context, "quantities", in_database=False)
        self._stored: dict[str, Any] | None = None
        self._learned: dict[str, Any] = {}

    def _known(self, key: str) -> Any:
        if self._stored is None:
            self._stored = {}
            with suppress(StoreError):
                self._stored = self._receipts.get(self._name) or {}
        return self._learned.get(key, self._stored.get(key))

    @property
    def lacks_first_choice(self) -> bool:
        return self._known("first_choice") is None

    def doubt_first_choice(self) -> None:
        """Note that days with no recorded choice were picked by another pattern than today's."""
        self._learned["first_choice"] = self.declared["choice"] | {"match": "an earlier pattern"}

    def _completed(self, stored: Identity) -> Identity:
        """Give an identity with no choice the one that was declared when such days were met."""
        if "choice" in stored:
            return stored
        if self.lacks_first_choice:
            self._learned["first_choice"] = self.declared["choice"]
        return stored | {"choice": self._known("first_choice")}

    def differences(self, stored: Identity) -> list[str]:
        """How a stored day's quantity or grid differs from what is declared."""
        stored = self._completed(stored)
        found = differences(stored, self.declared)
        pair = {fingerprint(stored), fingerprint(self.declared)}
        return [] if found and pair <= set(self._known("same") or ()) else found

    def has_other_choice(self, stored: Identity) -> bool:
        """Whether a stored day's files were picked as another quantity's."""
        is_other = self._completed(stored)["choice"] != self.declared["choice"]
        return is_other and bool(self.differences(stored))

    def accept(self, identities: Iterable[Identity]) -> None:
        """Count identities as the declared quantity, with those already known to equal them."""
        same = {fingerprint(self._completed(each)) for each in identities}
        same.add(fingerprint(self.declared))
        earlier = set(self._known("same") or ())
        self._learned["same"] = sorted(same | earlier if same & earlier else same)

    def save(self, name: str | None = None) -> None:
        """Store what has been learned; or, under another product's `name`, all that is known."""
        if self._learned or name:
            known = {key: self._known(key) for key in ("first_choice", "same")}
            self._receipts.put(name or self._name, known)


def history_of(name: str, product: Mosaic, context: Context) -> IdentityHistory:
    """Return the run's one history of a mosaic, so that a cube sees what the mosaic found."""
    return context.once(("lineage", name), lambda: IdentityHistory(name, product, context))
