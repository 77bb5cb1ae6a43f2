"""Opens NetCDF and HDF5 files, and refuses those that are cut short or point to other files."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import netCDF4
import numpy as np

from strandline.errors import GranuleError

_LIBRARY = threading.Lock()
"""The NetCDF library is not safe on threads, even for different files."""


@contextmanager
def opened(path: Path, check: bool = True) -> Iterator[Any]:
    """Open a dataset that gives raw stored values. The library's lock is held meanwhile."""
    try:
        with _LIBRARY:
            with path.open("rb") as file:
                is_classic = file.read(3) == b"CDF"
            if check and not is_classic:
                _refuse_outside_data(path)
            with netCDF4.Dataset(path.absolute()) as dataset:
                dataset.set_auto_maskandscale(False)
                if check and is_classic:
                    _refuse_cut_short(dataset, path)
                yield dataset
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise GranuleError(f"it is damaged, or not a NetCDF or HDF5 file ({cause}).") from error


@contextmanager
def created(path: Path | None, mode: Literal["w", "a"] = "w") -> Iterator[Any]:
    """Open a dataset to write to, in memory if it has no path. The library's lock is held."""
    with _LIBRARY, netCDF4.Dataset(path or "memory", mode, memory=None if path else 0) as dataset:
        yield dataset


def _refuse_outside_data(path: Path) -> None:
    """Refuse external links and storage: they could publish values from any other file."""
    from h5py import File, h5d, h5l, h5o

    def outside(name: bytes, link: Any) -> bytes | None:
        if link.type != h5l.TYPE_HARD:
            return None if link.type == h5l.TYPE_SOFT else name
        if not isinstance(member := h5o.open(file.id, name), h5d.DatasetID):
            return None
        storage = member.get_create_plist()
        return name if storage.get_external_count() or storage.get_layout() == h5d.VIRTUAL else None

    with File(path, locking=False) as file:
        root = file["/"]
        name = root.id.links.visit(outside, info=True)
    if name:
        raise GranuleError(
            f"its '{name.decode(errors='replace')}' lies in another file, which is not read. "
            "Write one file that holds it all."
        )


def _refuse_cut_short(dataset: Any, path: Path) -> None:
    """Refuse a truncated NetCDF-3 file.

    Past the end of a file the library reads zeros, but past the end of memory it fails. So the last
    value of each variable is read from a memory map.
    """
    size = sum(each.size * each.dtype.itemsize for each in dataset.variables.values())
    try:
        # It reads the header in blocks, so a tiny file cannot be opened in memory.
        with (
            suppress(PermissionError),
            netCDF4.Dataset("whole", memory=np.memmap(path, mode="r").data) as whole,
        ):
            whole.set_auto_maskandscale(False)
            for variable in whole.variables.values():
                if variable.size:
                    variable[(-1,) * variable.ndim]
    except RuntimeError:
        size = np.inf
    if size > path.stat().st_size:
        raise GranuleError("it is cut short. Fetch or write it again.")


def attribute(variable: Any, name: str) -> Any:
    return variable.getncattr(name) if name in variable.ncattrs() else None


def text(variable: Any, name: str) -> str:
    value = attribute(variable, name)
    return "" if value is None else str(value).strip()


def decimal(number: Any) -> float:
    """Return the decimal that an attribute meant: 0.01 for a float32's 0.00999999977."""
    return float(str(np.ravel(number)[0]))
