"""Detection of a table's summary rows: totals, means and other statistics of its data rows."""
