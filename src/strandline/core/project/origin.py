"""Where a project came from. One that a command made up needs no YAML parser."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

DICT_NAME = "<dict>"
"""In place of a file's name, for a project that was given as a dict."""


@dataclass(frozen=True, slots=True)
class Origin:
    """The file that a project was read from."""

    name: str = field(compare=False)
    folder: Path
    source: bytes = field(repr=False, compare=False)

    @property
    def is_file(self) -> bool:
        """False for a dict, which counts as a file called `<dict>` in its folder."""
        return Path(self.name).name != DICT_NAME

    @property
    def root(self) -> Path:
        """The file's folder, spelled as the project's own paths spell it."""
        return self.folder.resolve()

    @property
    def file(self) -> str:
        return str(self.root / Path(self.name).name)
