"""One module for each estimator family. Each lists its accelerated methods as METHODS."""
