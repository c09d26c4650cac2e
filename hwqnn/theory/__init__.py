"""Learning-theory bounds, as pure functions of numbers.

See docs/reference/theory.md.
"""
