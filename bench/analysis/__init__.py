"""Statistics on frames of results. Nothing here draws or trains."""
