"""Finds secrets that are written in a project file, before any of it is copied elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from strandline.errors import ProjectError
from strandline.settings.validation import Keys

_SECRET_KEY = re.compile(r"password|passwd|token|api_?key", re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    r"""
      ://[^/@\s:]*:([^/\s]+)@                     # A password in an address
    | https?://([^/@\s:]+):?@                     # A token in place of its user
    | [?&;](?:[\w-]*(?:password|token|secret|signature|[_-]key)|(?:api)?key|sig)=([^&\s]+)
    | (?:^|\s)password=(\S+)                      # libpq's other spelling
    """,
    re.IGNORECASE | re.VERBOSE,
)


def refuse_secrets(content: dict[str, Any], file: str, fate: str) -> None:
    """Raise a ProjectError if part of a project file spells out a secret.

    `content` has each `${NAME}` unexpanded. `fate` ends the sentence "which would ...".
    """
    for keys, text in _texts(content, ()):
        is_secret = _SECRET_KEY.fullmatch(str(keys[-1])) or keys[0] == "notify"
        suspects = [text] if is_secret else []
        suspects += map("".join, _SECRET_IN_TEXT.findall(text))
        if any(each and "${" not in each for each in suspects):
            raise ProjectError(
                f"{file}: {'.'.join(map(str, keys))} holds a secret, which would {fate}. "
                "Write it as ${NAME}, and set that variable where the work is done."
            )


def _texts(value: Any, keys: Keys) -> Iterator[tuple[Keys, str]]:
    """Every string in nested mappings and lists, with the keys that lead to it."""
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, (*keys, key))
