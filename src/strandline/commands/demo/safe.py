"""Generated Sentinel-1 GRD products, with the files and XML elements of real ones."""

from __future__ import annotations

import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from strandline.commands.demo.track import Track
from strandline.raster.terrain.geoid import geoid_height

Packaging = Literal["zip", "deflated", "safe", "aws"]
LAYOUTS: tuple[Packaging, ...] = ("zip", "deflated", "safe", "aws")
Floats = NDArray[np.float64]

LIGHT_M_S = 299_792_458.0
GROUND_SPEED_M_S = 6_660.0
BETA_GAIN = 1087.0
SUBSWATHS = {"EW": 5, "IW": 3}


@dataclass(frozen=True)
class Acquisition:
    """A made-up scene's time and geometry. Lines run along `heading`, pixels to its right."""

    start: datetime = datetime(2024, 3, 1, 6, tzinfo=UTC)
    lon: float = 0.0
    lat: float = 80.0
    heading: float = 200.0  # degrees clockwise from north, at the centre
    spacing_m: float = 40.0
    rows: int = 256
    cols: int = 320
    mode: str = "EW"  # or IW, or a stripmap beam: S1 to S6
    polarizations: tuple[str, ...] = ("HH",)
    product_type: str = "GRD"
    noise_format: Literal["range_azimuth", "legacy"] = "range_azimuth"

    @property
    def stop(self) -> datetime:
        return self.time(self.rows - 1)

    @property
    def name(self) -> str:
        first = self.polarizations[0]
        single = "S" + first[0] if first[0] == first[1] else first
        channels = "D" + first[0] if len(self.polarizations) > 1 else single
        resolution = "_" if self.product_type != "GRD" else "M" if self.mode == "EW" else "H"
        # The checksum must never change: the demo finds the scenes that it wrote by their names.
        seed = repr(self).replace("Acquisition", "Scene", 1)
        return (
            f"S1A_{self.mode}_{self.product_type}{resolution}_1S{channels}_"
            f"{self.start:%Y%m%dT%H%M%S}_{self.stop:%Y%m%dT%H%M%S}_000001_000001_"
            f"{zlib.crc32(seed.encode()) & 0xFFFF:04X}"
        )

    def time(self, line: float) -> datetime:
        return self.start + timedelta(seconds=float(line) * self.spacing_m / GROUND_SPEED_M_S)

    @cached_property
    def track(self) -> Track:
        """The orbit from which the scene is seen."""
        incidence = {"EW": 35.0, "IW": 39.0}.get(self.mode, 32.0)
        return Track(self.lon, self.lat, self.heading, incidence, GROUND_SPEED_M_S)

    def seconds(self, line: ArrayLike) -> Floats:
        """Return lines' times from the middle of the scene."""
        along = (np.asarray(line, float) - (self.rows - 1) / 2) * self.spacing_m
        return np.asarray(along / GROUND_SPEED_M_S)

    def slant_range(self, pixel: ArrayLike) -> Floats:
        across = (np.asarray(pixel, float) - (self.cols - 1) / 2) * self.spacing_m
        return self.track.slant_range(across)

    def lonlat(
        self, line: ArrayLike, pixel: ArrayLike, height: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """The exact position of image coordinates, where whole numbers are pixel centres.

        They lie at sea level, or else `height` metres above WGS84.
        """
        slant = self.slant_range(pixel)
        # Line times hold at mid-swath: the satellite moves on while a farther echo travels.
        delay = (slant - self.slant_range([0, self.cols - 1]).mean()) / LIGHT_M_S
        return self.track.locate(self.seconds(line) + delay, slant, height)

    def map_xy(self, crs: str, height: float | None = None) -> tuple[Floats, Floats]:
        """Every pixel centre in a projected CRS, interpolated from every eighth for speed."""
        from pyproj import Transformer

        lines, pixels = _nodes(self.rows, 8), _nodes(self.cols, 8)
        project = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
        x, y = project(*self.lonlat(lines[:, None], pixels, height))
        return _fill(x, lines, pixels), _fill(y, lines, pixels)

    def incidence(self, pixel: ArrayLike) -> Floats:
        """Return the incidence angle, in degrees from the vertical."""
        return self.track.incidence(self.slant_range(pixel))

    def gain(self, line: ArrayLike, pixel: ArrayLike, calibration: str = "sigma0") -> Floats:
        """Return A, in power = DN² / A². It drifts both ways, to catch readers that ignore that."""
        angle = np.radians(self.incidence(pixel))
        area = {"sigma0": np.sin(angle), "gamma0": np.tan(angle), "beta0": np.ones_like(angle)}
        drift = 1 + 0.02 * np.asarray(line, float) / self.rows
        drift = drift * (1.2 - 0.4 * np.asarray(pixel, float) / self.cols)
        return np.asarray(BETA_GAIN * drift / np.sqrt(area[calibration]))

    def noise(self, line: ArrayLike, pixel: ArrayLike) -> Floats:
        """The annotated thermal noise, in DN²."""
        noise = _range_noise(self, line, pixel)
        for swath, top, bottom, left, right in _noise_blocks(self):
            at_line, at_pixel = np.asarray(line), np.asarray(pixel)
            inside = (top <= at_line) & (at_line <= bottom)
            inside = inside & (left <= at_pixel) & (at_pixel <= right)
            noise = np.where(inside, noise * _azimuth_noise(self, swath, line), noise)
        return noise

    def dn(self, sigma0: ArrayLike, *, with_noise: bool = False) -> NDArray[np.uint16]:
        """The amplitudes that calibrate to linear `sigma0`. NaN becomes 0, which is no data."""
        line, pixel = np.arange(self.rows)[:, None], np.arange(self.cols)
        power = np.asarray(sigma0) * self.gain(line, pixel) ** 2
        if with_noise:
            power += self.noise(line, pixel)
        amplitude = np.rint(np.sqrt(power)).clip(1, 65535)
        return np.where(np.isnan(amplitude), 0, amplitude).astype(np.uint16)


def write_product(
    scene: Acquisition,
    folder: Path,
    *,
    sigma0: ArrayLike | Mapping[str, ArrayLike] | None = None,
    dn: ArrayLike | Mapping[str, ArrayLike] | None = None,
    layout: Packaging = "zip",
) -> Path:
    """Write the product into `folder` and return its path.

    Give linear `sigma0` or `dn`: a constant, an array, or one of those for each polarisation.
    """
    given = sigma0 if dn is None else dn
    if given is None or (sigma0 is not None and dn is not None):
        raise ValueError("Give either sigma0 or dn.")
    images = {}
    for polarization in scene.polarizations:
        values = given[polarization] if isinstance(given, Mapping) else given
        amplitude = scene.dn(values) if dn is None else np.asarray(values, np.uint16)
        images[polarization] = measurement(np.broadcast_to(amplitude, (scene.rows, scene.cols)))
    return pack(scene.name, product_files(scene, images), folder, layout)


def product_files(scene: Acquisition, images: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return a product's files by their SAFE paths, given each polarisation's TIFF."""
    files: dict[str, bytes] = {}
    for number, polarization in enumerate(scene.polarizations, 1):
        stem = (
            f"s1a-{scene.mode}-{scene.product_type}-{polarization}-{scene.start:%Y%m%dT%H%M%S}-"
            f"{scene.stop:%Y%m%dT%H%M%S}-000001-000001-{number:03}"
        ).lower()
        header = _header(scene, polarization, number)
        files |= {
            f"annotation/{stem}.xml": _document("product", header, _annotation(scene)),
            f"annotation/calibration/calibration-{stem}.xml": _document(
                "calibration", header, _calibration(scene)
            ),
            f"annotation/calibration/noise-{stem}.xml": _document("noise", header, _noise(scene)),
            f"measurement/{stem}.tiff": images[polarization],
        }
    return {"manifest.safe": _manifest(scene, files)} | files


def measurement(dn: NDArray[np.uint16]) -> bytes:
    """A TIFF stored as ESA stores it: uncompressed, one row to a strip."""
    import tifffile

    tiff = io.BytesIO()
    tifffile.imwrite(tiff, dn, rowsperstrip=1, photometric="minisblack", metadata=None)
    return tiff.getvalue()


def aws_path(path: str) -> str:
    """The short name that the AWS archive gives a SAFE file, such as `annotation/ew-hh.xml`."""
    return re.sub(r"s1[a-z]-(\w\w)-\w{3}-(\w\w)-[^/.]+", r"\1-\2", path)


def pack(name: str, files: Mapping[str, bytes], folder: Path, layout: Packaging) -> Path:
    """Write a product's files, keyed by their SAFE paths, as an archive would deliver them."""
    folder.mkdir(parents=True, exist_ok=True)
    if layout in ("zip", "deflated"):
        product = folder / f"{name}.zip"
        method = zipfile.ZIP_STORED if layout == "zip" else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(product, "w", method, compresslevel=1) as archive:
            for path, content in files.items():
                archive.writestr(f"{name}.SAFE/{path}", content)
        return product
    product = folder / {"safe": f"{name}.SAFE", "aws": name}[layout]
    if layout == "aws":
        info = {"id": name, "filenameMap": {path: aws_path(path) for path in files}}
        files = {aws_path(path): content for path, content in files.items()}
        files["productInfo.json"] = json.dumps(info, indent=2).encode()
    for path, content in files.items():
        (product / path).parent.mkdir(parents=True, exist_ok=True)
        (product / path).write_bytes(content)
    return product


def _nodes(size: int, step: int) -> NDArray[np.int64]:
    """Every `step`th index and the last one, so the last step is usually short."""
    return np.append(np.arange(0, size - 1, step), size - 1)


def _fill(mesh: Floats, lines: NDArray[np.int64], pixels: NDArray[np.int64]) -> Floats:
    wide = np.array([np.interp(np.arange(pixels[-1] + 1), pixels, row) for row in mesh])
    position = np.interp(np.arange(lines[-1] + 1), lines, np.arange(len(lines)))
    above = np.minimum(position.astype(int), len(lines) - 2)
    return np.asarray(wide[above] + np.diff(wide, axis=0)[above] * (position - above)[:, None])


def _range_noise(scene: Acquisition, line: ArrayLike, pixel: ArrayLike) -> Floats:
    across = np.asarray(pixel, float) / scene.cols
    along = np.asarray(line, float) / scene.rows
    return np.asarray((3000 + 4000 * (1 - across) ** 2) * (1 + 0.1 * along))


def _azimuth_noise(scene: Acquisition, swath: int, line: ArrayLike) -> Floats:
    return np.asarray(1 + 0.05 * swath + 0.2 * np.asarray(line) / scene.rows)


def _noise_blocks(scene: Acquisition) -> list[tuple[int, int, int, int, int]]:
    """Subswath, first and last line, first and last pixel. Stripmap has no blocks."""
    count = SUBSWATHS.get(scene.mode, 0) if scene.noise_format == "range_azimuth" else 0
    half = scene.rows // 2
    spans = [(0, half - 1), (half, scene.rows - 1)] if scene.mode == "EW" else [(0, scene.rows - 1)]
    return [
        (swath + 1, top, bottom, scene.cols * swath // count, scene.cols * (swath + 1) // count - 1)
        for swath in range(count)
        for top, bottom in spans
    ]


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%S.%f}"
    return f"{value:.15e}" if isinstance(value, float) else str(value)


def _xml(**children: Any) -> str:
    """Format XML elements in order. A dict nests; an array or a list carries its count."""
    parts = []
    for tag, value in children.items():
        count = f' count="{len(value)}"' if isinstance(value, list | np.ndarray) else ""
        if isinstance(value, np.ndarray):
            body = " ".join(format(v, ".6e" if value.dtype.kind == "f" else "d") for v in value)
        elif isinstance(value, list):
            body = "\n" + "".join(_xml(**{tag.removesuffix("List"): item}) for item in value)
        else:
            body = "\n" + _xml(**value) if isinstance(value, dict) else _text(value)
        parts.append(f"<{tag}{count}>{body}</{tag}>\n")
    return "".join(parts)


def _document(root: str, header: str, body: str) -> bytes:
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<{root}>\n{header}{body}</{root}>\n'.encode()


def _header(scene: Acquisition, polarization: str, number: int) -> str:
    fields = _xml(missionId="S1A", productType=scene.product_type, polarisation=polarization)
    fields += _xml(mode=scene.mode, swath=scene.mode, startTime=scene.start, stopTime=scene.stop)
    fields += _xml(absoluteOrbitNumber=1, missionDataTakeId=1, imageNumber=f"{number:03}")
    return _xml(adsHeader=fields)


def _pass(scene: Acquisition) -> str:
    return "Descending" if 90 < scene.heading % 360 < 270 else "Ascending"


def _annotation(scene: Acquisition) -> str:
    lines = _nodes(scene.rows, scene.rows // 10 + 1)
    pixels = _nodes(scene.cols, scene.cols // 20 + 1)
    lon, lat = scene.lonlat(lines[:, None], pixels)
    height, incidence = geoid_height(lon, lat), scene.incidence(pixels)
    echoes = 2 * scene.slant_range(pixels) / LIGHT_M_S
    delays = [timedelta(seconds=each) for each in (echoes - echoes[[0, -1]].mean()) / 2]
    points = [
        _xml(azimuthTime=scene.time(line) + delays[col], slantRangeTime=echoes[col])
        + _xml(line=line, pixel=pixel, latitude=lat[row, col], longitude=lon[row, col])
        + _xml(height=height[row, col], incidenceAngle=incidence[col])
        for row, line in enumerate(lines)
        for col, pixel in enumerate(pixels)
    ]
    product = {"pass": _pass(scene), "platformHeading": scene.heading, "projection": "Ground Range"}
    image = {
        "productFirstLineUtcTime": scene.start,
        "productLastLineUtcTime": scene.stop,
        "pixelValue": "Detected",
        "outputPixels": "16 bit Unsigned Integer",
        "rangePixelSpacing": scene.spacing_m,
        "azimuthPixelSpacing": scene.spacing_m,
        "azimuthTimeInterval": scene.spacing_m / GROUND_SPEED_M_S,
        "numberOfSamples": scene.cols,
        "numberOfLines": scene.rows,
    }
    processing = _xml(thermalNoiseCorrectionPerformed="false", ellipsoidName="WGS84")
    processing += _xml(ellipsoidSemiMajorAxis=6378137.0, ellipsoidSemiMinorAxis=6356752.314245)
    return _xml(
        generalAnnotation={"productInformation": product, "orbitList": _orbit(scene)},
        imageAnnotation={"imageInformation": image, "processingInformation": processing},
        geolocationGrid={"geolocationGridPointList": points},
        coordinateConversion={"coordinateConversionList": _range_conversions(scene)},
    )


def _orbit(scene: Acquisition) -> list[dict[str, Any]]:
    """State vectors 10 s apart, from a minute before the scene to a minute after it."""
    states = []
    for seconds in range(-60, (scene.stop - scene.start).seconds + 70, 10):
        position, velocity = (
            dict(zip("xyz", vector, strict=True))
            for vector in scene.track.state(float(scene.seconds(0)) + seconds)
        )
        time = scene.start + timedelta(seconds=seconds)
        states.append(
            {"time": time, "frame": "Earth Fixed", "position": position, "velocity": velocity}
        )
    return states


def _range_conversions(scene: Acquisition) -> list[dict[str, Any]]:
    """The polynomials between ground range and slant range, before the scene and after it."""
    pixels = np.linspace(-0.05, 1.05, 50) * scene.cols
    ground, slant = pixels * scene.spacing_m, scene.slant_range(pixels)
    near, degree = float(scene.slant_range(0)), 8 if np.ptp(ground) > 50_000 else 4

    def fitted(x: Floats, y: Floats) -> str:
        return " ".join(map(_text, np.polynomial.polynomial.polyfit(x, y, degree)))

    record = {"slantRangeTime": 2 * near / LIGHT_M_S, "sr0": near}
    to_ground = {"srgrCoefficients": fitted(slant - near, ground)}
    to_slant = {"gr0": 0.0, "grsrCoefficients": fitted(ground, slant)}
    times = scene.start - timedelta(seconds=1), scene.stop + timedelta(seconds=1)
    return [{"azimuthTime": time} | record | to_ground | to_slant for time in times]


def _vector_lines(scene: Acquisition) -> range:
    # As in real products, the last vector lies past the end of the image.
    step = scene.rows // 6 + 1
    return range(0, scene.rows + step, step)


def _vector_step(scene: Acquisition) -> int:
    # Real vectors hold every 40th pixel; a small scene needs more to follow the same curve.
    return min(40, scene.cols // 50 + 1)


def _calibration(scene: Acquisition) -> str:
    pixels = _nodes(scene.cols, _vector_step(scene))
    tables = {"sigmaNought": "sigma0", "betaNought": "beta0", "gamma": "gamma0", "dn": "beta0"}
    vectors = [
        {"azimuthTime": scene.time(line), "line": line, "pixel": pixels}
        | {tag: scene.gain(line, pixels, calibration) for tag, calibration in tables.items()}
        for line in _vector_lines(scene)
    ]
    return _xml(
        calibrationInformation={"absoluteCalibrationConstant": 1.0}, calibrationVectorList=vectors
    )


def _noise(scene: Acquisition) -> str:
    table = "noiseLut" if scene.noise_format == "legacy" else "noiseRangeLut"
    vectors = []
    for index, line in enumerate(_vector_lines(scene)):
        # Real range vectors do not all list the same pixels.
        pixels = _nodes(scene.cols, _vector_step(scene) + index % 2)
        vector = {"azimuthTime": scene.time(line), "line": line, "pixel": pixels}
        vectors.append(vector | {table: _range_noise(scene, line, pixels)})
    if scene.noise_format == "legacy":
        return _xml(noiseVectorList=vectors)
    blocks = []
    for swath, top, bottom, left, right in _noise_blocks(scene):
        lines = top + _nodes(bottom - top + 1, 10)
        blocks.append(
            _xml(swath=f"{scene.mode}{swath}", firstAzimuthLine=top, firstRangeSample=left)
            + _xml(lastAzimuthLine=bottom, lastRangeSample=right, line=lines)
            + _xml(noiseAzimuthLut=_azimuth_noise(scene, swath, lines))
        )
    return _xml(noiseRangeVectorList=vectors, noiseAzimuthVectorList=blocks)


def _manifest(scene: Acquisition, files: Mapping[str, bytes]) -> bytes:
    units, pointers, objects = "", "", ""
    annotation_ids: list[str] = []
    for path, content in files.items():
        stem = Path(path).stem
        is_image = path.startswith("measurement")
        kind = "measurement" if is_image else "product" if stem[:2] == "s1" else stem.split("-")[0]
        key = ("product" if kind == "product" else "") + stem.replace("-", "")
        schema = f'repID="s1Level1{kind.title()}Schema"'
        pointer = f'<dataObjectPointer dataObjectID="{key}"/>'
        if is_image:
            unit = f'unitType="Measurement Data Unit" dmdID="{" ".join(annotation_ids[-3:])}"'
        else:
            unit = 'unitType="Metadata Unit"'
            annotation_ids.append(f"{key}Annotation")
            pointers += f'<metadataObject ID="{key}Annotation">{pointer}</metadataObject>\n'
        units += f"<xfdu:contentUnit {unit} {schema}>{pointer}</xfdu:contentUnit>\n"
        objects += (
            f'<dataObject ID="{key}" {schema}><byteStream size="{len(content)}">'
            f'<fileLocation locatorType="URL" href="./{path}"/></byteStream></dataObject>\n'
        )
    version = "002.36" if scene.noise_format == "legacy" else "003.52"
    channels = "".join(
        _xml(**{"s1sarl1:transmitterReceiverPolarisation": name}) for name in scene.polarizations
    )
    bottom, right = scene.rows - 1, scene.cols - 1
    lons, lats = scene.lonlat([bottom, bottom, 0, 0], [0, right, right, 0])
    corners = " ".join(f"{lat:.6f},{lon:.6f}" for lon, lat in zip(lons, lats, strict=True))
    mode = "SM" if scene.mode not in SUBSWATHS else scene.mode
    metadata = {
        "processing": '<safe:processing name="Generated by Strandline: not a real acquisition">'
        '<safe:facility name="Strandline" organisation="Strandline">'
        f'<safe:software name="Sentinel-1 IPF" version="{version}"/>'
        "</safe:facility></safe:processing>",
        "platform": "<safe:platform><safe:familyName>SENTINEL-1</safe:familyName>"
        "<safe:number>A</safe:number><safe:instrument><safe:extension><s1sarl1:instrumentMode>"
        f"<s1sarl1:mode>{mode}</s1sarl1:mode><s1sarl1:swath>{scene.mode}</s1sarl1:swath>"
        "</s1sarl1:instrumentMode></safe:extension></safe:instrument></safe:platform>",
        "measurementOrbitReference": "<safe:orbitReference>"
        '<safe:orbitNumber type="start">1</safe:orbitNumber><safe:extension><s1:orbitProperties>'
        f"<s1:pass>{_pass(scene).upper()}</s1:pass>"
        "</s1:orbitProperties></safe:extension></safe:orbitReference>",
        "generalProductInformation": f"<s1sarl1:standAloneProductInformation>{channels}"
        f"<s1sarl1:productType>{scene.product_type}</s1sarl1:productType>"
        "</s1sarl1:standAloneProductInformation>",
        "acquisitionPeriod": "<safe:acquisitionPeriod>"
        f"<safe:startTime>{_text(scene.start)}</safe:startTime>"
        f"<safe:stopTime>{_text(scene.stop)}</safe:stopTime></safe:acquisitionPeriod>",
        "measurementFrameSet": "<safe:frameSet><safe:frame><safe:footPrint>"
        f"<gml:coordinates>{corners}</gml:coordinates>"
        "</safe:footPrint></safe:frame></safe:frameSet>",
    }
    wrapped = "".join(
        f'<metadataObject ID="{key}"><metadataWrap><xmlData>\n{body}\n'
        "</xmlData></metadataWrap></metadataObject>\n"
        for key, body in metadata.items()
    )
    safe = "http://www.esa.int/safe/sentinel-1.0"
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<xfdu:XFDU xmlns:xfdu="urn:ccsds:schema:xfdu:1" xmlns:gml="http://www.opengis.net/gml"
 xmlns:safe="{safe}" xmlns:s1="{safe}/sentinel-1" xmlns:s1sarl1="{safe}/sentinel-1/sar/level-1">
<informationPackageMap><xfdu:contentUnit unitType="SAFE Archive Information Package">
{units}</xfdu:contentUnit></informationPackageMap>
<metadataSection>\n{pointers}{wrapped}</metadataSection>
<dataObjectSection>\n{objects}</dataObjectSection>
</xfdu:XFDU>
""".encode()
