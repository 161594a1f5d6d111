"""The division of a fit into searches, each of which is one run of the engine."""
