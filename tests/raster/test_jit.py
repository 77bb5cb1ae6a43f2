"""Compiling kernels."""

from numba.core.caching import CacheImpl

from strandline.raster.kernels.jit import kernel


def test_a_kernel_runs_with_no_folder_for_its_cache(monkeypatch):
    for locator in CacheImpl._locator_classes:
        monkeypatch.setattr(locator, "ensure_cache_path", refuse)

    @kernel
    def double(value):
        return 2 * value

    assert double(21) == 42
    assert double.stats.cache_path is None


def refuse(_):
    raise PermissionError
