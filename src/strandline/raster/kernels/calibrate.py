"""Radiometric calibration and noise removal for Sentinel-1."""

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel, step


@step
def _rows_around(table: tuple[Array, Array], line: int, left: int) -> tuple[Array, Array, float]:
    rows, places = table
    upper = int(places[line])
    return rows[upper, left:], rows[upper + 1, left:], np.float32(places[line] - upper)  # type: ignore[return-value]


@kernel
def calibrate(
    numbers: Array,
    stride: int,
    corner: tuple[int, int],
    spans: Array,
    factor: tuple[Array, Array],
    noise: tuple[Array, Array],
    blocks: Array,
    block_noise: Array,
    power: Array,
) -> None:
    """(DN^2 - noise) x factor for a window of an image, and NaN where DN is 0.

    `numbers` runs on from the window's first pixel, with a row every `stride` values. Only the
    columns of each row's `spans` are written.
    `factor` and `noise` are each a table with a row for each annotated line, and the fractional row
    of that table for each image line. Within each of `blocks` (first and last line and column),
    noise is multiplied by that block's value for the line.
    """
    has_noise = len(noise[0]) > 0
    for row in range(len(power)):
        first, last = spans[row, 0], spans[row, 1]
        line, left = corner[0] + row, corner[1] + first
        row_numbers, out = numbers[row * stride + first :], power[row, first:last]
        if has_noise:
            above, below, down = _rows_around(noise, line, left)
            for col in range(len(out)):
                out[col] = above[col] + down * (below[col] - above[col])
            for block in range(len(blocks)):
                if blocks[block, 0] <= line <= blocks[block, 1]:
                    inside = out[
                        max(blocks[block, 2] - left, 0) : max(blocks[block, 3] + 1 - left, 0)
                    ]
                    for col in range(len(inside)):
                        inside[col] *= block_noise[block, line]
        above, below, down = _rows_around(factor, line, left)
        for col in range(len(out)):
            number = np.float32(row_numbers[col])
            signal = number * number - out[col] if has_noise else number * number
            value = signal * (above[col] + down * (below[col] - above[col]))
            out[col] = value if number > 0 else np.float32(np.nan)
