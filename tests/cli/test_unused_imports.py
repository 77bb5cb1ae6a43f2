"""The command line defers boto3, and whoever needs it still gets it."""

import subprocess
import sys

SCRIPT = """
import sys
from strandline.cli.unused_imports import skip_unused_imports
skip_unused_imports()
import httpx, rasterio.session
assert not {"botocore", "rich"} & sys.modules.keys()
from boto3.session import Session
assert rasterio.session.boto3.Session is Session is sys.modules["boto3"].Session
"""


def test_boto3_loads_only_when_it_is_used():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
