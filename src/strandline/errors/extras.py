"""Optional parts, and how to install one that is missing."""

from __future__ import annotations

from importlib.util import find_spec

from strandline.errors import StrandlineError

PACKAGES = {
    "dagster": ("dagster",),
    "dask": ("distributed",),
    "icechunk": ("icechunk",),
    "notify": ("apprise",),
    "s3": ("boto3",),
    "serve": ("tipg", "uvicorn", "plotly", "xstatic-leaflet", "basemap-data"),
    "xarray": ("xarray",),
}
"""What each extra installs."""

_MODULES = {"xstatic-leaflet": "xstatic.pkg.leaflet", "basemap-data": "mpl_toolkits.basemap_data"}


def _is_missing(package: str) -> bool:
    try:
        return find_spec(_MODULES.get(package, package)) is None
    except ModuleNotFoundError:  # Its parent is missing too.
        return True


def require(extra: str, purpose: str, otherwise: str = "") -> None:
    """Raise an error that gives the command, unless an extra is installed."""
    # The packages are named, since `pip install strandline[...]` would look for us on PyPI.
    if missing := [name for name in PACKAGES[extra] if _is_missing(name)]:
        lack = f"{purpose} needs {' and '.join(missing)}. {otherwise}".rstrip()
        raise StrandlineError(f"{lack} Run: pip install {' '.join(missing)}")
