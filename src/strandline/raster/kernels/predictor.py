"""Undoes TIFF's horizontal differencing."""

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel


@kernel
def undo_differences(
    rows: Array, skip: int, gap: float, out: Array, corner: tuple[int, int]
) -> None:
    """Sum each row up into `out` at `corner`, less its first `skip` values, with NaN for `gap`."""
    whole, real = rows.dtype.type, out.dtype.type
    width, nodata = min(rows.shape[1] - skip, out.shape[1] - corner[1]), real(gap)
    for row in range(len(rows)):
        steps, total = rows[row], whole(0)
        for i in range(skip + width):
            total = whole(total + steps[i])
            steps[i] = total
        stored, values = steps[skip:], out[corner[0] + row, corner[1] :]
        for i in range(width):  # A loop of its own, which vectorises.
            value = real(stored[i])
            values[i] = real(np.nan) if value == nodata else value


@kernel
def undo_float_differences(
    rows: Array, skip: int, gap: float, out: Array, corner: tuple[int, int]
) -> None:
    """As `undo_differences`, for rows of float32s' highest bytes, then the next, and so on."""
    count, nodata = rows.shape[1] // 4, np.float32(gap)
    width = min(count - skip, out.shape[1] - corner[1])
    for row in range(len(rows)):
        steps, total = rows[row], np.uint8(0)
        for i in range(len(steps)):
            total = np.uint8(total + steps[i])
            steps[i] = total
        a, b = steps[skip:], steps[count + skip :]
        c, d = steps[2 * count + skip :], steps[3 * count + skip :]
        values = out[corner[0] + row, corner[1] :]
        for i in range(width):
            value = np.uint32(a[i] << 24 | b[i] << 16 | c[i] << 8 | d[i]).view(np.float32)
            values[i] = np.float32(np.nan) if value == nodata else value
