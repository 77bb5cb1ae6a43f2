"""Sources of readings that are declared by the routes and fields of a JSON service."""
