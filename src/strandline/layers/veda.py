"""The JSON configs of VEDA's vector ingest, as projects."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Unpack

from pydantic import Field, field_validator

from strandline.core.project import Project
from strandline.core.project.cloudfront import Distribution
from strandline.errors import ProjectError
from strandline.layers.ogr_flags import layer_settings
from strandline.layers.options import LayerOptions
from strandline.layers.product import Layer
from strandline.layers.single_project import PathLike, one_layer
from strandline.layers.table_config import TableConfig
from strandline.settings import Settings, invalid
from strandline.settings.validation import checked
from strandline.sources.files import Files

_LARGEST_CONFIG = 1 << 16
_FIRE_SETTINGS = {
    "table_template": "eis_fire_{}",
    "key": "primarykey",
    "indexes": ["t", "region"],
    "geometry_column": "geometry",
    "geometry_type": "Geometry",
    # The files' CRS has no exact shift to WGS 84, and fires are mapped from pixels of 375 m.
    "allow_coarse_datum": True,
}


class VedaLayer(Layer):
    """The layer that a VEDA config stands for."""

    table_config: TableConfig | None = Field(None, description="Applied after the load.")

    def after_load(self) -> TableConfig | None:
        return self.table_config


class FireLayer(VedaLayer):
    """The fire layers under EIS/. Files are named LAYER_REGION, and each layer has a table."""

    region_column = "region"
    assumed_crs = "EPSG:2163"

    def name_in_template(self, file: str) -> str:
        return super().name_in_template(file).rsplit("_", 1)[0]


class VedaConfig(Settings):
    """A VEDA config. An empty value stands for the default, as it does there."""

    bucket: str = Field(description="The S3 bucket that holds the files.")
    prefix: str = Field("", description="How the files' keys begin.")
    filename_regex: str = Field("", description="Matched from the start of the whole key.")
    collection: str = Field("", description="The table for all files. Empty: one table a file.")
    id_template: str = Field("{}", description="With no collection: {} is the file's name.")
    extra_flags: tuple[str, ...] = Field(
        ("-overwrite", "-progress"), description="Arguments of ogr2ogr."
    )
    x_possible: str = Field("", description="Candidates for the column of longitudes.")
    y_possible: str = Field("", description="Candidates for the column of latitudes.")
    source_projection: str = Field("", description="The CRS of the files.")
    target_projection: str = Field("", description="The CRS of the tables. Default: EPSG:4326.")
    invalidate_cloudfront: bool = Field(True, description="Purge CloudFront after a change.")
    table_config: TableConfig | None = Field(None, description="Indexes and statistics.")
    schedule: str | None = Field(None, description="A cron line, for a DAG made from the config.")
    dag: str = Field("veda_ingest_vector", description="VEDA's pipeline for the config.")
    vector: Any = Field(None, description="No effect.")
    discovery: Any = Field(None, description="No effect.")
    datetime_range: Any = Field(None, description="No effect.")
    id_regex: Any = Field(None, description="No effect.")

    @field_validator("filename_regex")
    @classmethod
    def _is_a_regex(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise invalid(f"is not a regular expression: {error}.") from None
        return pattern

    @field_validator("dag")
    @classmethod
    def _is_for_vectors(cls, dag: str) -> str:
        if "vector" not in dag:
            raise invalid(f"is {dag}, but only the configs of veda_ingest_vector can be loaded.")
        return dag

    @property
    def is_fire(self) -> bool:
        """Whether VEDA loads the files as fire layers, with no regard to the other keys."""
        return self.prefix.startswith("EIS/")

    def source(self) -> VedaObjects:
        folder = f"s3://{self.bucket}/{self.prefix.rpartition('/')[0]}".rstrip("/")
        return VedaObjects(
            type="files", path=folder, prefix=self.prefix, key_regex=self.filename_regex
        )

    def settings(self) -> dict[str, Any]:
        """The layer's settings. The flags come last on VEDA's command line, so they win."""
        common = {
            "invalidate_cloudfront": self.invalidate_cloudfront,
            "table_config": self.table_config,
        }
        schema = self.table_config and self.table_config.schema_name
        if self.is_fire:
            return _FIRE_SETTINGS | common | {"schema": schema}
        keys = {
            "-nln": self.collection,
            "-s_srs": self.source_projection,
            "-t_srs": self.target_projection,
        }
        flags = [word for flag, value in keys.items() if value for word in (flag, value)]
        for axis, names in (("X", self.x_possible), ("Y", self.y_possible)):
            flags += ["-oo", f"{axis}_POSSIBLE_NAMES={names}"] if names else []
        target = self.target_projection or "EPSG:4326"
        settings = layer_settings(flags) | layer_settings(self.extra_flags, target)
        if schema and settings.setdefault("schema", schema).lower() != schema.lower():
            raise ProjectError(f"SCHEMA is not the schema of table_config, {schema}. Keep one.")
        if "table" not in settings:
            # VEDA formats the template, so one with no {} names a single table.
            settings["table_template" if "{}" in self.id_template else "table"] = self.id_template
        return settings | common


class VedaObjects(Files):
    """The S3 objects that a VEDA config selects. Its prefix may end in the middle of a name."""

    is_of_load: ClassVar[bool] = True

    prefix: str = Field(description="How the whole key begins.")
    key_regex: str = Field(description="Matched from the start of the whole key.")

    def _matcher(self) -> Callable[[str], object]:
        folder = self.prefix[: self.prefix.rfind("/") + 1]
        match = re.compile(self.key_regex).match
        return lambda path: (folder + path).startswith(self.prefix) and match(folder + path)

    def matches(self, path: str) -> bool:
        """Always False: as in VEDA, a table that no listed file goes into is left alone."""
        return False


def read_config(path: PathLike) -> dict[str, Any] | None:
    """A file's content if it is a VEDA config, and None if it may be GeoJSON."""
    file = Path(path)
    if file.suffix.lower() != ".json" or not file.is_file():
        return None
    if file.stat().st_size > _LARGEST_CONFIG:
        return None
    content = file.read_bytes()
    try:
        found = json.loads(content)
    except ValueError as error:
        if b'"bucket"' in content and b'"Feature' not in content:
            raise ProjectError(f"{path} is not valid JSON: {error}. Correct it.") from None
        return None
    is_config = (
        isinstance(found, dict)
        and not found.keys() & {"features", "geometry", "geometries", "coordinates"}
        and found.keys() & VedaConfig.model_fields.keys()
    )
    return found if is_config else None


def veda_project(
    config: PathLike | Mapping[str, Any],
    *,
    database: PathLike | None = None,
    cloudfront: str | Distribution | Mapping[str, object] | None = None,
    **settings: Unpack[LayerOptions],
) -> Project:
    """The project that a VEDA config stands for: one layer, ready for `plan` or `run`.

    `config` is a file or its content. `cloudfront` is as in a project file, and defaults to
    CLOUDFRONT_DISTRIBUTION_ID. `settings` are a layer's, and win over the config.
    """
    where = "the config" if isinstance(config, Mapping) else os.fspath(config)
    content = config if isinstance(config, Mapping) else read_config(config)
    if content is None:
        raise ProjectError(f"{where} is not a VEDA config: a .json file that names a 'bucket'.")
    given = {key: value for key, value in content.items() if value not in (None, "", {})}
    parsed = checked(VedaConfig, given, f"{where}: ")
    try:
        declared = parsed.settings()
    except ProjectError as error:
        raise ProjectError(f"{where}: extra_flags: {error}") from None
    if settings.keys() & {"table", "table_template"}:
        declared = {key: v for key, v in declared.items() if key not in ("table", "table_template")}
    if settings.get("key"):
        declared.pop("mode", None)
    kind = FireLayer if parsed.is_fire else VedaLayer
    return one_layer(parsed.source(), {**declared, **settings}, database, cloudfront, kind=kind)
