"""Loopback servers that behave as the real services are documented to, failures included."""
