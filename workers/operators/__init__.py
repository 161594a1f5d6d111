"""Crossover, mutation and repair operators, by genome type."""
