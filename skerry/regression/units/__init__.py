"""Physical units: their parsing, and the search for dimensionally consistent formulas."""
