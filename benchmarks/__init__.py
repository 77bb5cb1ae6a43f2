"""Whole-process timings beside the best rival. Run each module from the repository root."""

import os

# Every input is generated, so a case that asks for the public DEM is a mistake, and must fail.
os.environ["STRANDLINE_COPERNICUS_URL"] = "http://127.0.0.1:9"
