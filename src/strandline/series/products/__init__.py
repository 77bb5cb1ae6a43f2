"""Products derived from stored readings. Each is one file on `base.SiteProduct`."""
