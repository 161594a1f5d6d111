"""Queries of a run's evaluations. A child process of the service holds and searches the tables."""
