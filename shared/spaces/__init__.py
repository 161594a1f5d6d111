"""Search spaces: the sets of valid genomes, and their encodings as arrays."""
