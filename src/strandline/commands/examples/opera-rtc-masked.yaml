# Monthly mean OPERA backscatter over the Columbia Glacier, Alaska, without layover and shadow.
# Needs EARTHDATA_TOKEN.

store: out                  # or s3://bucket/prefix

sources:
  opera:
    type: cmr
    collections: [OPERA_L2_RTC-S1_V1]

products:
  rtc-vh:
    type: mosaic
    source: opera
    read:
      type: geotiff
      inputs: {vh: "*_VH.tif", mask: "*_mask.tif"}
      mask: {mask: {keep: [0]}}           # 1 is shadow, 2 layover, 3 both
      scale: db                           # the mean is taken in power
    area: [-147.4, 61.0, -146.7, 61.4]    # or a polygon file. It is also what is searched
    grid: {crs: EPSG:32606, resolution: 30}
    period: month
    overlap: mean
    days: {last: 2}                       # months
