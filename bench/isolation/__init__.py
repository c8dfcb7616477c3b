"""Keeping the runs of users' code apart, in memory and on disk, and observing what they read."""
