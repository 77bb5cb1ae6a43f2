"""Sources: one small file for each protocol, behind one contract for each kind of data."""
