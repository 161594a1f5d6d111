"""Serialization of a job, and the files that are sent with it."""
