"""Post-processing: simplify the trees of the search, refit and round their constants."""
