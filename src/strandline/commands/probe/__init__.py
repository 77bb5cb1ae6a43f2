"""`probe`: checks a source step by step, or tries a mosaic on one granule. It publishes nothing."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr

from strandline.commands.probe.outlets import probe_outlets
from strandline.commands.probe.product import ProductProbe, probe_product
from strandline.commands.probe.source import SourceProbe, probe_source
from strandline.core.context import Context, Options
from strandline.core.project import Project
from strandline.errors import ProjectError, explain
from strandline.mosaics.product import Mosaic
from strandline.net.har import as_har
from strandline.net.recorder import recording
from strandline.settings import suggest
from strandline.sources.granule import Period
from strandline.tasks.scratch import scratch_folder

__all__ = ["ProductProbe", "SourceProbe", "probe"]


def probe(
    project: Project,
    name: str,
    *,
    day: date | str | None = None,
    picture: str | os.PathLike[str] | None = None,
    whole: bool = False,
    save: str | os.PathLike[str] | None = None,
) -> ProductProbe | SourceProbe:
    """Check that a source can be reached, listed and fetched, or try a mosaic on one granule.

    A product's `stac_api` and the `notify` addresses are checked too. Their failure or a source's
    is not raised: see `ok` and `steps`. `whole` fetches a large file whole.
    `save` names a HAR file for the requests and replies, without secrets. A probe's limits apply
    to the whole process, so run nothing beside it on another thread.
    """
    try:
        chosen = date.fromisoformat(str(day)) if day else None
    except ValueError:
        raise ProjectError(f"Write the day as 2024-12-31, not '{day}'.") from None
    context = Context(project, Options(period=Period(chosen, chosen) if chosen else None))
    mosaics = {key: each for key, each in project.products.items() if isinstance(each, Mosaic)}
    is_tried = name in mosaics or name in project.sources
    if not (is_tried or getattr(project.products.get(name), "stac_api", None)):
        hint = suggest(name, [*mosaics, *project.sources])
        raise ProjectError(f"'{name}' is no source or mosaic. {hint}")
    found: ProductProbe | SourceProbe
    outcome = "Interrupted."
    with (
        Path(save).open("w", encoding="utf-8") if save else nullcontext() as file,
        scratch_folder(Path(project.scratch or tempfile.gettempdir())) as scratch,
        recording() as recorded,
    ):
        try:
            if name in mosaics:
                drawn = Path(picture or f"probe-{name}.png")
                found = probe_product(mosaics[name], context, scratch, drawn)
            elif is_tried:
                found = probe_source(name, context, scratch, whole=whole)
            else:
                found = SourceProbe([], 0)
            found = replace(found, steps=[*found.steps, *probe_outlets(name, context)])
            outcome = "\n".join("  ".join(row) for row in found.rows())
        except Exception as error:
            outcome = explain(error)
            raise
        finally:
            if file:
                json.dump(as_har(recorded, _secrets_in(project), outcome), file, indent=1)
    return found


def _secrets_in(value: Any) -> Iterator[str]:
    """The passwords and keys that settings hold, at any depth."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        yield from _secrets_in(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _secrets_in(each)
