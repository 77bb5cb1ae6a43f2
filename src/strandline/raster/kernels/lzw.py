"""Decodes TIFF's LZW, which is what GDAL's COG driver writes by default."""

from strandline.raster.crs import Array
from strandline.raster.kernels.jit import kernel

CODES = 4096
_CLEAR, _END, _FIRST = 256, 257, 258


@kernel
def decode(packed: Array, starts: Array, out: Array) -> int:
    """Fill `out`, and return how many bytes there were; -1 if they are damaged.

    Each code's string lies in `out` already. `starts`, of `CODES` numbers, is room to note where.
    """
    held = bits = at = size = 0
    width, free = 9, -1
    while size < len(out):
        while bits < width:
            if at == len(packed):
                return size
            held, bits, at = (held & 0xFFFF) << 8 | int(packed[at]), bits + 8, at + 1
        bits -= width
        code = held >> bits & ((1 << width) - 1)
        if code == _CLEAR:
            width, free = 9, _FIRST
            continue
        if code == _END:
            break
        if code >= free or free == CODES:
            return -1
        # The string of `free` is this one and the first byte of the next.
        starts[free] = size
        if code < _CLEAR:
            out[size] = code
            size += 1
        else:
            start = starts[code]
            for source in range(start, min(starts[code + 1] + 1, start + len(out) - size)):
                out[size] = out[source]
                size += 1
        free += 1
        if free == 1 << width and width < 12:
            width += 1
    return size
