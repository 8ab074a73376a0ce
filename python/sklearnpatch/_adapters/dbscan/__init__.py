"""The adapter for DBSCAN."""
