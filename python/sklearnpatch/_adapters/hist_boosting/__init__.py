"""The adapters for histogram gradient boosting."""
