"""The acquisition time that a path spells out, in a usual way or by a declared pattern."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from strandline.errors import GranuleError
from strandline.formats.product_names import compiled, day_of_year, times_in_name

Span = tuple[datetime, datetime]
"""The start and end of an acquisition, in UTC."""

# Spelled out, because the calendar module's names follow the locale.
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {month[:3]: number for number, month in enumerate(_MONTHS, 1)}
_MONTH_NAME = "|".join([*_MONTHS, "sept", *_MONTH_NUMBERS])

# What each strptime code matches. Below, a group is named after its code.
_CODES = {
    "Y": r"(?:19|20)\d\d",
    "y": r"\d\d",
    "m": r"0[1-9]|1[0-2]",
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "d": r"0[1-9]|[12]\d|3[01]",
    "j": r"[0-3]\d\d",
    "H": r"[01]\d|2[0-3]",
    "M": r"[0-5]\d",
    "S": r"[0-5]\d",
    "f": r"\d{1,6}",
    "z": r"Z|[+-](?:0\d|1[0-4]):?[0-5]\d",
}
_UNPADDED = {"m": r"|[1-9]", "d": r"|[1-9]", "H": r"|\d", "j": r"|\d\d?"}


def _group(code: str, *, padded: bool = True) -> str:
    return f"(?P<{code}>{_CODES[code]}{'' if padded else _UNPADDED.get(code, '')})"


_Y, _M, _D, _J, _B = (_group(code) for code in "Ymdjb")
_ANY_M, _ANY_D = (_group(code, padded=False) for code in "md")
_CLOCK = (
    # The year of a second date is no time of day, and nor is a resolution such as 1000m.
    rf"(?:(?:[T_. -](?!{_CODES['Y']}([-_.])\d\d[-_.]\d\d(?!\d)|{_CODES['Y']}-\d\d?-\d|\d+k?m\b))?"
    rf"{_group('H')}"
    rf"(?:(?P<colon>[-:_.]?){_group('M')}(?:(?P=colon){_group('S')}(?:\.?\d{{3}}|\.\d+)?)?"
    r"(?P<z>(?:\+|(?<=\d{6})-(?=0)|(?<=:\d\d)-)(?:0\d|1[0-4]):?(?:00|30|45))?"
    # Two digits alone are an hour only where they are marked as one, or joined to the date.
    r"|(?<=[T\d]\d\d)|(?=z)))?(?!\d)"
)
_FOLDER_DAY = r"(?=/|\.[a-z]\w*$|$)"

# In order of trust: each is looked for in the text that the earlier ones left. They are slow to
# compile, and most paths need only the first, so each waits for its first use.
_SPELLINGS = [
    rf"(?i)(?<!\d){pattern}"
    for pattern in (
        rf"{_Y}(?P<gap>[-_.]?){_M}(?P=gap){_D}{_CLOCK}",
        rf"{_Y}-{_ANY_M}-{_ANY_D}{_CLOCK}",
        rf"{_Y}[-_/](?:{_ANY_M}|{_B})/{_ANY_D}{_FOLDER_DAY}",
        rf"{_Y}{_M}/{_D}{_FOLDER_DAY}",
        rf"{_Y}/{_M}[-_]?{_D}(?=/)",
        rf"(?<==){_Y}/(?:month|mm?)={_ANY_M}/(?:day|dd?)={_ANY_D}"
        rf"(?:/hour={_group('H', padded=False)})?(?!\d)",
        rf"(?:(?<=[^a-z0-9]A)|(?<=^A)|(?<=doy)|(?=\d{{7}}T\d{{4}})){_Y}{_J}{_CLOCK}",
        rf"{_Y}(?:[-_./]?doy[=_]?|/(?=\d{{3}}/)){_J}(?!\d)",
        rf"{_Y}(?P<gap>[-_. ]?){_B}(?P=gap){_ANY_D}{_CLOCK}",
        rf"{_ANY_D}(?:st|nd|rd|th)?[-_. ]?{_B},?[-_. ]?{_Y}{_CLOCK}",
        rf"(?<![a-z]){_B}[-_. ]?{_ANY_D}(?:st|nd|rd|th)?(?:, ?|[-_. ]|(?<=\d\d)){_Y}{_CLOCK}",
        # Day or month first: there are two readings, of which one may be impossible.
        rf"(?<![a-z]\d[._])(?<!\b[a-z])(?P<d>\d\d|\d(?=-))(?P<either>[-_.])(?P<m>\d\d|\d(?=-))"
        rf"(?P=either){_Y}{_CLOCK}",
    )
]
_YEAR = re.compile(_CODES["Y"])
_OTHER_NUMBER = re.compile(
    r"(?<![a-z])(?:[vrc]|(?:ver|version|rev|orbit|tile|id|created|proc|processed)[-_=.]?)$",
    re.IGNORECASE,
)
"""What marks the digits after it as a version, an orbit, a tile or a day of processing."""

_UNUSUAL = (
    *("%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "%Y.%m.%d", "%Y/%m/%d", "%d%m%Y", "%m%d%Y", "%d/%m/%Y"),
    *("%Y%j", "%Y_%j", "%Y-%j", "%Y.%j", "%y%m%d", "%d%m%y", "%y-%m-%d", "%d-%m-%y", "%d%b%y"),
    *("%Y%m", "%Y-%m", "%Y_%m", "%Y/%m", "%b%Y", "%b_%Y", "%b-%Y", "%Y"),
)
"""Spellings too weak to trust, but worth proposing."""


@dataclass(frozen=True, slots=True)
class _Candidate:
    """One interpretation of a date in a path. `swapped` means that the month comes first."""

    moment: datetime
    found: re.Match[str]
    swapped: bool = False

    @property
    def has_clock(self) -> bool:
        return self.found.groupdict().get("H") is not None

    def codes(self) -> str:
        """The text that was read, with its fields as strptime codes."""
        swap = {"d": "m", "m": "d"} if self.swapped else {}
        fields = [code for code, text in self.found.groupdict().items() if text and code in _CODES]
        pattern, position = "", self.found.start()
        for code in sorted(fields, key=self.found.start):
            pattern += f"{self.found.string[position : self.found.start(code)]}%"
            pattern += swap.get(code, code)
            position = self.found.end(code)
        return pattern


def acquisition_time(
    path: str, name: str, pattern: str | None = None, known: Span | None = None
) -> Span | None:
    """The time of the file `name` at `path`, or None. GranuleError if it is ambiguous.

    A declared `pattern` wins, then a time that the caller has `known` from elsewhere, then a known
    product's name. The usual spellings are tried last, and only if there is no pattern.
    """
    if pattern:
        return declared_time(pattern, path) or known or times_in_name(name)
    return known or times_in_name(name) or spelled_time(path)


def spelled_time(path: str, *, beyond: int = 0) -> Span | None:
    """The time that a path gives in a usual spelling, or None. GranuleError if it is ambiguous.

    Dates that end within the first `beyond` characters do not count.
    """
    dates = [readings for readings in _dates(path) if readings[0].found.end() > beyond]
    if not dates:
        return None
    days = set.intersection(*({one.moment.date() for one in readings} for readings in dates))
    everything = [reading for readings in dates for reading in readings]
    if len(days) != 1:
        # A folder's 2024-01-01 agrees with 2024-01-01T23:00-05:00, though that is the 2nd in UTC.
        zoned = [one for one in everything if one.found.groupdict().get("z")]
        if len(zoned) == 1:
            local = _moment({**zoned[0].found.groupdict(), "z": None}).date()
            if all(one is zoned[0] or one.moment.date() == local for one in everything):
                return zoned[0].moment, zoned[0].moment
        raise GranuleError(_ambiguity(path, everything))
    agreed = [reading for reading in everything if reading.moment.date() in days]
    moments = [reading.moment for reading in agreed if reading.has_clock] or [agreed[0].moment]
    return min(moments), max(moments)


def declared_time(pattern: str, path: str, *, beyond: int = 0) -> Span | None:
    """The time at the first place in a path that fits a pattern of strptime codes, or None."""
    places = [found for found in compile_pattern(pattern).finditer(path) if found.end() > beyond]
    # A whole number fits better than the start of a longer one.
    for found in sorted(places, key=lambda one: path[one.end() :][:1].isdigit()):
        try:
            moment = _moment(found.groupdict())
        except ValueError:
            continue
        return moment, moment
    return None


@lru_cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """The regex for a `time` pattern. ValueError, with the remedy, if it cannot give a date."""
    tokens = re.findall(r"%-?.?|.", pattern.replace("%F", "%Y-%m-%d"), re.DOTALL)
    codes = [
        token[1:].lstrip("-") if token[0] == "%" and token != "%%" else None for token in tokens
    ]
    parts = []
    for index, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        if code is None:
            parts.append(r".*?" if token == "*" else re.escape(token[0]))
        elif code not in _CODES:
            known = " ".join(f"%{code}" for code in _CODES)
            raise ValueError(f"'{token}' is not a time code. Choose from: {known}.")
        else:
            before, after = codes[index - 1] if index else None, [*codes, None][index + 1]
            joined = any(other and other not in "bBz" for other in (before, after))
            group = _group(code, padded=joined)
            if code in codes[index + 1 :]:
                group = group.replace(f"?P<{code}>", "?:")
            if not joined and code in _UNPADDED:
                group += r"(?!\d)"
            starts_number = before is None and (index == 0 or tokens[index - 1] == "*")
            parts.append(rf"(?<!\d){group}" if starts_number else group)
    if not {"Y", "y"} & set(codes):
        raise ValueError(f"'{pattern}' has no year. Write strptime codes, such as \"%Y%m%d\".")
    if "d" in codes and not {"m", "b", "B"} & set(codes):
        raise ValueError(f"'{pattern}' has a day but no month. The month is %m; %M is the minute.")
    return re.compile("".join(parts), re.IGNORECASE)


def advice(path: str) -> str:
    """Advice on the `time` pattern to declare, for a path with no date in a usual spelling."""
    for pattern in _UNUSUAL:
        for found in compile_pattern(pattern).finditer(path):
            whole = not path[found.end() :][:1].isdigit()
            padded = len(found.groupdict().get("j", "001")) == 3
            if whole and padded and declared_time(pattern, found[0]):
                reading = _Candidate(_moment(found.groupdict()), found)
                if reading.moment <= datetime.now(UTC):
                    return f"If {found[0]} is its date, declare {_proposal(path, reading)}."
    return (
        "Put the date in its name or its folder's (as 20240131), or, if it is there already, "
        'declare how it is spelled, such as time: "%d%m%Y".'
    )


def _dates(path: str) -> Iterator[list[_Candidate]]:
    """Each date in a path, as its possible readings."""
    for spelling in _SPELLINGS:
        if not _YEAR.search(path):
            return
        for found in compiled(spelling).finditer(path):
            if _OTHER_NUMBER.search(path, max(0, found.start() - 10), found.start()):
                continue
            if readings := list(_readings(found)):
                yield readings
                path = path[: found.start()] + "\0" * len(found[0]) + path[found.end() :]


def _readings(found: re.Match[str]) -> Iterator[_Candidate]:
    fields = found.groupdict()
    for swapped in (False, True) if "either" in fields else (False,):
        swap = {"d": fields["m"], "m": fields["d"]} if swapped else {}
        try:
            yield _Candidate(_moment(fields | swap), found, swapped)
        except ValueError:
            continue


def _moment(fields: Mapping[str, str | None]) -> datetime:
    """The UTC time that the texts of strptime codes give."""
    get = fields.get
    short = int(get("y") or 0)
    year = int(get("Y") or short + (2000 if short < 69 else 1900))
    if number := get("j"):
        day = day_of_year(year, int(number))
    else:
        name = get("b") or get("B")
        month = _MONTH_NUMBERS[name[:3].lower()] if name else int(get("m") or 1)
        day = datetime(year, month, int(get("d") or 1), tzinfo=UTC)
    if get("H"):
        day = day.replace(
            hour=int(get("H") or 0), minute=int(get("M") or 0), second=int(get("S") or 0)
        )
    if zone := get("z"):
        day = day.replace(tzinfo=datetime.strptime(zone.upper(), "%z").tzinfo).astimezone(UTC)
    return day


def _ambiguity(path: str, readings: list[_Candidate]) -> str:
    in_order = sorted(readings, key=lambda reading: reading.found.start())
    by_day = {reading.moment.date(): reading for reading in in_order}
    choices = ", or ".join(_proposal(path, reading) for reading in by_day.values())
    return f"its date could be {' or '.join(map(str, by_day))}. Declare {choices}."


def _proposal(path: str, reading: _Candidate) -> str:
    """A `time` key that picks this reading, with as little of the text around it as will do."""
    codes = reading.codes()
    head = path[: reading.found.start()].replace("%", "%%")
    tail = path[reading.found.end() :].replace("%", "%%")
    before = re.split(r"[\d/]", head)[-1] or head[-1:].strip("0123456789")
    after = re.split(r"\d|(?<=/)", tail)[0]
    patterns = [codes, before + codes, codes + after, before + codes + after]
    patterns += [re.sub(r"\d+", "*", head) + codes, head + codes]
    span = (reading.moment, reading.moment)
    pattern = next((one for one in patterns if declared_time(one, path) == span), codes)
    return f'time: "{pattern}" for {reading.moment.date()}'
