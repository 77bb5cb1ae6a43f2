# For `make live`: a public CKAN datastore, which no example has.
sources:
  roswell:
    type: ckan
    url: https://catalog.newmexicowaterdata.org
    resource: 75b89cfc-f28c-4b95-b477-09272a2e47d2
    columns: {site: Site_ID, date: Date, longitude: DD_lon, latitude: DD_lat}
    parameters: {waterlevel: DTWGS}
    units: {waterlevel: ft}
