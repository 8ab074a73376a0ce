"""The adapter of OPTICS."""
