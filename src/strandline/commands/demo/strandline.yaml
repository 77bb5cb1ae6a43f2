# The Strandline demo. Its inputs are generated: they are not observations.

store: out
database: strandline.gpkg

sources:
  scenes: {type: files, path: generated-scenes, match: "*.zip"}
  tracks: {type: files, path: generated-buoys.geojson}
  sectors: {type: files, path: generated-sectors.geojson}
  wells: {type: table, path: generated-wells.csv, timezone: UTC}

products:
  sea-ice:
    type: mosaic
    description: Generated Sentinel-1 backscatter of made-up sea ice in Fram Strait.
    source: scenes
    read: {type: sentinel1, polarization: HH, calibration: sigma0}
    grid: {crs: EPSG:3413, resolution: 200, bounds: [450000, -1150000, 1150000, -520000]}
  sea-ice-cube:
    type: cube
    description: The generated sea-ice mosaics as a time series.
    mosaic: sea-ice
  ice-sectors:
    type: layer
    description: Made-up sectors of Fram Strait.
    source: sectors
  ice-by-sector:
    type: zonal
    description: The generated backscatter of each sector, day by day.
    mosaic: sea-ice
    zones: ice-sectors
    key: sector
  buoys:
    type: layer
    description: Generated tracks of made-up drifting buoys.
    source: tracks
  level-trends:
    type: trend
    description: Trends in the generated water levels of made-up wells.
    sources: [wells]
    parameter: waterlevel
