"""Data sets, users' files and preprocessing."""
