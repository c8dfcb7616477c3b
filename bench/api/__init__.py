"""The Python interface. `bench` exports all of it."""
