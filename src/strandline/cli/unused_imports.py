"""Spares the command line what its libraries import and it seldom uses: a tenth of a second."""

from __future__ import annotations

import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands for a module until it is used. The standard LazyLoader would load it on `import`."""

    _lock = threading.RLock()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__path__", "__version__"):
            raise AttributeError(name)
        with self._lock:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
            return getattr(import_module(self.__name__), name)


def skip_unused_imports() -> None:
    # httpx imports its own command line, with Click, Rich and Pygments, unless that fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # rasterio imports boto3 if it is installed.
    if "boto3" not in sys.modules and (spec := find_spec("boto3")):
        sys.modules["boto3"] = deferred = _Deferred("boto3")
        deferred.__spec__ = spec
