"""Optional parts, and how to install one that is missing."""

from __future__ import annotations

from importlib.util import find_spec

from strandline.errors import StrandlineError

PACKAGES = {
    "dagster": ("dagster",),
    "dask": ("distributed",),
    "s3": ("boto3",),
    "serve": ("tipg", "uvicorn"),
}
"""What each extra installs. Each package is imported under its own name."""


def require(extra: str, purpose: str, otherwise: str = "") -> None:
    """Raise an error that gives the command, unless an extra is installed."""
    # The packages are named, since `pip install strandline[...]` would look for us on PyPI.
    if missing := [name for name in PACKAGES[extra] if find_spec(name) is None]:
        lack = f"{purpose} needs {' and '.join(missing)}. {otherwise}".rstrip()
        raise StrandlineError(f"{lack} Run: pip install {' '.join(missing)}")
