# Cloud-free monthly true colour of Albuquerque, from Landsat 8 and 9 at Planetary Computer.
# No account is needed.

store: out                  # or s3://bucket/prefix

sources:
  landsat:
    type: stac
    url: https://planetarycomputer.microsoft.com/api/stac/v1
    collections: [landsat-c2-l2]
    match: [LC08_*, LC09_*]

products:
  true-colour:
    type: mosaic
    source: landsat
    read:
      type: geotiff
      inputs: {red: "red/*", green: "green/*", blue: "blue/*", qa: "qa_pixel/*"}
      mask: {qa: {bits: [0, 1, 2, 3, 4]}}   # fill, dilated cloud, cirrus, cloud and shadow
    area: [-106.8, 34.95, -106.45, 35.25]   # or a polygon file. It is also what is searched
    grid: {crs: EPSG:32613, resolution: 30}
    period: month
    overlap: median
    days: {last: 3}                         # months
