"""The `mosaic` product: a COG and a STAC item a day."""
