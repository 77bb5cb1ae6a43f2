"""Scaling, nodata and labels of well-known products whose GeoTIFFs do not state them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

from strandline.formats.band_kinds import Label, bit, label
from strandline.raster.scene import Band

COUNTS = "DN"
"""The unit of numbers whose scaling is not known. It keeps them from mixing with scaled ones."""


@dataclass(frozen=True, slots=True)
class KnownBand:
    """What a product's documentation says about one of its bands."""

    dtypes: str
    """The product's data types. A file of another type was derived, and may hold anything."""
    band: Band
    nodata: float | None = None
    valid_max: float = math.inf
    """Greater values are codes for gaps."""
    remark: str = ""
    """What to tell the user if the band stays in counts."""

    def describe(self, own: Band) -> Band:
        """Fill in what the file's band leaves out. Its own scaling is never applied twice."""
        known = self.band
        if known.is_categorical:
            labels = own.labels if own.kind == known.kind and own.labels else known.labels
            return replace(own, scale=1.0, offset=0.0, kind=known.kind, labels=labels)
        # MODIS's vegetation indices state their scale as a divisor, and GDAL copies it.
        if not own.is_scaled or (known.is_scaled and math.isclose(own.scale * known.scale, 1)):
            own = replace(own, scale=known.scale, offset=known.offset)
        elif known.unit == COUNTS:
            return own
        return replace(own, unit=own.unit or known.unit, kind="measure")


def _measure(
    dtypes: str, nodata: float | None, scale: float, offset: float = 0.0, unit: str = "1"
) -> KnownBand:
    return KnownBand(dtypes, Band("", unit, scale, offset, kind="measure"), nodata)


def _counts(dtypes: str, remark: str) -> KnownBand:
    return KnownBand(dtypes, Band(unit=COUNTS, kind="measure"), 0, remark=remark)


def _classes(dtypes: str, nodata: float | None, names: str = "") -> KnownBand:
    return KnownBand(dtypes, Band(kind="classes", labels=_labels(names, False)), nodata)


def _flags(dtypes: str, nodata: float | None, names: str = "") -> KnownBand:
    return KnownBand(dtypes, Band(kind="flags", labels=_labels(names, True)), nodata)


def _labels(names: str, are_bits: bool) -> tuple[Label, ...]:
    """Number space-separated names from 0, as values or bits. `-` skips a number."""
    make = bit if are_bits else label
    return tuple(make(number, name) for number, name in enumerate(names.split()) if name != "-")


_LANDSAT = (
    r"(?:L[COTEM]\d\d_L[12][A-Z]{2}_\d{6}_\d{8}(?:_\d{8}_\d\d_\w\w)?|L[COTEM]\d{14}\w{5}"
    r"|L[COTE]\d\d_(?:CU|AK|HI)_\d{6}_\d{8}_\d{8}_02)"  # Tiles of Analysis Ready Data.
)
_COLLECTION_2 = rf"{_LANDSAT}(?:(?<=_02_\w\w)|(?<=_02))"
_LANDSAT_8 = rf"(?=L[CO]0[89]){_LANDSAT}"
_HLS = r"HLS\.[LS]30\.T\w{5}\.\w+\.v\d\.\d\."
_MODIS = r"\.(?:A\d{7}|\d{3}(?=_))[^/]*[._ ]"
_APPEEARS_ENDING = r"_(?:doy\d{7,}|\d{8}T\d{6})[._]aid\d+$"
"""What NASA's subsetting service puts after a layer's name."""
_S2_BAND = r"(?:[^/]*_)?B(?:0[1-9]|1[0-2]|8A)(?:_\d\dm)?"
_S2_BASELINE = r"S2[A-Z]_MSIL(?:1C|2A)_\w{15}_N"
_PIXEL_QA = "fill dilated_cloud {} cloud cloud_shadow snow clear water"
_RADIANCE = "W m-2 sr-1 um-1"
_SCENE_CLASSES = (
    "- saturated_or_defective dark_area_or_cast_shadow cloud_shadow vegetation not_vegetated "
    "water unclassified cloud_medium_probability cloud_high_probability thin_cirrus snow"
)
_UNSCALED = "is left in counts, because {}. To scale it, declare 'scale_factor' and 'add_offset'."

_NUMBER = r"([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)"
_ANY_PRODUCT = re.compile(
    r"(?:^|/)(?:L[COTEM]\d|HLS\.|S2[A-Z]_|T\d\d[A-Z]{3}_|SCL|M[OYC]D\d|VNP|VJ\d|OPERA_)",
    re.IGNORECASE,
)
"""A quick first test, so that other files do not pay for compiling every pattern."""

# Each is matched against the end of a file's path, less its suffix. The first that fits holds.
_BANDS = {
    rf"{_COLLECTION_2}_SR_B\d": _measure("uint16", 0, 2.75e-5, -0.2),
    rf"{_COLLECTION_2}_ST_B\d+": _measure("uint16", 0, 0.00341802, 149.0, "K"),
    rf"{_LANDSAT}_ST_[TUD]RAD": _measure("int16", -9999, 0.001, unit=_RADIANCE),
    rf"{_LANDSAT}_ST_(?:ATRAN|EMIS|EMSD)": _measure("int16", -9999, 1e-4),
    rf"{_LANDSAT}_ST_CDIST": _measure("int16", -9999, 0.01, unit="km"),
    rf"{_LANDSAT}_ST_QA": _measure("int16", -9999, 0.01, unit="K"),
    rf"{_LANDSAT}_SR_ATMOS_OPACITY": _measure("int16", -9999, 0.001),
    rf"{_COLLECTION_2}_[SV][AZ]A": _measure("int16", None, 0.01, unit="degree"),
    rf"{_LANDSAT}_sr_band\d": _measure("int16", -9999, 1e-4),
    rf"{_LANDSAT_8}_QA_PIXEL": _flags("uint16", 1, _PIXEL_QA.format("cirrus")),
    rf"{_LANDSAT}_QA_PIXEL": _flags("uint16", 1, _PIXEL_QA.format("-")),
    rf"{_LANDSAT}_(?:BQA|pixel_qa|SR_QA_AEROSOL)": _flags("uint8 uint16", 1),
    rf"{_LANDSAT}_(?:QA_RADSAT|SR_CLOUD_QA)": _flags("uint8 uint16", None),
    rf"{_LANDSAT}_B\d+(?:_VCID_\d)?": _counts(
        "uint8 uint16", _UNSCALED.format("no MTL file beside it gives its scale")
    ),
    rf"(?=HLS\.L){_HLS}B1[01]": _measure("int16", -9999, 0.01, unit="degC"),
    rf"{_HLS}B\d[\dA]": _measure("int16", -9999, 1e-4),
    rf"{_HLS}[SV][AZ]A": _measure("uint16", 40000, 0.01, unit="degree"),
    rf"{_HLS}Fmask": _flags("uint8", 255, "- cloud next_to_cloud cloud_shadow snow_or_ice water"),
    # Sentinel-2 has an offset from baseline 04.00 of 2022-01-25, as has all of Collection 1.
    rf"{_S2_BASELINE}0[0-3].*/{_S2_BAND}": _measure("uint16", 0, 1e-4),
    rf"{_S2_BASELINE}0[4-9].*/{_S2_BAND}": _measure("uint16", 0, 1e-4, -0.1),
    rf"S2[A-Z]_T\w{{5}}_\d{{8}}T\d{{6}}_L2A/?{_S2_BAND}": _measure("uint16", 0, 1e-4, -0.1),
    rf"S2[A-Z]_\w{{4,5}}_20(?:1\d|2[01])\d{{4}}_0_L2A/?{_S2_BAND}": _measure("uint16", 0, 1e-4),
    rf"(?:S2[A-Z]_\w+_L2A/?|(?=T\w{{5}}_\d{{8}}T\d{{6}}_)){_S2_BAND}": _counts(
        "uint16", _UNSCALED.format("its name does not say whether it has Sentinel-2's offset")
    ),
    r"(?:(?:S2[A-Z]|T\d\d[A-Z]{3})_[^/]*_)?SCL(?:_\d\dm)?": _classes("uint8", 0, _SCENE_CLASSES),
    rf"MCD43A4{_MODIS}(?:B0\d|Nadir_Reflectance_Band\d)": _measure("int16", 32767, 1e-4),
    rf"M[OY]D09\w+{_MODIS}sur_refl_b0\d(?:_1)?": _measure("int16", -28672, 1e-4),
    rf"M[OY]D13\w+{_MODIS}(?:ND|E)VI": _measure("int16", -3000, 1e-4),
    rf"M[OY]D11\w+{_MODIS}LST_(?:Day|Night)_1km": _measure("uint16", 0, 0.02, unit="K"),
    rf"M[OYC]D15\w+{_MODIS}Lai_500m": replace(_measure("uint8", 255, 0.1), valid_max=100),
    rf"M[OYC]D15\w+{_MODIS}Fpar_500m": replace(_measure("uint8", 255, 0.01), valid_max=100),
    rf"MCD12\w+{_MODIS}LC_(?:Type|Prop)\d": _classes("uint8", 255),
    rf"(?:M[OYC]D|VNP|VJ\d)\w+{_MODIS}(?:B\d\dqa|\w*(?:QA|QC|Quality|state)\w*)": _flags(
        "uint8 uint16 uint32", None
    ),
    r"OPERA_L2_RTC-S1_[^/]*_[HV]{2}": KnownBand("float32", Band(kind="measure")),
    r"OPERA_L2_RTC-S1[^/]*_mask": _classes("uint8", 255, "good shadow layover layover_and_shadow"),
    r"OPERA_L3_DSWx[^/]*_B\d\d_(?:B?WTR(?:-\d)?|CONF|LAND|SHAD|CLOUD)": _classes("uint8", 255),
    r"OPERA_L3_DIST[^/]*-DIST-STATUS": _classes("uint8", 255),
}


def known_band(name: str, path: Path, dtype: str) -> KnownBand | None:
    """Look a file up by name. `name` is the asset's, since a download's path has lost it."""
    # A local file's folders may name the product.
    whole = path.as_posix() if path.name == name.rpartition("/")[2] else name
    stem = whole.rpartition(".")[0]
    if not _ANY_PRODUCT.search(stem):
        return None
    stem = re.sub(_APPEEARS_ENDING, "", stem)
    for pattern, known in _BANDS.items():
        if dtype in known.dtypes.split() and re.search(rf"(?:^|/){pattern}$", stem, re.IGNORECASE):
            return _with_mtl(known, path) if known.band.kind == "measure" else known
    return None


def _with_mtl(known: KnownBand, path: Path) -> KnownBand:
    """Return a Landsat band with the scaling from the MTL file (text, XML or JSON) beside it."""
    found = re.fullmatch(rf"({_LANDSAT})_(SR_B|ST_B|B)(\w+)", path.stem, re.IGNORECASE)
    if not found:
        return known
    product, level, number = found[1], found[2].upper(), found[3].upper()
    beside = (path.with_name(f"{product}_MTL.{suffix}") for suffix in ("txt", "json", "xml"))
    text = next((each.read_text("latin-1") for each in beside if each.is_file()), "")
    # A Level-2 file has the keys of both levels, under the same names.
    group, keys = {
        "B": ("RADIOMETRIC_RESCALING", {"REFLECTANCE": "1", "RADIANCE": _RADIANCE}),
        "SR_B": ("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS", {"REFLECTANCE": "1"}),
        "ST_B": ("LEVEL2_SURFACE_TEMPERATURE_PARAMETERS", {"TEMPERATURE": "K"}),
    }[level]
    text = re.split(r"END_GROUP|}|</LEVEL", text.partition(group)[2])[0]
    for quantity, unit in keys.items():
        scale, offset = (
            re.search(rf'{quantity}_{term}_BAND_(?:ST_B)?{number}[\s"=:>]+{_NUMBER}', text)
            for term in ("MULT", "ADD")
        )
        if scale and offset and float(scale[1]):
            return _measure(known.dtypes, 0, float(scale[1]), float(offset[1]), unit)
    return known
