"""The released Strandline, from this repository's history, to write what an upgrade must open."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

RELEASE = "7e3427b"
REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def released_files(tmp_path_factory):
    """A folder with the release's `src` and `docs`. Workers share it, and what it compiles."""
    ours = tmp_path_factory.getbasetemp()
    root = (ours.parent if "PYTEST_XDIST_WORKER" in os.environ else ours) / "released"
    with FileLock(root.with_suffix(".lock")):
        if not root.exists():
            _extract(root)
    return root


def _extract(root):
    command = ["git", "-C", REPOSITORY, "archive", RELEASE, "src", "docs"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        why = f"the repository's history lacks {RELEASE}. Fetch it with: git fetch --unshallow"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(root, filter="data")


@pytest.fixture(scope="session")
def released(released_files):
    """Runs the released command line in a folder: `released(folder, "run")`."""

    def run(folder, *arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "strandline", *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(released_files / "src")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    return run
