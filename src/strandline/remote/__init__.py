"""Running tasks elsewhere. Planning stays in the calling process, and only tasks travel."""
