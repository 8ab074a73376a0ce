"""The adapter of HDBSCAN."""
