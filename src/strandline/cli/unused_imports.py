"""Spares the command line what its libraries import and it seldom uses: a tenth of a second."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def skip_unused_imports() -> None:
    # httpx imports its own command line, with Click, Rich and Pygments, unless that fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    sys.meta_path.insert(0, _SessionFinder())


class _SessionFinder:
    """Defers the import of boto3 in `rasterio.session`, and in no other module."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "rasterio.session" else None
        if not (spec and isinstance(spec.loader, SourceFileLoader) and find_spec("boto3")):
            return None
        spec.loader = _SessionLoader(name, spec.loader.path)
        return spec


class _SessionLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def deferring(name: str, *details: Any) -> Any:
            return _Boto3() if name == "boto3" else builtins.__import__(name, *details)

        vars(module)["__builtins__"] = vars(builtins) | {"__import__": deferring}
        super().exec_module(module)


class _Boto3:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("boto3"), name)
