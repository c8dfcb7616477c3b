"""Loading the models and attacks that users write, from a file or from Python."""
