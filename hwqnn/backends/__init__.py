"""Everything that runs circuits, behind one protocol, and what it charges."""
