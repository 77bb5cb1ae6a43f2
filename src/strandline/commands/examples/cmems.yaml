# Copernicus Marine's daily mean currents at the surface of the Arctic Ocean, at 1/12 degree.
# No password is needed, but the service asks its users to register and to give their name.

store: out                  # or s3://bucket/prefix

sources:
  ocean:
    type: cmems
    dataset: cmems_mod_glo_phy-cur_anfc_0.083deg_P1D-m
    variables: [uo, vo]     # eastward and northward, in m/s
    depth: 0.49             # the top layer
    bbox: [-180, 45, 180, 90]     # only the chunks there are fetched
    # user: your-name

products:
  currents:
    type: mosaic
    source: ocean
    read: {type: netcdf, variable: [uo, vo]}
    grid: {crs: EPSG:3413, resolution: 10000, bounds: [-3400000, -3400000, 3400000, 3400000]}
    days: {last: 14, search_days: 30}     # a day is built again when the service revises it
