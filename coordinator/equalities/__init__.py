"""Equality constraints: their detection, the repair of genomes, and a local search along them."""
