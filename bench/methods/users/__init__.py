"""Loading the models and attacks that users write, keeping their runs apart, and observing what they read."""
