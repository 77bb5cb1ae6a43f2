"""Copernicus Marine's Zarr stores, held against what xarray wrote into them."""

import json
import math
from datetime import date

import numpy as np
import pytest
import rasterio

import strandline
from tests.raster.test_netcdf import unpacked
from tests.standins.cmems import Marine, currents
from tests.standins.server import Reply, changed
from tests.support.rasters import read

FIRST, DAYS = date(2024, 3, 1), ["2024-03-01", "2024-03-02"]


@pytest.fixture
def ocean():
    return currents(FIRST, 2)


@pytest.fixture
def marine(serve, tmp_path, ocean):
    marine = serve(Marine(tmp_path / "stores"))
    marine.publish(ocean)
    return marine


def declare(workspace, marine, **keys):
    product = {
        "type": "mosaic",
        "source": marine.source(**keys),
        "read": {"type": "netcdf", "variable": ["uo", "vo"]},
        "days": {"from": DAYS[0], "to": DAYS[-1]},
    }
    workspace.write(products={"daily": product})


def maps(ocean, day, layer=-1):
    return ocean.isel(time=day, elevation=layer).to_dataarray().values[:, ::-1]


def test_the_top_layer_arrives_as_it_was_written_and_a_revised_day_is_built_again(
    workspace, marine, ocean
):
    declare(workspace, marine, user="someone")
    assert workspace.steps("build").keys() == set(DAYS) and not marine.chunks()
    assert workspace.run().ok
    for number, day in enumerate(DAYS):
        np.testing.assert_array_equal(read(workspace.path(day)), maps(ocean, number))
    with rasterio.open(workspace.path(DAYS[0])) as raster:
        assert (raster.units, tuple(raster.bounds)) == (("m s-1",) * 2, (-181, -81, 179, 91))
    assert 403 in {call.status for call in marine.bucket.calls("^GET")}
    assert len(marine.chunks()) == len(set(marine.chunks()))
    assert {call.params["x-cop-user"] for call in marine.bucket.log} == {"someone"}
    assert workspace.steps() == []
    ocean.vo[1] *= 0.5
    marine.publish(ocean, admp_updating_start_date=f"{DAYS[1]}T00:00:00Z")
    assert workspace.steps() == []
    marine.versions["202406"] = {}
    assert list(workspace.steps("build")) == DAYS[1:] and workspace.run().ok
    np.testing.assert_array_equal(read(workspace.path(DAYS[1])), maps(ocean, 1))


def test_a_box_at_a_depth_costs_only_its_chunks_and_keeps_its_packing(workspace, marine, ocean):
    packing = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -32767}
    marine.publish(ocean, packing=packing)
    declare(workspace, marine, bbox=[10, 60, 30, 70], depth=15.8)
    marine.bucket.fail("GET .*uo/0", Reply(503))
    marine.bucket.fail("GET .*vo/0", changed(body=b"damaged"))
    assert workspace.run().ok
    expected = ocean.sel(latitude=slice(54, 76), longitude=slice(4, 36))
    np.testing.assert_allclose(unpacked(workspace.path(DAYS[0])), maps(expected, 0, 0), atol=6e-4)
    assert set(marine.chunks()) == {f"{name}/{t}.0.2.1" for name in ("uo", "vo") for t in (0, 1)}


def test_the_newest_version_that_is_released_is_read(workspace, marine, ocean):
    marine.publish(ocean * 2, "202411")
    marine.versions |= {"202501": None, "209901": {"admp_released_date": "2099-01-01T00:00:00Z"}}
    for keys, factor in (({}, 2), ({"version": 202406}, 1)):
        declare(workspace, marine, **keys)
        assert workspace.run().ok
        np.testing.assert_array_equal(read(workspace.path(DAYS[0])), factor * maps(ocean, 0))


def test_a_step_that_is_rewritten_while_it_is_fetched_is_not_stored(workspace, marine, ocean):
    declare(workspace, marine)
    marine.bucket.fail("GET .*vo/0.2.1.0", lambda reply: marine.publish(ocean * 2) or reply)
    assert "has changed since it was listed" in str(workspace.run().failures)
    assert not workspace.path(DAYS[0]).exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dataset": "cmems_mod_glo_phy-cur_anfc_0.083deg_P1D"}, "Did you mean"),
        ({"variables": "u"}, "no variable 'u'"),
        ({"depth": 8}, "It has: 0.494, 1.541, 15.81"),
        ({"version": 201901}, "no version '201901'"),
        ({"bbox": [0, -90, 10, -88]}, "its latitude runs from -80 to 90"),
    ],
)
def test_a_wrong_key_is_explained(workspace, marine, keys, message):
    declare(workspace, marine, **keys)
    assert message in workspace.plan().errors[0].message


def test_a_codec_that_could_run_code_is_refused(workspace, marine):
    metadata = json.loads((marine.folder / "202406/.zmetadata").read_text())
    metadata["metadata"]["time/.zarray"]["compressor"] = {"id": "pickle"}
    marine.bucket.fail("zmetadata", Reply(200, metadata), math.inf)
    declare(workspace, marine)
    assert "time cannot be read" in workspace.plan().errors[0].message


def test_probe_shows_the_variables(workspace, marine):
    workspace.write(sources={"ocean": marine.source()}, products={})
    report = strandline.probe(strandline.load_project(workspace.file), "ocean", day=FIRST)
    assert "uo  180 x 86 float32" in repr(report)
