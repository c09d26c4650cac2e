"""Learning-theory bounds, as pure functions of numbers."""
