"""Reading of CSV, xlsx and Parquet tables, and selection of their usable rows and columns."""
