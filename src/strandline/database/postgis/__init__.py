"""PostgreSQL with PostGIS. Tables are under `public`."""

from strandline.database.postgis.database import PostGIS

__all__ = ["PostGIS"]
