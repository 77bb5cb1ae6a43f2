"""Water levels from unvented loggers, by a barometer and tape-downs."""
