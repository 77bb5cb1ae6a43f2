"""Real sample data, which lies beside the checkout and is not part of it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
RASTER = SHARED / "raster"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no sample data at ../shared/data")
