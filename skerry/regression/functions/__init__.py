"""The functions that a formula may use, with their costs and nesting limits."""
