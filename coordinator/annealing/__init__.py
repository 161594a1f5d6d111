"""The moves, the screening model and the acceptance of `SimulatedAnnealing`."""
