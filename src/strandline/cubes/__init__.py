"""The `cube` product: a Zarr time series that mirrors dated COGs."""
