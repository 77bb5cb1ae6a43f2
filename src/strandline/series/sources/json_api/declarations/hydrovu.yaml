# In-Situ's HydroVu. A page of readings spans about two days.
site_routes:
  path: locations/list
  paging: &headers {by: header, next: X-ISI-Next-Page, parameter: X-ISI-Start-Page}
  fields: {site: id, name: name, longitude: "gps.longitude?", latitude: "gps.latitude?"}
reading_routes:
  path: locations/{site}/data
  query: {startTime: "{start:unix}", endTime: "{end:unix}"}
  longest_window: 366d
  oldest_first: true              # In case endTime is ignored.
  empty_on: [404]
  paging: *headers
  records: parameters.readings
  time_format: unix
  fields: {time: timestamp, value: value, parameter: ^.parameterId, unit: ^.unitId}
  codes:
    unit: {1: C, 34: cm, 35: m, 38: ft, 241: "%"}
