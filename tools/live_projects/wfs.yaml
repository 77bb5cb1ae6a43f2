# For `make live`: a WFS layer of your choice.
sources:
  layer: {type: wfs, url: "${WFS_URL}", layer: "${WFS_LAYER}"}
