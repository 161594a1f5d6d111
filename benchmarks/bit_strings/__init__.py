"""The default for bit strings, beside gomea, a (1+1) EA and simulated annealing."""
