"""Ours against scikit-learn over a grid of sizes, and ours against itself at ten times the rows."""
