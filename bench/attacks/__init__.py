"""Attacks on the edges. Each extends a `FlipLog`, so one run serves every lower rate and can resume."""
