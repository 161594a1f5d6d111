"""The traveling salesman problem."""
