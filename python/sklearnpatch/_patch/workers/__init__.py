"""Carries the patch and the settings to joblib's workers and to child processes."""
