# The Interstate Stream Commission's Seven Rivers well field. It refuses an end that is not past.
site_routes:
  path: getMonitoringPoints.ashx
  records: data
  fields:
    site: id
    name: name
    longitude: longitude
    latitude: latitude
    elevation: groundSurfaceElevationFeet?
parameter_route:
  path: getAnalytes.ashx
  records: data
  fields: {parameter: name, parameter_id: id}
reading_routes:
  - parameters: waterlevel
    path: getWaterLevels.ashx
    query: {id: "{site}", start: "{start:unix_ms}", end: "{end:unix_ms}"}
    lag: 1d
    records: data
    time_format: unix_ms
    fields:
      time: dateTime
      value: depthToWaterFeet
      dry: dry
      rejected: invalid
      problem: noMeasurementTaken?
    constants: {unit: ft}
    codes:
      problem: {true: no measurement was taken, false: null}
  - path: getReadings.ashx
    query:
      monitoringPointId: "{site}"
      analyteId: "{parameter_id}"
      start: "{start:unix_ms}"
      end: "{end:unix_ms}"
    lag: 1d
    records: data
    time_format: unix_ms
    fields: {time: dateTime, value: result, unit: units}
