"""The `zonal` product: a mosaic's statistics for each zone, period and band."""
