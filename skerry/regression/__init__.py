"""Symbolic regression: the search for a short formula that predicts one column from the others."""

from skerry.shared.packages import require_extra

require_extra("tables")
