"""Paths into JSON, such as `geometry.coordinates.0`, and the records that they find in a reply."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from strandline.settings import suggest

_MOST_KEYS_SHOWN = 30


class MismatchError(Exception):
    """A reply is not as declared. The client adds the address, and removes secrets from `found`."""

    def __init__(self, key: str, problem: str, found: Any, advice: str = "") -> None:
        super().__init__(key, problem)
        self.key, self.problem, self.found, self.advice = key, problem, found, advice


class Record(NamedTuple):
    """An object in a reply, and the way to it."""

    value: Any
    parents: tuple[Any, ...] = ()
    """The objects that enclose it, the outermost first."""
    keys: tuple[str, ...] = ()
    """The key that each `*` stood for."""


@dataclass(frozen=True, slots=True)
class JsonPath:
    """A parsed path, and the key of the declaration that gave it."""

    key: str
    text: str
    steps: tuple[str, ...]
    is_optional: bool

    @classmethod
    def parse(cls, key: str, text: str) -> Self:
        bare = text.removesuffix("?")
        steps = (step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", bare))
        return cls(key, text, tuple(steps) if bare else (), bare != text)

    def of_parameter(self, name: str) -> Self:
        """The path with a parameter's name in place of `{parameter}`."""
        steps = tuple(step.replace("{parameter}", name) for step in self.steps)
        return replace(self, text=self.text.replace("{parameter}", name), steps=steps)

    def find(self, record: Record) -> Any:
        """What the path leads to. A null on the way gives None, and an absent key is an error."""
        at, depth = record.value, 0
        for step in self.steps:
            if type(at) is dict and step in at:
                at = at[step]
            elif at is None:
                return None
            elif step == "^" and depth < len(record.parents):
                at, depth = record.parents[-1 - depth], depth + 1
            elif re.fullmatch(r"\$[1-9]", step) and int(step[1]) <= len(record.keys):
                at = record.keys[int(step[1]) - 1]
            elif isinstance(at, list) and step.isdecimal() and int(step) < len(at):
                at = at[int(step)]
            elif isinstance(at, list) and "=" in step:
                name, _, wanted = step.partition("=")
                objects = (each for each in at if isinstance(each, dict))
                at = next((each for each in objects if as_text(each.get(name)) == wanted), None)
            elif self.is_optional:
                return None
            else:
                raise self._lacking(step, at)
        return at

    def text_in(self, record: Record) -> str | None:
        """The single value that the path leads to, as text. A list of flags is joined."""
        found = self.find(record)
        if type(found) is str:
            return found.strip() or None
        is_flags = isinstance(found, list) and self.key.endswith(".qualifier")
        if is_flags and all(isinstance(each, str) for each in found):
            return "; ".join(found) or None
        if isinstance(found, dict | list):
            problem = f"is '{self.text}', which holds several values"
            raise MismatchError(self.key, problem, found, "Add the key or position of one.")
        return as_text(found)

    def records(self, body: Any) -> list[Record]:
        """The objects that the path leads to. It goes through every item of a list on the way."""
        return list(self._walk(Record(body), self.steps))

    def outer_items(self, body: Any) -> list[Any]:
        """The first list on the path: the items that a service counts when it pages."""
        for step in self.steps:
            if isinstance(body, dict):
                body = list(body.values()) if step == "*" else body.get(step)
        return body if isinstance(body, list) else [body] if body else []

    def _walk(self, record: Record, steps: tuple[str, ...]) -> Iterator[Record]:
        at, parents, keys = record
        if isinstance(at, list):
            for each in at:
                yield from self._walk(Record(each, parents, keys), steps)
        elif not isinstance(at, dict):
            if not (at is None and self.is_optional):
                problem = f"is '{self.text}', which does not lead to objects"
                raise MismatchError(self.key, problem, parents[-1] if parents else at)
        elif not steps:
            yield record
        elif steps[0] == "*":
            for key, each in at.items():
                yield from self._walk(Record(each, (*parents, at), (*keys, key)), steps[1:])
        elif steps[0] in at:
            yield from self._walk(Record(at[steps[0]], (*parents, at), keys), steps[1:])
        elif not (self.is_optional and (parents or not at)):  # At the top, it may be an error.
            raise self._lacking(steps[0], at)

    def _lacking(self, step: str, at: Any) -> MismatchError:
        advice = ""
        if isinstance(at, dict) and at:
            advice = suggest(step, at)
            if advice.startswith("Choose"):
                advice = suggest(step, list(at)[:_MOST_KEYS_SHOWN])
        return MismatchError(self.key, f"is '{self.text}', but there is no '{step}'", at, advice)


def as_text(value: Any) -> str | None:
    """A JSON value as text, with no `.0` on an id that the service keeps as a double."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)
