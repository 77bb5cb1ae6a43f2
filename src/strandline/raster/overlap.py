"""What a pixel holds where scenes overlap."""

from typing import Final, Literal

Rule = Literal[0, 1, 2, 3, 4]
"""Plain numbers, since kernels take them."""

FILL: Final = 0
"""The value that is there stays."""
COVER: Final = 1
"""The new value wins."""
MINIMUM: Final = 2
MAXIMUM: Final = 3
MEAN: Final = 4
