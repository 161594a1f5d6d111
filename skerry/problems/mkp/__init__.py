"""The multidimensional knapsack problem (MKP)."""
