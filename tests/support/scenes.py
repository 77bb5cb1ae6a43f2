"""Complete Sentinel-1 products, made of real annotation and generated pixels.

With no sample data, the scenes get generated annotation of the same size, place and time.
"""

import json
import math
import re
import zipfile
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from xml.etree import ElementTree

import numpy as np

from strandline.commands.demo.safe import Acquisition, measurement, pack, product_files
from strandline.commands.demo.seaice import speckle
from tests.support.shared import RASTER

# Equivalent number of looks of EW GRDM and IW GRDH.
LOOKS = {"EW": 10.7, "IW": 4.4}
TIME_SPELLINGS = {
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d": "%Y-%m-%dT%H:%M:%S",
    r"20\d{6}T\d{6}": "%Y%m%dT%H%M%S",
    r"20\d{6}t\d{6}": "%Y%m%dt%H%M%S",
}


@dataclass(frozen=True)
class RealScene:
    """One polarisation of a real product, perhaps moved in longitude and time."""

    source: str
    polarization: str
    degrees: float = 0.0
    delay: timedelta = timedelta(0)

    def turned(self, degrees):
        """The scene turned east about the Earth's axis, which keeps its geometry exact."""
        return replace(self, degrees=self.degrees + degrees)

    def at(self, start):
        """The scene re-timed, and so renamed, to start in the same second as `start`."""
        return replace(self, delay=self.delay + (start.replace(microsecond=0) - self.start))

    @property
    def name(self):
        return self._retime(self.source.removesuffix(".SAFE"))

    @property
    def start(self):
        return datetime.strptime(self.name.split("_")[4], "%Y%m%dT%H%M%S").replace(tzinfo=UTC)

    @property
    def shape(self):
        image = self.xml().find("imageAnnotation/imageInformation")
        return int(image.findtext("numberOfLines")), int(image.findtext("numberOfSamples"))

    @cached_property
    def files(self):
        """The manifest and this polarisation's three XML files, by SAFE path."""
        wanted = rf"manifest\.safe|annotation/(calibration/\w+-)?s1\S+-grd-{self.polarization}-.*"
        return {
            self._retime(path): self._turn(self._retime(content.decode())).encode()
            for path, content in _originals(self.source)
            if re.fullmatch(wanted, path, re.IGNORECASE)
        }

    def xml(self, kind="annotation"):
        """The root element of the `annotation`, `calibration` or `noise` file."""
        return ElementTree.fromstring(self.files[self._path(kind)])

    def gain(self, line, pixel, table="sigmaNought"):
        """A, in power = DN² / A², at points. Interpolated by SciPy, not by our reader."""
        from scipy.interpolate import RegularGridInterpolator

        vectors = list(self.xml("calibration").iter("calibrationVector"))
        lines = [int(vector.findtext("line")) for vector in vectors]
        values = np.array([numbers(vector, table) for vector in vectors])
        return RegularGridInterpolator((lines, numbers(vectors[0], "pixel")), values)((line, pixel))

    def speckle(self, seed=0):
        """DN of a gently varying surface near -14 dB, with speckle and ragged borders of 0."""
        rows, cols = self.shape
        pixel = np.arange(cols)
        gain = self.gain(np.full(cols, rows // 2), pixel).astype(np.float32)
        across = np.sin(pixel / 310 + seed).astype(np.float32)
        dn = np.zeros((rows, cols), np.uint16)
        for top in range(0, rows, 512):
            line = np.arange(top, min(top + 512, rows))[:, None]
            power = 0.04 * np.exp(0.7 * np.sin(line / 430 + seed).astype(np.float32) * across)
            power *= speckle(power.shape, LOOKS[self.name[4:6]], seed * rows + top)
            ragged = 20 * (line // 1500 % 3)
            imaged = (pixel >= 90 + ragged) & (pixel < cols - 70 - ragged)
            imaged &= (line >= 20) & (line < rows - 20)
            dn[top : top + 512] = np.rint(np.sqrt(power) * gain).clip(1, None) * imaged
        return dn

    def write(self, folder, dn=None, layout="zip"):
        """Write the product and return its path. `dn` is a constant, an array, or speckle."""
        dn = self.speckle() if dn is None else np.asarray(dn, np.uint16)
        image = self._path("annotation").replace("annotation", "measurement")
        tiff = {image.replace(".xml", ".tiff"): measurement(np.broadcast_to(dn, self.shape))}
        return pack(self.name, self.files | tiff, folder, layout)

    def _path(self, kind):
        prefix = "annotation/s1" if kind == "annotation" else f"annotation/calibration/{kind}-"
        return next(path for path in self.files if path.startswith(prefix))

    def _retime(self, text):
        for pattern, spelling in TIME_SPELLINGS.items() if self.delay else ():

            def later(found, spelling=spelling):
                time = datetime.strptime(found[0], spelling).replace(tzinfo=UTC)
                return (time + self.delay).strftime(spelling)

            text = re.sub(pattern, later, text)
        return text

    def _turn(self, text):
        if not self.degrees:
            return text
        cos, sin = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))

        def east(longitude):
            return (float(longitude) + self.degrees + 180) % 360 - 180

        def vector(found):
            x, y = float(found[1]), float(found[2])
            return f"<x>{x * cos - y * sin:.15e}</x><y>{x * sin + y * cos:.15e}</y>"

        def corners(found):
            return re.sub(r"(?<=,)\S+", lambda lon: f"{east(lon[0]):.6f}", found[0])

        text = re.sub(r"(?<=<longitude>)[^<]+", lambda lon: f"{east(lon[0]):.15e}", text)
        text = re.sub(r"(?<=<gml:coordinates>)[^<]+", corners, text)
        return re.sub(r"<x>([^<]+)</x>\s*<y>([^<]+)</y>", vector, text)


def numbers(element, tag):
    return np.array(element.findtext(tag).split(), float)


def _originals(source):
    """SAFE path and content of each file of a sample product, whatever its layout."""
    folder = RASTER / "sentinel1" / source
    if not RASTER.is_dir():
        return _generated(LIKE_REAL[source])
    if (archive := folder / f"{source}.zip").exists():
        with zipfile.ZipFile(archive) as members:
            return [(name.partition("/")[2], members.read(name)) for name in members.namelist()]
    if (info := folder / "productInfo.json").exists():
        stored_as = json.loads(info.read_text())["filenameMap"]
    else:
        stored_as = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*")}
    files = {path: folder / stored for path, stored in stored_as.items()}
    return [(path, file.read_bytes()) for path, file in files.items() if file.is_file()]


def _generated(scene):
    files = product_files(scene, dict.fromkeys(scene.polarizations, b""))
    # Until July 2015, ESA's noise tables were 90 dB too low.
    if scene.start < datetime(2015, 7, 1, tzinfo=UTC):
        noise = [path for path in files if "/noise-" in path]
        files |= {path: files[path].replace(b"e+03", b"e-06") for path in noise}
    return list(files.items())


# Kara Sea, 75 to 103° E: turned by 90° it lies across the antimeridian.
EW = RealScene("S1A_EW_GRDM_1SDH_20221130T014342_20221130T014446_046117_058549_BB15", "HH")
EW_HV = replace(EW, polarization="HV")
# France, UTM zone 31.
IW = RealScene("S1A_IW_GRDH_1SDV_20210809T173953_20210809T174018_039156_049F13_6FF8.SAFE", "VV")
# Germany, with the noise format of before 2018.
IW_LEGACY = RealScene("S1A_IW_GRDH_1SDV_20150222T170725_20150222T170750_004739_005DD8_CEAB", "VV")

LIKE_REAL = {
    EW.source: Acquisition(EW.start, 87.9, 79.5, 205, 40, 10708, 10487, "EW", ("HH", "HV")),
    IW.source: Acquisition(IW.start, 3.4, 45.5, 350, 10, 16676, 26144, "IW", ("VV",)),
    IW_LEGACY.source: Acquisition(
        IW_LEGACY.start, 10.5, 49.8, 350, 10, 16685, 25357, "IW", ("VV",), noise_format="legacy"
    ),
}
