# The Strandline demo. Its inputs are generated: they are not observations.

store: out

sources:
  scenes:
    type: files
    path: generated-scenes
    match: "*.zip"

products:
  sea-ice:
    type: mosaic
    description: Generated Sentinel-1 backscatter of made-up sea ice in Fram Strait.
    source: scenes
    read: {type: sentinel1, polarization: HH, calibration: sigma0}
    grid: {crs: EPSG:3413, resolution: 200, bounds: [450000, -1150000, 1150000, -520000]}
