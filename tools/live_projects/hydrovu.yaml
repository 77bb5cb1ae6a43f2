# For `make live`: HydroVu, which has no public data.
sources:
  loggers: {type: hydrovu, client_id: "${HYDROVU_CLIENT_ID}", client_secret: "${HYDROVU_CLIENT_SECRET}"}
