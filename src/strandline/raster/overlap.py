"""The rules that decide a pixel's value where scenes overlap."""

from typing import Final, Literal

Rule = Literal[0, 1, 2, 3, 4, 5, 6, 7, 8]
"""Rules are plain numbers, so that compiled kernels can take them."""

FILL: Final = 0
"""The value painted first stays."""
COVER: Final = 1
"""The value painted last wins."""
MINIMUM: Final = 2
MAXIMUM: Final = 3
MEAN: Final = 4
"""The mean of the granules."""

# By these rules, the overlapping tiles of one acquisition count once.
ACQUISITION_MEAN: Final = 5
SUM: Final = 6
COUNT: Final = 7
MEDIAN: Final = 8
