"""Data types and interfaces that the coordinator and the workers both use."""
