"""The few types that a column can have, and how they widen."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pyarrow as pa

ColumnType = Literal[
    "empty", "bool", "int", "float", "text", "date", "time", "timestamp", "timestamptz",
    "binary", "json",
]  # fmt: skip
"""`empty` is a column with no value at all, which any other type can take over."""


def widen(one: ColumnType, other: ColumnType) -> ColumnType:
    """The narrowest type that holds the values of both.

    Integers beyond 2^53 do not survive as `float`: whoever converts them must check.
    """
    if one == other or other == "empty":
        return one
    if one == "empty":
        return other
    if {one, other} == {"int", "float"}:
        return "float"
    if {one, other} == {"date", "timestamp"}:
        return "timestamp"
    return "text"


@cache
def arrow_type(kind: ColumnType) -> pa.DataType:
    """How a type is held in a batch. JSON is its text, and times are in microseconds."""
    import pyarrow as pa

    return {
        "empty": pa.null(),
        "bool": pa.bool_(),
        "int": pa.int64(),
        "float": pa.float64(),
        "text": pa.string(),
        "date": pa.date32(),
        "time": pa.time64("us"),
        "timestamp": pa.timestamp("us"),
        "timestamptz": pa.timestamp("us", "UTC"),
        "binary": pa.binary(),
        "json": pa.string(),
    }[kind]
