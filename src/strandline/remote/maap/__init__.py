"""Running tasks on NASA MAAP's Data Processing System."""
