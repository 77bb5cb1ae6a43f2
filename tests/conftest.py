import atexit
import gc
import os
import signal
import tempfile

import pytest
import rasterio.session
from hypothesis import settings

from strandline.errors import masking
from tests.support.projects import Workspace
from tests.support.s3 import moto_port, s3  # noqa: F401

pytest_plugins = [
    "tests.standins.fixtures",
    "tests.support.postgres",
    "tests.support.layers",
    "tests.support.released",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No cloud client may go looking for real credentials or a metadata service.
for name in [name for name in os.environ if name.startswith(("AWS_", "EARTHDATA_", "CDSE_"))]:
    del os.environ[name]
os.environ.pop("GITHUB_STEP_SUMMARY", None)
_dem_cache = tempfile.TemporaryDirectory(prefix="strandline-dem-")
atexit.register(_dem_cache.cleanup)
os.environ |= {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Nor may a scene with high land fetch the public DEM, or keep tiles in the user's cache.
    "STRANDLINE_COPERNICUS_URL": "http://127.0.0.1:9",
    "STRANDLINE_DEM_CACHE": _dem_cache.name,
}
# GDAL reads those itself, and rasterio would set up an AWS session for each file that a test opens.
rasterio.session.Session.from_environ = rasterio.session.DummySession

SLOWEST = ("system", "remote", "web", "manual", "cubes")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a server or a lock."""
    return (yield) + 1


def pytest_collection_modifyitems(items):
    """Start the folders with long tests first, so that no worker is left to end alone."""
    items.sort(key=lambda item: not item.nodeid.startswith(tuple(f"tests/{f}/" for f in SLOWEST)))
    gc.freeze()  # Otherwise each full collection walks every test and library.


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(autouse=True)
def _forget_secrets():
    yield
    masking.forget()
