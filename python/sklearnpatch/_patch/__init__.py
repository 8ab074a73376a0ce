"""Installs the accelerated methods on scikit-learn's classes, and removes them."""
