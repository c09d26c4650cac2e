"""The twin's simulation engines and their kernels.

See docs/reference/noise.md.
"""
