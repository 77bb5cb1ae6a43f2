# Cloud-free monthly NDVI of Texel, from Sentinel-2 at Earth Search, and a time series of it.
# No account is needed.

store: out                  # or s3://bucket/prefix

sources:
  sentinel2:
    type: stac
    url: https://earth-search.aws.element84.com/v1
    collections: [sentinel-2-c1-l2a]

products:
  ndvi: &ndvi
    type: mosaic
    source: sentinel2
    read:
      type: geotiff
      inputs: {red: "red/*", nir: "nir/*", scl: "scl/*"}   # by the items' asset keys
      mask: {scl: {exclude: [0, 1, 3, 8, 9, 10]}}          # no data, defects, shadow and cloud
      compute: {ndvi: "(nir - red) / (nir + red)"}
    area: [4.70, 52.98, 4.92, 53.19]      # or a polygon file. It is also what is searched
    grid: {crs: EPSG:32631, resolution: 10}
    period: month
    overlap: median
    days: {last: 3}                       # months
  clear-views:
    <<: *ndvi
    overlap: count                        # how many acquisitions each median is of
  ndvi-cube: {type: cube, mosaic: ndvi}
