"""Sentinel-1 radiometry."""

import numpy as np

from strandline.raster.crs import Array
from strandline.raster.kernels import kernel, step


@step
def _between_lines(table: Array, position: float, left: int, out: Array) -> None:
    upper = min(int(position), len(table) - 2)
    down = np.float32(position - upper)
    above, below = table[upper, left:], table[upper + 1, left:]
    for col in range(len(out)):
        out[col] = above[col] + down * (below[col] - above[col])


@kernel
def calibrate(
    numbers: Array,
    top: int,
    left: int,
    gain: tuple[Array, Array],
    noise: tuple[Array, Array],
    blocks: Array,
    block_noise: Array,
) -> Array:
    """(DN^2 - noise) / gain^2 for a window of an image, and NaN where DN is 0.

    `gain` and `noise` are each a table with a row for each annotated line, and the fractional row
    of that table for each image line. Within each of `blocks` (first and last line and column),
    noise is multiplied by that block's factor for the line.
    """
    height, width = numbers.shape
    power = np.empty((1, height, width), np.float32)
    gains, noises = np.empty(width, np.float32), np.zeros(width, np.float32)
    for row in range(height):
        line = top + row
        _between_lines(gain[0], gain[1][line], left, gains)
        if len(noise[0]):
            _between_lines(noise[0], noise[1][line], left, noises)
        for block in range(len(blocks)):
            if blocks[block, 0] <= line <= blocks[block, 1]:
                start, stop = blocks[block, 2] - left, blocks[block, 3] + 1 - left
                for col in range(max(start, 0), min(stop, width)):
                    noises[col] *= block_noise[block, line]
        row_numbers, out = numbers[row], power[0, row]
        for col in range(width):
            number = np.float32(row_numbers[col])
            value = (number * number - noises[col]) / (gains[col] * gains[col])
            out[col] = value if number > 0 else np.float32(np.nan)
    return power
