"""The pools that run tasks: in this process, on Ray, or on whichever is faster."""
