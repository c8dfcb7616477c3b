"""Simulated annealing of flips against a trained model. Its inner loops are compiled by Numba."""
