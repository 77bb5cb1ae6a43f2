# For `make live`: a public OGC API Features collection, which no example has.
sources:
  lakes: {type: features, url: "https://demo.pygeoapi.io/master/collections/lakes"}
