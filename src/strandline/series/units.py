"""Water levels to feet, and chemistry to mg/L on a stated basis."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from strandline.sources.readings import parameter_name

DEPTH = "waterlevel"
ELEVATION = "waterlevel_elevation"

_FEET = {
    name: factor
    for names, factor in {
        "ft feet foot": 1.0,
        "m meter meters metre metres": 1 / 0.3048,
        "cm centimeter centimeters centimetre centimetres": 1 / 30.48,
        "mm millimeter millimeters millimetre millimetres": 1 / 304.8,
        "in inch inches": 1 / 12,
        "yd yard yards": 3.0,
    }.items()
    for name in names.split()
}
_MG_L = {
    **dict.fromkeys(("mg/l", "ppm", "g/m3", "ug/ml", "milligramsperliter"), 1.0),
    **dict.fromkeys(("ug/l", "ppb", "mg/m3", "ng/ml", "microgramsperliter"), 1e-3),
    "ng/l": 1e-6,
    "g/l": 1e3,
    **dict.fromkeys(("tons/acft", "tons/ac-ft", "tons/acre-ft"), 735.47),
}
_OWN_UNITS = {
    "uranium": {"pci/l": 0.00149},  # EPA's assumed mix of isotopes
    "calcium": {"meq/l": 20.04},
    "magnesium": {"meq/l": 12.15},
    "sodium": {"meq/l": 22.99},
    "potassium": {"meq/l": 39.10},
    "bicarbonate": {"meq/l": 61.02},
    "carbonate": {"meq/l": 30.00},
    "chloride": {"meq/l": 35.45},
    "sulfate": {"meq/l": 48.03},
}
_BASES: dict[str, dict[str, float]] = {
    "nitrate": {"N": 1, "NO3": 1 / 4.427},
    "nitrite": {"N": 1, "NO2": 1 / 3.285},
    "nitrate_nitrite": {"N": 1, "NO3": 1 / 4.427},
    "ammonia": {"N": 1, "NH3": 1 / 1.216, "NH4": 1 / 1.288},
    "phosphate": {"P": 1, "PO4": 1 / 3.066},
    "orthophosphate": {"P": 1, "PO4": 1 / 3.066},
    "phosphorus": {"P": 1, "PO4": 1 / 3.066},
    "sulfate": {"SO4": 1, "S": 2.996},
    "silica": {"SiO2": 1, "Si": 2.139},
    "bicarbonate": {"HCO3": 1, "CaCO3": 1.22},
    "carbonate": {"CO3": 1, "CaCO3": 0.6},
    "calcium": {"Ca": 1, "CaCO3": 0.4},
    "magnesium": {"Mg": 1, "CaCO3": 0.2428},
    "hardness": {"CaCO3": 1},
    "alkalinity": {"CaCO3": 1, "HCO3": 1 / 1.22},
    "tds": {},
    "total_dissolved_solids": {},
    **{
        pair.partition(":")[0]: {pair.partition(":")[2]: 1}
        for pair in (
            *("aluminum:Al", "antimony:Sb", "arsenic:As", "barium:Ba", "beryllium:Be", "boron:B"),
            *("bromide:Br", "cadmium:Cd", "chloride:Cl", "chromium:Cr", "cobalt:Co", "copper:Cu"),
            *("cyanide:CN", "fluoride:F", "iron:Fe", "lead:Pb", "lithium:Li", "manganese:Mn"),
            *("mercury:Hg", "molybdenum:Mo", "nickel:Ni", "potassium:K", "selenium:Se"),
            *("silver:Ag", "sodium:Na", "strontium:Sr", "thallium:Tl", "uranium:U"),
            *("vanadium:V", "zinc:Zn"),
        )
    },
}
"""Each analyte's bases and their factors. The first is the one that is stored."""

_EITHER_WAY = {"nitrate", "nitrite", "nitrate_nitrite", "ammonia", "phosphate", "orthophosphate"}
"""Commonly reported on more than one basis, so that none can be assumed."""

_SPELLED = {basis.lower(): basis for bases in _BASES.values() for basis in bases}
_SPELLED |= {"nitrogen": "N", "no3-n": "N", "no2-n": "N", "nh3-n": "N", "sulfur": "S"}
_NAME = re.compile(
    rf"(?:(total|dissolved)_)?({'|'.join(_BASES)})(?:_(total|dissolved))?"
    rf"(?:_(?:as_)?({'|'.join(_SPELLED).replace('-', '_')}))?(?:_(total|dissolved))?"
)
"""An analyte as laboratories name it, with its fraction or its basis."""
_DATUMS = {
    r"bgs|bgl|bls|lsd|ground|land ?surface": "ground",
    r"b?toc|bmp|casing|measuring ?point": "casing",
    r"sensor": "sensor",
    r"navd ?(?:19)?88": "NAVD88",
    r"ngvd ?(?:19)?29": "NGVD29",
    r"[al]?msl|asl|sea ?level": "MSL",
}
_OTHER_LEVEL = re.compile(
    r"^levels?$|(?:water|gw)_?(?:level|table|elev|depth|surface)|depth_to_(?:ground_?)?water"
    r"|(?:^|_)(?:dtw|swl|(?:gage|gauge)_height)(?:_|$)"
)
"""Names that do not say enough to be taken for DEPTH or ELEVATION. Only their unit is changed."""
_NITRATE_AND_NITRITE = re.compile(
    r"^inorganic_nitrogen_nitrate_and_nitrite(?:_retired_.*)?|nitrate_(?:and|plus)_nitrite"
    r"|nitrite_(?:and_|plus_)?nitrate|no3_no2|no2_no3"
)
_DEPTH_DATUMS = ("ground", "casing")


class UnconvertibleError(ValueError):
    """Its message is the reason that a value is set aside."""


@dataclass(frozen=True, slots=True)
class Conversion:
    factor: float
    unit: str | None
    basis: str | None = None
    datum: str | None = None


def is_chemistry(parameter: str) -> bool:
    return parameter in _BASES


def _parsed(name: str) -> re.Match[str] | None:
    return _NAME.fullmatch(_NITRATE_AND_NITRITE.sub("nitrate_nitrite", name))


def usual_name(name: str) -> str:
    """`nitrate_as_n` is nitrate, and `arsenic_dissolved` is arsenic. Other names stay."""
    found = None if name in _BASES else _parsed(name)
    is_known = found and (not found[4] or _spelled(found[4]) in _BASES[found[2]])
    return found[2] if found and is_known else name


def named_fraction(name: str) -> str | None:
    found = None if name in _BASES else _parsed(name)
    return found[1] or found[3] or found[5] if found else None


def _spelled(basis: str) -> str | None:
    return _SPELLED.get(basis.lower().replace("_", "-"))


def is_unit(words: str) -> bool:
    """Whether the words that follow a number are its unit, and not a remark."""
    first = words.lower().split()[0]
    return "/" in first or first in (*_FEET, *_MG_L, "%")


def feet(unit: str) -> float | None:
    return _FEET.get(unit.strip().lower().rstrip("."))


def conversion(
    parameter: str,
    unit: str | None,
    *,
    declared: str | None = None,
    basis: str | None = None,
    analyte: str | None = None,
    datum: str | None = None,
) -> Conversion:
    """How to store a value. What the user `declared` fills in only what the source leaves out."""
    unit = unit or declared
    if parameter in (DEPTH, ELEVATION):
        return _level(parameter, unit, datum, declared)
    if _OTHER_LEVEL.search(parameter):
        with suppress(UnconvertibleError):  # Such as a pressure, which passes through.
            return _level(parameter, unit, datum, declared)
    stated = [each for each in (_basis(f"as {basis or ''}"), _named_basis(analyte)) if each]
    if parameter in _BASES:
        return _chemistry(parameter, unit, stated, declared)
    return Conversion(1.0, unit, next(iter(stated), None), datum)


def _required(unit: str | None) -> str:
    if not unit:
        raise UnconvertibleError("no unit: declare it under 'units'")
    return unit


def datum_named(text: str | None) -> str | None:
    """One that we do not know keeps its spelling."""
    return _datum(text) or text


def _datum(text: str | None) -> str | None:
    words = (text or "").lower().replace("_", " ")
    return next(
        (name for key, name in _DATUMS.items() if re.search(rf"\b(?:{key})\b", words)), None
    )


def _level(parameter: str, unit: str | None, datum: str | None, declared: str | None) -> Conversion:
    spaced = re.sub(r"(?i)^(ft|m)[-_]?(?=b(?:gs|gl|ls|toc|mp)$|a?msl$)", r"\1 ", _required(unit))
    length, _, rest = spaced.partition(" ")
    if (factor := feet(length)) is None or (rest and not _datum(rest)):
        raise UnconvertibleError(f"'{unit}' cannot be converted to ft")
    datum = datum_named(datum) or _datum(rest) or _datum(declared)
    if parameter == DEPTH and (datum := datum or "ground") not in _DEPTH_DATUMS:
        raise UnconvertibleError(
            f"measured from {datum}, so not a depth: give it another parameter"
        )
    if parameter == ELEVATION and datum in (*_DEPTH_DATUMS, "sensor"):
        raise UnconvertibleError(f"measured from the {datum}, so not an elevation")
    return Conversion(factor, "ft", None, datum)


def _basis(text: str) -> str | None:
    """The basis in 'as N', 'asNO3' or 'CaCO3'. One that we do not know keeps its spelling."""
    word = text.strip(" ()-,")
    while word.lower() not in _SPELLED and word[:2].lower() == "as":
        word = word[2:].strip()
    if text.strip().lower() == "as" or word.lower() in ("", "none", "unknown", "n/a"):
        return None
    return _SPELLED.get(word.lower(), word)


def _named_basis(analyte: str | None) -> str | None:
    name = parameter_name(analyte or "")
    if (found := _parsed(name)) and found[4] and usual_name(name) != name:
        return _spelled(found[4])
    found = re.search(r"(?i)(?:\bas[ _]|_as_)(\w+(?:-N\b)?)|-(N|nitrogen)\b", analyte or "")
    return _spelled(found[1] or found[2]) if found else None


def _split(unit: str) -> tuple[str, str | None]:
    """'mg/l as N' as its measure and its basis."""
    plain = re.sub("[\u00b5\u03bc]", "u", unit)
    plain = re.sub(r"(?i)^([mun]?g)[ -]?([a-z][-\w]*) ?/ ?l$", r"\1/l \2", plain)  # mg N/L
    if found := re.fullmatch(r"(?i)(\w+ ?/ ?l|pp[mb])[ ,(-]+(.+)", plain):
        return found[1].lower().replace(" ", ""), _basis(found[2])
    return plain.lower().replace(" ", ""), None


def _chemistry(name: str, unit: str | None, stated: list[str], declared: str | None) -> Conversion:
    measure, in_unit = _split(_required(unit))
    if (factor := _MG_L.get(measure) or _OWN_UNITS.get(name, {}).get(measure)) is None:
        raise UnconvertibleError(f"'{unit}' cannot be converted to mg/L")
    bases = sorted({*stated, *([in_unit] if in_unit else [])})
    if len(bases) > 1:
        raise UnconvertibleError(f"given both as {bases[0]} and as {bases[1]}")
    ours = next(iter(_BASES[name]), None)
    basis = bases[0] if bases else _split(declared or "")[1]
    if basis is None or measure == "meq/l":
        return Conversion(factor, "mg/L", None if name in _EITHER_WAY else ours)
    if basis not in _BASES[name]:
        raise UnconvertibleError(f"{name} as {basis} cannot be converted")
    return Conversion(factor * _BASES[name][basis], "mg/L", ours)
