# New Mexico groundwater from twelve agencies. No account is needed.
# Each source is fetched once, however many products use it. The first run reads all history.

store: out                  # for the exports; or s3://bucket/prefix
database: strandline.gpkg   # or a postgresql:// URL

sources:
  usgs:                     # field measurements of depth to water
    type: usgs
    url: https://api.waterdata.usgs.gov/ogcapi/v1
    site_type: GW
    area: NM
  pvacd:                    # Pecos Valley Artesian Conservancy District
    type: sensorthings
    url: &st2 https://st2.newmexicowaterdata.org/FROST-Server/v1.1
    agency: PVACD
    named_by: observed_property   # takes in both loggers and hand measurements
    parameters: &levels {waterlevel: Depth to Water Below Ground Surface}
  ebid:                     # Elephant Butte Irrigation District
    type: sensorthings
    url: *st2
    agency: EBID
    named_by: observed_property
    parameters: *levels
  bernco:                   # Bernalillo County
    type: sensorthings
    url: *st2
    agency: BernCo
    named_by: observed_property
    parameters: *levels
  cabq:                     # the City of Albuquerque
    type: sensorthings
    url: *st2
    agency: CABQ
    named_by: observed_property
    parameters: *levels
    datum: casing           # though the service labels its depths as below ground
  ose-roswell:              # the State Engineer's Roswell office; ends in 2020
    type: sensorthings
    url: *st2
    agency: OSE-Roswell
    named_by: observed_property
    parameters: *levels
  nmbgmr:                   # the Bureau of Geology; slow, and read whole in each run
    type: nmbgmr
    url: https://waterdata.nmt.edu/latest
    parameters:
      <<: &ions
        calcium: Calcium
        magnesium: Magnesium
        sodium: Sodium
        potassium: Potassium
        chloride: Chloride
        sulfate: Sulfate
        fluoride: Fluoride
      waterlevel: Manual groundwater levels
      bicarbonate: Bicarbonate
      carbonate: Carbonate
      arsenic: Arsenic
      nitrate: Nitrate (as N)
      tds: Total Dissolved Solids
      uranium: Uranium (total, by ICP-MS)
      silica: Silica
      ph: pH, laboratory
  seven-rivers:             # the Interstate Stream Commission
    type: seven_rivers
    url: https://nmisc-wf.gladata.com/api
    parameters:
      <<: *ions
      waterlevel: waterlevel
      bicarbonate: Bicarbonate (HCO3)
      carbonate: Carbonate (CO3)
      nitrate: Nitrate      # of unknown basis, so it gets no verdict
      tds: TDS calc
      silica: SiO2
      ph: pH
  reclamation:              # the Bureau of Reclamation's RISE
    type: rise
    url: https://data.usbr.gov/rise/api
    area: NM
    timezone: America/Denver
    # Its ALK HCO3 and ALK CO3 may be as CaCO3. If you know their basis, add them, with `units`.
    parameters: {
      calcium: Ca, magnesium: Mg, sodium: Na, potassium: K, chloride: Cl, sulfate: SO4,
      fluoride: F, arsenic: As, nitrate: NO3, tds: TDS, uranium: U, silica: SiO2, ph: pH}
  nmed:                     # the Environment Department's drinking-water samples
    type: sensorthings
    url: https://nmenv.newmexicowaterdata.org/FROST-Server/v1.1
    named_by: observed_property
    parameters: {
      calcium: 11, magnesium: 23, sodium: 38, potassium: 33, chloride: 15, sulfate: 41,
      bicarbonate: 22, fluoride: 19, arsenic: 3, nitrate: 35, tds: 90, uranium: 385, silica: 37,
      ph: 81, specific_conductance: 49}
    units: {nitrate: mg/L as N}   # its results do not say so
    lookback: 730d                # laboratories report late
  wqp:                      # the Water Quality Portal
    type: wqp
    url: https://www.waterqualitydata.us
    site_type: Well
    area: NM
    parameters:
      <<: *ions
      bicarbonate: Bicarbonate
      carbonate: Carbonate
      alkalinity: Alkalinity      # stands in for those two in an ion balance
      arsenic: Arsenic
      nitrate: Nitrate
      tds: Total dissolved solids
      uranium: Uranium
      silica: Silica
      ph: pH

products:
  ose-wells:                # the State Engineer's points of diversion, which have no readings
    type: layer
    source:
      type: arcgis
      url: https://services2.arcgis.com/qXZbWTdPDbTjl7Dy/arcgis/rest/services/OSE_Points_of_Diversion/FeatureServer/0
      where: pod_status = 'ACT' AND pod_basin NOT IN ('SP', 'SD', 'LWD')
  level-summary:
    type: summary
    sources: &wells [usgs, pvacd, ebid, bernco, cabq, ose-roswell, nmbgmr, seven-rivers]
    parameter: waterlevel
    export: [geojson, csv]
    # geoserver: {url: "https://maps.example.org/geoserver", workspace: groundwater}
  level-trends:
    type: trend
    sources: *wells
    parameter: waterlevel
    export: geojson
  level-recency:
    type: recency
    sources: *wells
    parameter: waterlevel
  level-timeseries:
    type: timeseries
    sources: *wells
    parameter: waterlevel
    export: geoparquet
  bernco-timeseries: {type: timeseries, sources: bernco, parameter: waterlevel}
  albuquerque-trends:       # inside what is fetched already, so it costs no request
    type: trend
    sources: [usgs, bernco]
    parameter: waterlevel
    area: [-107.2, 34.8, -106.1, 35.3]
    period: year
  arsenic-summary:
    type: summary
    sources: &arsenic [nmed, wqp, nmbgmr, reclamation]
    parameter: arsenic
  arsenic-trends:
    type: trend
    sources: *arsenic
    parameter: arsenic
  nitrate-summary:
    type: summary
    sources: &labs [nmed, wqp, nmbgmr, seven-rivers, reclamation]
    parameter: nitrate
  nitrate-trends:
    type: trend
    sources: *labs
    parameter: nitrate
  tds-summary:
    type: summary
    sources: *labs
    parameter: tds
  sampling-recency:
    type: recency
    sources: *labs
    parameter: [arsenic, nitrate, fluoride, uranium, tds]
    active_days: 1095
  drinking-water:
    type: exceedance
    sources: *labs
    parameter: [arsenic, nitrate, fluoride, uranium, tds, sulfate, chloride]
    # limits: {arsenic: 0.005}    # mg/L, in place of the EPA's
    export: geopackage
  water-quality-index:
    type: wqi
    sources: *labs
    parameter: [arsenic, nitrate, fluoride, uranium, tds, sulfate, chloride]
  major-ions:               # with hardness, SAR, ion balance and water type
    type: chemistry
    sources: *labs
  all-wells:                # every site, and which sites of different agencies are one well
    type: wells
    sources: [usgs, pvacd, ebid, bernco, cabq, ose-roswell, nmbgmr, seven-rivers, nmed, wqp, reclamation]
    layers: {ose-wells: {id: pod_file, well_depth: depth_well, elevation: elevation}}
    # same: [["usgs:USGS-350102106030401", "nmbgmr:BC-0001"]]    # your corrections; also `different`
  levels:                   # change, status, seasonal amplitude, depletion and data density
    type: levels
    sources: *wells
    parameter: waterlevel
    pool: all-wells         # a row for each well, however many agencies measure it
  counties:
    type: layer
    source:
      type: arcgis
      url: https://tigerweb.geo.census.gov/arcgis/rest/services/TIGERweb/State_County/MapServer/1
      where: STATE = '35'
  basins:
    type: layer
    source:
      type: arcgis
      url: https://services2.arcgis.com/qXZbWTdPDbTjl7Dy/arcgis/rest/services/DeclaredGroundwaterBasins/FeatureServer/0
  wells-by-county: {type: well_density, wells: all-wells, zones: counties, key: NAME}
  wells-by-basin: {type: well_density, wells: all-wells, zones: basins, key: Basin}
  well-ages:
    type: well_density
    wells: ose-wells
    completed: finish_dat
    zones: counties
    key: NAME
  recent-wells:             # those completed in this year or the nine before, as points
    type: sql
    query: |
      SELECT pod_file, CAST(substr(CAST(finish_dat AS TEXT), 1, 4) AS INTEGER) AS completion_year, geom
      FROM ose_wells
      WHERE CAST(substr(CAST(CURRENT_DATE AS TEXT), 1, 4) AS INTEGER)
        - CAST(substr(CAST(finish_dat AS TEXT), 1, 4) AS INTEGER) BETWEEN 0 AND 9
