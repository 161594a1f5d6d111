"""Surrogate models of the fitness, and the searches that select genomes on them."""
