"""The post-processing of constants that differ by category."""
