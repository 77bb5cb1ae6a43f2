"""Pydantic's findings as sentences that say where a setting is wrong, and what to do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from strandline.errors import ProjectError
from strandline.settings import Settings, suggest

Keys: TypeAlias = tuple[str | int, ...]
"""The way from the top of a project to one of its values."""

S = TypeVar("S", bound=Settings)


def checked(kind: type[S], content: Mapping[str, Any], lead: str = "") -> S:
    """Settings that come from no project file. Each fault gets a line that starts with `lead`."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        lines = (f"{lead}{'.'.join(map(str, keys))}: {what}" for keys, what in problems(error))
        raise ProjectError("\n".join(lines)) from None


def problems(error: ValidationError) -> list[tuple[Keys, str]]:
    """Each fault's place and a sentence about it."""
    return [
        ((*details["loc"], *details.get("ctx", {}).get("keys", ())), _sentence(details))
        for details in error.errors()
    ]


def _sentence(details: ErrorDetails) -> str:
    kind, context = details["type"], details.get("ctx", {})
    if kind == "invalid":
        return details["msg"]
    if kind == "missing":
        return "is required. Add it."
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return f"cannot be '{details['input']}'. {suggest(details['input'], choices)}"
    if kind in ("dict_type", "model_type"):
        return "should be a block of 'key: value' pairs."
    if kind.startswith("date_"):
        return "should be a date, written as 2024-12-31."
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return f"{message[0].lower()}{message[1:]}."
