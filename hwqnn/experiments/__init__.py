"""Planning, sweeps and the papers' experiments."""
