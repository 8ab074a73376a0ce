"""The adapters of the silhouette's functions."""
