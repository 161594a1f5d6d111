"""The searches that `LinkageSearch` combines.

They work on labels and costs. Labels are a (gene_count,) uint8 genome of value indices, and a cost
is a score as one float (`costs.py`). A move sets one gene to one value, and has the index
`gene * max_value_count + value`. The variables of a search are a named tuple of arrays, which
kernels receive whole, and which is copied before it is modified.
"""
