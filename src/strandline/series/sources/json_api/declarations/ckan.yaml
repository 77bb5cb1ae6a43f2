# A resource in CKAN's datastore. The source's `resource` and `columns` complete both routes.
site_routes: &search
  path: api/3/action/datastore_search
  query: {limit: 32000, sort: _id}
  paging: {by: offset, parameter: offset, total: result.total}
  records: result.records
  fields: {}
reading_routes:
  <<: *search
  fields: {value: "{parameter}"}
