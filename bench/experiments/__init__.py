"""Studies become jobs here. This is the only layer that uses Optuna."""
