"""The names of a cube's chunks.

Zarr has four ways to spell a chunk's key. Generations of a cube take them in turn, so the next one
can be laid beside the one that is being read, and a reader of an old one never meets its chunks.
"""

from __future__ import annotations

import re
from typing import Any

ENCODINGS = (("default", "/"), ("v2", "/"), ("default", "."), ("v2", "."))
_SHARD = re.compile(r"(\w+)/(c[./])?(\d+)([./])(\d+(?:\4\d+)+)")


def encoding(generation: int) -> dict[str, Any]:
    """Return the Zarr `chunk_key_encoding` of a generation."""
    name, separator = ENCODINGS[generation % len(ENCODINGS)]
    return {"name": name, "configuration": {"separator": separator}}


def chunk_key(generation: int, array: str, *index: int) -> str:
    name, separator = ENCODINGS[generation % len(ENCODINGS)]
    return f"{array}/{separator.join(['c'] * (name == 'default') + list(map(str, index)))}"


def parse_shard(key: str) -> tuple[str, int, tuple[int, ...]] | None:
    """Return a shard's array, its place in ENCODINGS and its index; None for any other key."""
    if not (found := _SHARD.fullmatch(key)):
        return None
    array, prefix, slot, separator, rest = found.groups()
    turn = ENCODINGS.index(("default" if prefix else "v2", separator))
    return array, turn, (int(slot), *map(int, rest.split(separator)))


def coordinate_keys(generation: int) -> set[str]:
    return {chunk_key(generation, array, 0) for array in ("time", "band", "y", "x")}
