"""Which of a project file's variables could be secrets, by their names and where they stand."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from strandline.errors import masking

_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|cred|(?:^|_)(?:sig|sas|pw)", re.I)
_SECRET_SETTING = re.compile(r"password|token|api_key|client_secret|notify")
_STORAGE_URL = re.compile(r"(?:s3|gs|az|file|postgres|postgresql)://", re.I)
_URL = re.compile(masking.URL)
_IN_HOST = re.compile(r"\w+://[^/]*")
_CREDENTIAL = re.compile(r"://([^/:@]*)(?::([^/]*))?@|[?&]\w*(?:password|token|key|sig)=([^&]*)")
_FILE = re.compile(r"/[^/?#]+\.[a-z]\w{1,6}(?=[?#]|$)", re.I)
_WORDS = re.compile(r"[a-z]+|(?:[A-Z][a-z]{2,})+")
_NUMBERED = re.compile(r"(?<![A-Za-z0-9])[A-Z]?[a-z]{3,}\d{1,4}(?![A-Za-z0-9])")

SHORTEST_KEY, SHORTEST_PART = 4, 6
"""Shorter values are ordinary: of variables named as secrets, and of all others."""


class Variable(NamedTuple):
    """One `${NAME}` in a project file, with its value."""

    name: str
    value: str

    @property
    def placeholder(self) -> str:
        return f"${{{self.name}}}"

    @property
    def is_key(self) -> bool:
        """Whether the variable's name says that it is a secret, and it holds nothing else."""
        is_named = _SECRET_NAME.search(self.name) is not None
        return is_named and len(self.value) >= SHORTEST_KEY and not _URL.match(self.value)


class Expansion(NamedTuple):
    """One value of a project file, as its literal text and its variables."""

    setting: str
    pieces: Sequence[str | Variable]

    @property
    def text(self) -> str:
        return "".join(each if isinstance(each, str) else each.value for each in self.pieces)


class _Secret(NamedTuple):
    text: str
    variable: Variable
    is_key: bool
    """Whether it is known to be a secret, and does not merely stand where one could."""

    @property
    def is_plain(self) -> bool:
        """Whether the secret could also be an ordinary word in a message."""
        is_word = _WORDS.fullmatch(self.text) and not (self.is_key and len(self.text) > 12)
        return bool(is_word) or len(self.text) < SHORTEST_PART


def register(values: Sequence[Expansion]) -> None:
    """Remember the secrets among a project file's values, for the life of the process."""
    found = [secret for value in values for secret in _secrets(value)]
    if not found:
        return
    # A word that the file also spells out, or uses as a name or a folder, is public.
    public = "\n".join(
        piece if isinstance(piece, str) else piece.value
        for value in values
        for piece in value.pieces
        if isinstance(piece, str) or not _is_sensitive(value)
    )
    for each in found:
        if each.is_key or each.text not in public:
            masking.hide(each.text, each.variable.placeholder, is_plain=each.is_plain)
    for value in values:
        if _URL.match(value.text) and (template := _template(value)) != value.text:
            masking.register_url(value.text, unexpanded=template, without_keys=_keyless(value))


def _is_sensitive(value: Expansion) -> bool:
    return bool(_SECRET_SETTING.fullmatch(value.setting) or _URL.match(value.text))


def _variables(value: Expansion) -> Iterator[tuple[str, Variable]]:
    """Each variable, and the text before it."""
    before = ""
    for piece in value.pieces:
        if isinstance(piece, Variable):
            yield before, piece
        before += piece if isinstance(piece, str) else piece.value


def _secrets(value: Expansion) -> Iterator[_Secret]:
    for before, variable in _variables(value):
        given = variable.value.strip()
        if _is_key(before, variable, value):
            if len(given) >= SHORTEST_KEY:
                yield _Secret(given, variable, True)
                if _IN_HOST.fullmatch(before):  # A host is sent in lower case.
                    yield _Secret(given.lower(), variable, True)
        elif _URL.match(value.text):
            for found in _CREDENTIAL.finditer(given):
                user, *keys = (text or "" for text in found.groups())
                keys += [user] if _looks_random(user) else []
                yield from (
                    _Secret(key, variable, True) for key in keys if len(key) >= SHORTEST_KEY
                )
            if not _STORAGE_URL.match(value.text):
                yield from (_Secret(part, variable, False) for part in _parts(before, given))


def _is_key(before: str, variable: Variable, value: Expansion) -> bool:
    if _SECRET_SETTING.fullmatch(value.setting):
        return True
    if not _URL.match(value.text):  # Such as in a filter. A layer's `key` is a column.
        is_token = "/" not in variable.value and _looks_random(variable.value)
        return variable.is_key and is_token and value.setting != "key"
    if variable.is_key:
        return True
    end = len(before) + len(variable.value)
    return any(
        found.start(group) <= len(before) and end <= found.end(group)
        for found in _CREDENTIAL.finditer(value.text)
        for group in (1, 2, 3)
    )


def _parts(before: str, given: str) -> Iterator[str]:
    """What could be secret in a stretch of a URL. Ports, numbers and file names are not."""
    if _URL.match(given):
        yield re.split("[?#]", given)[0].rstrip("/")
    lead = len(before)
    for found in re.finditer(r"[^/?#&=@:;]+", _FILE.sub(_blanked, _pathed(before + given))[lead:]):
        part = found[0]
        if len(part) >= SHORTEST_PART and (re.search("[A-Za-z]", part) or _looks_random(part)):
            yield part
            if _IN_HOST.fullmatch(before + given[: found.start()]):
                yield part.lower()
                yield from filter(_looks_random, [*part.split("."), *part.lower().split(".")])


def _pathed(url: str) -> str:
    """The URL with its `//` hidden, so that a host is not taken for a file."""
    return url.replace("://", ":::", 1)


def _blanked(found: re.Match[str]) -> str:
    return "/" * len(found[0])


def _looks_random(part: str) -> bool:
    runs = re.findall(rf"[A-Za-z0-9]{{{SHORTEST_PART},}}", part)
    return any(not _WORDS.fullmatch(run) and (not run.isdigit() or len(run) > 14) for run in runs)


def _template(value: Expansion) -> str:
    hidden = {variable for _, variable, _ in _secrets(value)}

    def spelled(piece: str | Variable) -> str:
        if isinstance(piece, str):
            return piece
        if piece not in hidden:
            return piece.value
        file = None if piece.is_key else _FILE.search(_pathed(piece.value))
        return piece.placeholder + (file[0] if file else "")

    return "".join(map(spelled, value.pieces))


def _keyless(value: Expansion) -> str:
    keys: dict[Variable, list[str]] = {}
    for text, variable, is_key in _secrets(value):
        # A numbered word tells one service from the next, as in region01 and region02.
        if is_key or (_looks_random(_NUMBERED.sub("", text)) and not _URL.match(text)):
            keys.setdefault(variable, []).append(text)

    def spelled(piece: str | Variable) -> str:
        if isinstance(piece, str):
            return piece
        text = piece.value
        for key in sorted(keys.get(piece, ()), key=len, reverse=True):
            text = text.replace(key, piece.placeholder)
        return text

    return "".join(map(spelled, value.pieces))
