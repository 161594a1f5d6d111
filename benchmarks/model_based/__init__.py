"""Benchmarks of the default search for an expensive fitness, at any number of workers.

Each family of problems has a tuning half and a held-out half. skerry's defaults are tuned on the
first only, with `python -m benchmarks.model_based`.
"""
