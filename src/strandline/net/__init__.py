"""The one HTTP layer: retries, limits, redirects, credentials and checked downloads."""
