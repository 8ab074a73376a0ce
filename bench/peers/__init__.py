"""Gives other libraries scikit-learn's interface, and sets them to do the same job."""
