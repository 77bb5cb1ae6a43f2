"""Turns a project that is given as a dict into the YAML of a project file."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import yaml

from strandline.core.project.document import MAX_DEPTH
from strandline.core.project.origin import DICT_NAME
from strandline.errors import ProjectError
from strandline.settings.validation import Keys


def as_yaml(content: Mapping[str, Any]) -> bytes:
    """The project file that says the same, so that both are expanded, checked and packed alike."""
    return yaml.safe_dump(_plain(content, ()), sort_keys=False).encode()


def _plain(value: Any, keys: Keys) -> Any:
    """A value as dicts, lists, text and None."""
    if len(keys) > MAX_DEPTH:
        raise ProjectError(f"{DICT_NAME} is nested more than {MAX_DEPTH} deep, or holds itself.")
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers, such as a frame's total_bounds.
        value = value.tolist()
    match value:
        case None:
            return None
        case Mapping():
            return {str(key): _plain(each, (*keys, key)) for key, each in value.items()}
        case list() | tuple():
            return [_plain(each, (*keys, place)) for place, each in enumerate(value)]
        case bool():
            return str(value).lower()
        case str() | numbers.Number():
            return str(value)
        case os.PathLike():
            return os.fsdecode(value)
        case date():
            return value.isoformat()
        case timedelta():
            return f"{value / timedelta(days=1):.12f}".rstrip("0").rstrip(".") + "d"
    raise ProjectError(
        f"{DICT_NAME}: {'.'.join(map(str, keys))}: cannot be a {type(value).__name__}. "
        "Give text, a number, a path, a date, a list or a dict."
    )
