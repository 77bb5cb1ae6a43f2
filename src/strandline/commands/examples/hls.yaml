# Cloud-free NDVI of the Mesilla Valley every 16 days, from Harmonized Landsat and Sentinel-2.
# Needs EARTHDATA_TOKEN.

store: out                  # or s3://bucket/prefix

sources:
  hls:
    type: cmr
    collections: [HLSL30, HLSS30]
    version: "2.0"

products:
  ndvi:
    type: mosaic
    source: hls
    read:
      type: geotiff
      inputs:
        red: "*.B04.tif"
        nir: "HLS.{L30.*.B05,S30.*.B8A}.tif"   # the two satellites number it differently
        fmask: "*.Fmask.tif"
      mask: {fmask: {bits: [1, 2, 3]}}         # cloud, next to cloud, and shadow
      compute: {ndvi: "(nir - red) / (nir + red)"}
    area: [-106.95, 32.0, -106.6, 32.45]       # or a polygon file. It is also what is searched
    grid: {crs: EPSG:32613, resolution: 30}
    period: 16d
    overlap: median
    days: {last: 4}                            # periods
