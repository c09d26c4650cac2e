"""HTML pages and figures, from records alone."""
