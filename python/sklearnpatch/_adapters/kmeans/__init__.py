"""The adapters for KMeans."""
