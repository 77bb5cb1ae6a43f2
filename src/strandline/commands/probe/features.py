"""Probes a service that feeds layers: what it has, and its first few features."""

from __future__ import annotations

from strandline.commands.probe.check import Check, NotTried
from strandline.sources.feature_service import FeatureService, Fields
from strandline.sources.ogc_features import OgcService
from strandline.tasks import counted, some_of

_FEATURES = 10


class FeatureCheck(Check[FeatureService]):
    """Checks a `FeatureService` that feeds layers."""

    _fields: Fields

    def list(self) -> str:
        self._fields, has_geometry = self.source.describe()
        kind = "a layer" if has_geometry else "a table"
        names = f": {some_of([*self._fields])}" if self._fields else ""
        return f"{kind} of {counted(len(self._fields), 'field')}{names}"

    def fetch(self) -> str:
        source = self.source.model_copy(update={"page_size": _FEATURES})
        if not (features := next(source.pages(self._fields, {"outFields": "*"}))["features"]):
            raise NotTried("the service answers, but has no features. Check 'where'.")
        return counted(len(features), "feature")


class OgcCheck(Check[OgcService]):
    """Checks an OGC API Features collection or a WFS, by one small page."""

    _count = 0

    def list(self) -> str:
        page, total = next(self.source.model_copy(update={"page_size": _FEATURES}).pages())
        self._count = len(page["features"])
        names = [*{name: 0 for each in page["features"] for name in each.get("properties") or ()}]
        size = "features that it does not count" if total is None else counted(total, "feature")
        return f"{size}, with {some_of(names)}" if names else size

    def fetch(self) -> str:
        if not self._count:
            raise NotTried("the service answers, but has no features. Check 'params'.")
        return counted(self._count, "feature")
