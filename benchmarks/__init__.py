"""Benchmarks of skerry's speed and solution quality against its targets and against peer libraries.

Each part of `python -m benchmarks` is a module whose `run_benchmark(arguments)` yields
`Measurement` records. docs/performance.md has the command and the latest results.
"""
