"""Static analysis of user functions: the code, values and modules on which they depend."""
