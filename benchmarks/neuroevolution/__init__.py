"""Benchmarks of evolution strategies on control tasks and on very large genomes."""
