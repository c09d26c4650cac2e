"""The command line, which parses arguments and calls the Python interface.

See docs/reference/commands.md.
"""
