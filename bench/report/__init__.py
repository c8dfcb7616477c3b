"""Stored results become figures, tables and one HTML page. Nothing here imports torch."""
