"""The adapter for Amazon Braket.

See docs/reference/clouds.md.
"""
