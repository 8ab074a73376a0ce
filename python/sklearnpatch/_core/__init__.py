"""Settings, errors, logging and the estimator registry, none of which imports scikit-learn."""
