"""PostgreSQL with PostGIS. Tables are under `public`, unless a layer names another schema."""

from strandline.store.database.postgis.database import PostGIS

__all__ = ["PostGIS"]
