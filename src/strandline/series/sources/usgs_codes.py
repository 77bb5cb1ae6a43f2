"""What the USGS's parameter codes say of a reading."""

DATUMS = {
    "72019": "ground",
    "30210": "ground",
    "61055": "casing",
    "62610": "NGVD29",
    "62611": "NAVD88",
}
"""The datum of each parameter code. A depth's `vertical_datum` is its site's, so is no use."""
