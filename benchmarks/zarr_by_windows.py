"""The rival of a cube: read a COG by windows with rasterio, and write them with zarr.

It gets the same codec, chunks and shards, reads only windows that hold data, and uses every core.
"""

import sys

import numpy as np
import rasterio
import zarr
from rasterio.windows import Window
from zarr.codecs import ZstdCodec

SHARD, TILE = 8192, 512


def main(cog, store):
    with rasterio.open(cog, num_threads="all_cpus") as raster:
        data = zarr.create_array(
            store,
            shape=(1, *raster.shape),
            chunks=(1, TILE, TILE),
            shards=(1, SHARD, SHARD),
            dtype=raster.dtypes[0],
            fill_value=np.nan,
            compressors=ZstdCodec(level=1),
        )
        occupied = {}
        for (row, col), window in raster.block_windows(1):
            if raster.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", 1):
                shard = window.row_off // SHARD, window.col_off // SHARD
                occupied.setdefault(shard, []).append(window)
        for windows in occupied.values():
            window: Window = rasterio.windows.union(windows)
            data[(0, *window.toslices())] = raster.read(1, window=window)


if __name__ == "__main__":
    main(*sys.argv[1:])
