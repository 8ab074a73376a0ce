"""The accelerated methods, in one folder for each family of estimators, and what they share."""
