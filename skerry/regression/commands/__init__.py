"""`skerry fit` and `skerry predict`: tables, flags, reports and model files."""
