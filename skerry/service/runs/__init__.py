"""Storage, queueing and process supervision of the runs that were submitted."""
