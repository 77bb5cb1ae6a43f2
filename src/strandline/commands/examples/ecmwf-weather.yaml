# ECMWF open data: 2 m temperature in Celsius, and the speed and direction of the 10 m wind.
# No account is needed. The licence is CC BY 4.0, and the server keeps about four days.

store: out                  # or s3://bucket/prefix

sources:
  ifs:
    type: urls
    url: https://data.ecmwf.int/forecasts/%Y%m%d/00z/ifs/0p25/oper/%Y%m%d000000-0h-oper-fc.grib2
    messages: {param: [2t, 10u, 10v]}     # only these are downloaded, by byte range

products:
  air-temperature: &temperature
    type: mosaic
    source: ifs
    read:
      type: grib
      inputs: {kelvin: 2t}
      compute: {temperature: {formula: kelvin - 273.15, unit: degC}}
    grid: {crs: EPSG:3413, resolution: 10000, bounds: [-3400000, -3400000, 3400000, 3400000]}
    days: {last: 3, search_days: 7}
    license: CC-BY-4.0
  wind:
    <<: *temperature
    read:
      type: grib
      inputs: {u: 10u, v: 10v}
      compute:
        speed: {formula: "hypot(u, v)", unit: m s-1}
        # Where it blows from, clockwise from true north. Directions are never averaged.
        direction: {formula: "degrees(atan2(-u, -v)) % 360", unit: degree, kind: direction}
