"""The environment in which GDAL opens rasters."""

from typing import Any


def gdal_env(**options: str | bool) -> Any:
    """Return a context with these GDAL options and no cloud credentials.

    Remote files reach GDAL through our own clients. Left to itself, rasterio would set up an AWS
    session at every call, which costs more than opening a file.
    """
    import rasterio
    from rasterio.session import DummySession

    return rasterio.Env(session=DummySession(), **options)
