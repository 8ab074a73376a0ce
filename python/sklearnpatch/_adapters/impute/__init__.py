"""KNNImputer."""
