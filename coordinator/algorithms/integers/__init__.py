"""The parts of `IntegerSearch`: the test for ordered genes, and the stages of its schedule."""
