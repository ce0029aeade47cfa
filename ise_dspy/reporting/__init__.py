"""Show results, in a terminal and as a page."""
