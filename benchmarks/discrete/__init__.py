"""Benchmarks of the default searches for bit strings, permutations, subsets and integers.

The instances are generated from seeds, with shuffled genes. Each belongs to a tuning half or to a
held-out half, and skerry's defaults are tuned on the first only.
"""
