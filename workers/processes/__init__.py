"""Process supervision: hard timeouts, parent-death detection and killing process trees.

Every module here imports quickly. `exit_codes` and `channels` need only the standard library.
"""
