# The Bureau of Reclamation's RISE. A catalog item is a series.
headers: {Accept: application/vnd.api+json}
site_routes:
  path: location
  query:
    stateId: "{state}"
    locationTypeId: 10            # Wells.
    include: catalogRecords.catalogItems
    itemsPerPage: 100
  paging: &links {by: link, next: links.next, total: "meta.totalItems?"}
  records: data.items             # `Rise.reshape` gives each location its `items`.
  fields:
    site: ^.attributes._id
    name: ^.attributes.locationName
    longitude: ^.attributes.locationCoordinates.coordinates.0
    latitude: ^.attributes.locationCoordinates.coordinates.1
    crs: ^.attributes.horizontalDatum._id?
    elevation: ^.attributes.elevation?
    elevation_datum: ^.attributes.verticalDatum._id?
    series: attributes._id
    parameter: attributes.parameterSourceCode
    unit: attributes.parameterUnit?
    skip: attributes.isModeled?
reading_routes:
  path: result
  query:
    itemId: "{series}"
    dateTime[after]: "{start}"
    dateTime[before]: "{end}"
    order[dateTime]: asc
    itemsPerPage: 10000
  paging: *links
  records: data
  fields:
    time: attributes.dateTime
    value: attributes.result
    unit: attributes.resultAttributes.units?
    approval: attributes.status?
    channel: attributes.itemId
