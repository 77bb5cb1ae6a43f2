"""Terrain correction: sensor models, the heights they need, and the warp that joins them."""
