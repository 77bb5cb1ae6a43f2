# The AMP API of the New Mexico Bureau of Geology and Mineral Resources. No route filters by date.
timeout: 15min
site_routes:
  path: locations
  query: {site_type: Groundwater other than spring (well), parameter: "{parameter}"}
  records: features
  fields:
    site: properties.point_id
    name: properties.point_id
    longitude: geometry.coordinates.0
    latitude: geometry.coordinates.1
    elevation: geometry.coordinates.2?
    crs: properties.lonlat_datum?
    elevation_datum: properties.altitude_datum?
    usgs_site_id: properties.site_id?
    alternate_site_id: properties.alternate_site_id?
  constants: {elevation_unit: m}
detail_route:
  path: wells
  query: {pointid: "{site}"}
  fields: {well_depth: well_depth_ftbgs}
  empty_on: [404]
reading_routes:
  - parameters: Manual groundwater levels
    path: waterlevels/manual
    query: {pointid: "{sites}", size: 5000}
    paging: {by: page, parameter: page, pages: pages}
    records: items
    fields:
      site: PointID
      date: DateMeasured
      clock: TimeMeasured
      value: DepthToWaterBGS
      unit: DepthToWaterBGSUnits
      qualifier: LevelStatus
      problem: PublicRelease      # It is permission to publish, and not approval.
    constants: {unit: ft, datum: ground}
    codes:
      problem: {true: null, false: not released to the public}
      qualifier: {Water level not affected: null}
  - path: waterchemistry
    query: {pointid: "{sites}", analyte: "{parameter}"}
    records: "*.*"                # By site, and then by analyte.
    fields:
      site: $1
      parameter: $2
      date: info.CollectionDate
      value: SampleValue
      unit: Units
      qualifier: Symbol
      sample: SamplePointID
