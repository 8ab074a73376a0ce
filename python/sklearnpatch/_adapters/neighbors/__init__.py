"""The adapters for the nearest-neighbour estimators."""
