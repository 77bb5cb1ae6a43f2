"""A project of one layer, made in memory."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping
from typing import Any

from strandline.core.project import Project
from strandline.errors import ProjectError
from strandline.layers.naming import schema_in
from strandline.layers.product import Layer
from strandline.settings.validation import checked
from strandline.sources.files import Files
from strandline.store.database.schema import stored_name

PathLike = str | os.PathLike[str]


def one_layer(
    source: Files,
    settings: Mapping[str, Any],
    database: PathLike | None,
    cloudfront: Any,
    store: PathLike | None = None,
    kind: type[Layer] = Layer,
) -> Project:
    """The project for a `load`: one layer with these settings, on this source."""
    # To overwrite is to replace the table, as in ogr2ogr: no other file's rows stay.
    usual = {"prune": True} if settings.get("mode") == "overwrite" else {}
    layer = checked(kind, {"type": "layer", "source": source, **usual, **_with_schema(settings)})
    name = re.sub(r"[^\w.-]+", "_", layer.table or "", flags=re.ASCII).strip("_.-")[:100]
    content: dict[str, Any] = {"products": {name or "tables": layer}}
    # There is no store to hold the scratch, and the current folder may be read-only.
    content["scratch"] = tempfile.gettempdir()
    if database is not None:
        content["database"] = os.fspath(database)
    if store is not None:
        content["store"] = os.fspath(store)
    if cloudfront := cloudfront or os.environ.get("CLOUDFRONT_DISTRIBUTION_ID"):
        content["cloudfront"] = cloudfront
    return checked(Project, content)


def _with_schema(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with ogr2ogr's or VEDA's `schema` put at the start of the table's name."""
    settings = dict(given)
    if not (schema := settings.pop("schema", None)):
        return settings
    if not re.fullmatch(r"[\w-]+", schema := stored_name(schema)):
        raise ProjectError(f"'{schema}' cannot name a schema. Use letters, digits and _.")
    key = "table" if settings.get("table") else "table_template"
    name = settings.get(key) or "{}"
    if (named := schema_in(name)) not in (None, schema):
        raise ProjectError(f"The table {name} is not in the schema {schema}. Name only one schema.")
    return settings if named or schema == "public" else settings | {key: f"{schema}.{name}"}
