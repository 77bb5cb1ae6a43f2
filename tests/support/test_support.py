"""The generated products and the position truth, checked against GDAL, SciPy and ESA's grids."""

from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from pyproj import Geod, Transformer
from scipy.interpolate import RBFInterpolator

from strandline.commands.demo.safe import Acquisition, write_product
from strandline.commands.demo.seaice import SeaIce
from tests.support.range_doppler import grid_points, locate, open_sea_pixels
from tests.support.scenes import EW, IW, IW_LEGACY
from tests.support.shared import needs_shared


def element_paths(element, parent=""):
    path = f"{parent}/{element.tag}"
    return {path}.union(*(element_paths(child, path) for child in element))


@pytest.mark.parametrize("layout", ["safe", "zip", "deflated"])
def test_gdal_reads_a_generated_product(tmp_path, layout):
    scene = Acquisition(polarizations=("HH", "HV"))
    dn = np.random.default_rng(0).integers(0, 900, (scene.rows, scene.cols))
    path = write_product(scene, tmp_path, dn={"HH": dn, "HV": 7}, layout=layout)
    folder = path if layout == "safe" else f"/vsizip/{path}/{scene.name}.SAFE"
    with rasterio.open(f"{folder}/manifest.safe") as product:
        assert (product.read(1) == dn).all()
        assert (product.read(2) == 7).all()
        for point in product.gcps[0]:
            assert (point.x, point.y) == pytest.approx(scene.lonlat(point.row, point.col))


@needs_shared
@pytest.mark.parametrize(("real", "noise_format"), [(EW, "range_azimuth"), (IW_LEGACY, "legacy")])
def test_generated_annotation_has_only_real_elements(tmp_path, real, noise_format):
    product = write_product(Acquisition(noise_format=noise_format), tmp_path, dn=1, layout="aws")
    for kind in ("annotation", "calibration", "noise"):
        prefix = "" if kind == "annotation" else f"calibration/{kind}-"
        ours = ElementTree.parse(product / f"annotation/{prefix}ew-hh.xml").getroot()
        assert element_paths(ours) <= element_paths(real.xml(kind))
    manifest = ElementTree.parse(product / "manifest.safe").getroot()
    assert element_paths(manifest) <= element_paths(ElementTree.XML(real.files["manifest.safe"]))


def test_map_positions_follow_the_exact_ones_across_the_pole():
    scene = Acquisition(lat=89.9, spacing_m=200)
    project = Transformer.from_crs(4326, 3413, always_xy=True).transform
    exact = project(*scene.lonlat(*np.ogrid[: scene.rows, : scene.cols], height=0))
    np.testing.assert_allclose(scene.map_xy("EPSG:3413", 0), exact, atol=0.01, rtol=0)


def test_ice_drifts_as_a_whole():
    ice = SeaIce(drift_m=(1000, -3000))
    y, x = np.mgrid[:60_000:200, :60_000:200]
    assert (ice.sigma0(x + 2000, y - 6000, day=2) == ice.sigma0(x, y)).all()
    assert (ice.sigma0(x, y, day=2) != ice.sigma0(x, y)).mean() > 0.9


@pytest.mark.parametrize("scene", [EW, IW, EW.turned(90).at(datetime(2024, 1, 1, tzinfo=UTC))])
def test_range_doppler_reproduces_the_geolocation_grid(scene):
    annotation = scene.xml()
    line, pixel, lon, lat, height = grid_points(annotation)
    solved = locate(annotation, line, pixel, height, as_grid=True)
    assert Geod(ellps="WGS84").inv(*solved, lon, lat)[2].max() < 0.1


@pytest.mark.parametrize("scene", [Acquisition(), Acquisition(lat=-45, lon=180, spacing_m=1200)])
def test_a_generated_orbit_agrees_with_its_tie_points(tmp_path, scene):
    product = write_product(scene, tmp_path, dn=1, layout="aws")
    annotation = ElementTree.parse(product / "annotation/ew-hh.xml").getroot()
    line, pixel, lon, lat, height = grid_points(annotation)
    solved = locate(annotation, line, pixel, height)
    assert Geod(ellps="WGS84").inv(*solved, lon, lat)[2].max() < 0.1


@needs_shared
def test_a_spline_through_the_grid_is_near_the_truth_over_open_sea():
    annotation = EW.xml()
    line, pixel, lon, lat, _ = (column.ravel() for column in grid_points(annotation))
    project = Transformer.from_crs(4326, 3413, always_xy=True).transform
    spline = RBFInterpolator(np.c_[line, pixel], np.c_[project(lon, lat)])
    sample = open_sea_pixels(annotation)
    errors = np.hypot(
        *(spline(np.c_[sample]).T - project(*locate(annotation, *sample, as_grid=True)))
    )
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(11, abs=2)
    assert errors.max() < 80
