"""Whole-process timings beside the best rival. Run each module from the repository root."""
