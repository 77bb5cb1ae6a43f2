"""Lists the messages of a GRIB file, and picks one by variable, level and step."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rasterio
from rasterio.errors import RasterioError

from strandline.errors import GranuleError
from strandline.formats.gdal_env import gdal_env
from strandline.raster.readers.base import content_line
from strandline.settings import suggest

if TYPE_CHECKING:
    from strandline.raster.readers.grib import Grib

_MOST_SHOWN = 20

# ECMWF's short names: discipline.category.number as ECMWF or NCEP code it, and the level.
_SHORT_NAMES = {
    "2t": ("0.0.0", "2-HTGL"),
    "2d": ("0.0.6", "2-HTGL"),
    "2r": ("0.1.1", "2-HTGL"),
    "10u": ("0.2.2", "10-HTGL"),
    "10v": ("0.2.3", "10-HTGL"),
    "100u": ("0.2.2", "100-HTGL"),
    "100v": ("0.2.3", "100-HTGL"),
    "msl": ("0.3.0 0.3.1", "MSL"),
    "sp": ("0.3.0", "SFC"),
    "skt": ("0.0.17", None),
    "tp": ("0.1.193 0.1.8", None),
    "tcc": ("0.6.192 0.6.1", None),
    "tcwv": ("0.1.64", None),
    "lsm": ("2.0.0", None),
    "swh": ("10.0.3", None),
    "mwd": ("10.0.14", None),
    "mwp": ("10.0.15", None),
    "sithick": ("10.2.1", None),
    "t": ("0.0.0", None),
    "u": ("0.2.2", None),
    "v": ("0.2.3", None),
    "w": ("0.2.8", None),
    "q": ("0.1.0", None),
    "r": ("0.1.1", None),
    "z": ("0.3.4", None),
    "gh": ("0.3.5", None),
}


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Open a GRIB file through GDAL, with no index or sidecar, and with kelvin left as kelvin."""
    try:
        with (
            gdal_env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GRIB_NORMALIZE_UNITS="NO"),
            rasterio.open(path, driver="GRIB", USE_IDX="NO") as dataset,
        ):
            yield dataset
    except RasterioError as error:
        cause = str(error.__cause__ or error).replace(str(path), path.name).strip(".\n")
        raise GranuleError(f"it is damaged, or not a regular grid in GRIB ({cause}).") from error


@dataclass(frozen=True, slots=True)
class Message:
    """One GRIB field as GDAL describes it. `code` is discipline.category.number."""

    number: int
    element: str
    code: str
    is_ecmwfs: bool
    level: str
    step: float
    valid: datetime
    unit: str
    description: str

    @property
    def is_classes(self) -> bool:
        """Whether the values are codes, for which GDAL gives a code table in place of a unit."""
        return re.search(r"\d=|table", self.unit, re.IGNORECASE) is not None

    @property
    def short_names(self) -> list[str]:
        # Numbers from 192 mean something else at each centre.
        is_foreign = int(self.code.rpartition(".")[2] or 0) >= 192 and not self.is_ecmwfs
        return [
            name
            for name, (codes, level) in _SHORT_NAMES.items()
            if self.code in codes.split() and not is_foreign and self.is_at(level)
        ]

    @property
    def name(self) -> str:
        if self.element != "unknown":
            return self.element
        return next(iter(self.short_names), self.code)

    def is_called(self, name: str) -> bool:
        return name.lower() in (self.element.lower(), self.code, *self.short_names)

    def is_at(self, level: str | None) -> bool:
        value, _, kind = self.level.rpartition("-")
        spellings = [self.level, value, kind]
        if kind == "ISBL" and value.isdigit():
            spellings += [f"{int(value) / 100:g}", f"{int(value) / 100:g}-ISBL"]
        return level is None or level.upper() in spellings

    def label(self) -> str:
        aliases = "".join(f" ({name})" for name in self.short_names[:1] if name != self.name)
        place = f"level {self.level}, step {self.step:g}, valid {self.valid:%Y-%m-%dT%H:%M}"
        return f"message {self.number}: {self.name}{aliases}, {place}"

    def summary(self, shape: str) -> str:
        unit = "classes" if self.is_classes else self.unit
        return content_line(self.label(), shape, unit, self.description)


def messages_in(dataset: Any) -> list[Message]:
    return [_message(number, dataset.tags(number)) for number in dataset.indexes]


def _message(number: int, tags: dict[str, str]) -> Message:
    run, valid = (int(tags[f"GRIB_{key}_TIME"].split()[0]) for key in ("REF", "VALID"))
    discipline = tags.get("GRIB_DISCIPLINE", "").partition("(")[0]
    unit = tags.get("GRIB_UNIT", "")
    return Message(
        number,
        tags["GRIB_ELEMENT"],
        ".".join([discipline, *tags.get("GRIB_PDS_TEMPLATE_NUMBERS", "").split()[:2]]),
        re.match(r"CENTER=98\b", tags.get("GRIB_IDS", "")) is not None,
        tags["GRIB_SHORT_NAME"],
        (valid - run) / 3600,
        datetime.fromtimestamp(valid, UTC),
        "" if unit == "[-]" else unit[1:-1],
        tags.get("GRIB_COMMENT", "").removesuffix(unit).strip(),
    )


def choose(messages: Sequence[Message], name: str | None, reader: Grib) -> Message:
    """Return the one message that fits a variable's name and the reader's settings."""
    named = [each for each in messages if name is None or each.is_called(name)]
    if not named:
        known = [label for each in messages for label in (each.name, *each.short_names)]
        raise GranuleError(f"it has no variable '{name}'. {suggest(name, known)}")
    found = [
        each
        for each in named
        if each.is_at(reader.level)
        and (reader.step is None or abs(reader.step - each.step) < 0.005)
        and reader.message in (None, each.number)
    ]
    if len(found) == 1:
        return found[0]
    if not found:
        raise GranuleError(
            f"no message fits 'level', 'step' and 'message'. It has:{_listed(named)}"
        )
    differences = {"variable": "code", "level": "level", "step": "step", "message": "number"}
    key = next(k for k, field in differences.items() if len({getattr(m, field) for m in found}) > 1)
    raise GranuleError(
        f"{len(found)} of its messages fit. Set '{key}' to choose from:{_listed(found)}"
    )


def _listed(messages: Sequence[Message]) -> str:
    lines = [message.label() for message in messages[:_MOST_SHOWN]]
    if len(messages) > _MOST_SHOWN:
        lines.append(f"and {len(messages) - _MOST_SHOWN} more")
    return "".join(f"\n  {line}" for line in lines)
