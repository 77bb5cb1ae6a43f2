"""`status` and `verify`: are the data fresh, and are they right? Only destinations are asked."""
