"""The workers: variation and fitness evaluation, and the pools that run them."""
