"""Globs over relative paths, as a `match` key means them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from strandline.errors import ProjectError

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def compile_globs(globs: str | Iterable[str]) -> re.Pattern[str]:
    """A regex that matches the relative paths that any of the globs does, in any letter case.

    A glob with no slash matches the last part of a path; one with slashes, the whole path.
    """
    return _compiled((globs,) if isinstance(globs, str) else tuple(globs))


@lru_cache(256)
def _compiled(globs: tuple[str, ...]) -> re.Pattern[str]:
    patterns = [
        _translate(glob.removeprefix("./").strip("/") if "/" in glob.rstrip("/") else f"**/{glob}")
        for glob in globs
    ]
    return re.compile(rf"\A(?:{'|'.join(patterns)})\Z", re.IGNORECASE | re.DOTALL)


def _translate(glob: str) -> str:
    parts = []
    for token in re.findall(r"\*\*/?|\[!?[^]/!][^]/]*]|\{[^{}]*,[^{}]*}|.", glob.rstrip("/"), re.S):
        if token in _WILDCARDS:
            parts.append(_WILDCARDS[token])
        elif len(token) == 1:
            parts.append(re.escape(token))
        elif token[0] == "{":
            parts.append(f"(?:{'|'.join(map(_translate, token[1:-1].split(',')))})")
        else:
            members = re.sub(r"(?s)(.)(?:-(.))?", _member, token[1:-1].removeprefix("!"))
            parts.append(f"[^/{members}]" if token[1] == "!" else f"[{members}]")
    return "".join(parts)


def _member(found: re.Match[str]) -> str:
    """The regex for a character, or a range of them, between a glob's brackets."""
    first, last = found[1], found[2] or found[1]
    if first > last:
        raise ProjectError(f"the range {found[0]} of a glob runs backwards. Write {last}-{first}.")
    return f"{re.escape(first)}-{re.escape(last)}"
