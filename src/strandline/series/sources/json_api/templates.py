"""Fills the placeholders of a route, such as `{site}` and `{start:unix}`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

PLACEHOLDER = re.compile(r"\{(\w+)(?::([^{}]*))?\}")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICKS = {"unix": timedelta(seconds=1), "unix_ms": timedelta(milliseconds=1)}


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """A query or a body with its placeholders filled, less the keys for which there is no value."""
    if isinstance(template, dict):
        each = {key: filled(value, values) for key, value in template.items()}
        return {key: value for key, value in each.items() if value is not None}
    if isinstance(template, list):
        return [filled(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if any(values.get(name) is None for name, _ in PLACEHOLDER.findall(template)):
        return None
    if template == "{sites:list}":
        return values["sites"]
    return PLACEHOLDER.sub(lambda found: _text(found, values), template)


def filled_path(template: str, values: Mapping[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda found: quote(_text(found, values), safe=","), template)


def _text(found: re.Match[str], values: Mapping[str, Any]) -> str:
    name, form = found.groups("")
    value = values.get(name)
    if isinstance(value, list):
        return json.dumps(value) if form == "json" else ",".join(value)
    if not isinstance(value, datetime):
        return "" if value is None else str(value)
    if form in TICKS:
        return str((value - EPOCH) // TICKS[form])
    if not form:
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    # Such a bound may be in whole days, in local time, and not included.
    padded = value + timedelta(days=-1 if name == "start" else 2)
    return min(padded, values.get("latest") or padded).strftime(form)
