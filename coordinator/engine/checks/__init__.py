"""Checks of the fitness function: consecutive failures, noise and reproducibility."""
