"""Graphs, splits and attacked graphs: what they are and where they come from."""
