"""The entry points for Python programs, and the construction of a run from its keywords."""
