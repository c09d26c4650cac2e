"""The papers' experiments.

See docs/reference/experiments.md.
"""
