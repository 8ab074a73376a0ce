"""One module for each estimator family. Its METHODS lists the accelerated ones of each class."""
