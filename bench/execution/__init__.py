"""Jobs, the processes that do them, and the store that keeps their results."""
