"""The SQLite store: evaluations, checkpoints, fingerprints, resume and export."""
