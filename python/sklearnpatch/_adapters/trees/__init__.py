"""The adapters for decision trees, forests and exact-split gradient boosting."""
