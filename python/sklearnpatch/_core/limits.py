"""The kernels' limits on sizes, checked before anything reads or copies the data."""

from typing import Any, NamedTuple

from .errors import UnsupportedError

_INT32_MAX = 2**31 - 1
MAX_TREE_DIMENSION = 2**30 - 1
MAX_BOOSTING_ROWS = 2**31 - 65


class Limits(NamedTuple):
    """The largest X that an estimator's kernels take, and the error for a larger one."""

    rows: int = _INT32_MAX
    columns: int = _INT32_MAX
    error_type: type[Exception] = UnsupportedError
    """ValueError where scikit-learn counts rows in 32 bits too, since a fallback would overflow."""
    int32_parameters: tuple[str, ...] = ()
    """The estimator's parameters that must fit in 32 bits."""

    def check(self, estimator: Any, X: Any) -> None:
        """Raise if a limit is exceeded. libaccel checks input that has no shape, such as a list."""
        shape = getattr(X, "shape", None)
        if type(shape) is tuple and len(shape) == 2:
            rows, columns = shape
            if type(rows) is int and rows > self.rows:
                raise self.error_type(f"X has {rows} rows, over the limit of {self.rows}")
            if type(columns) is int and columns > self.columns:
                raise self.error_type(f"X has {columns} columns, over the limit of {self.columns}")
        for name in self.int32_parameters:
            count = getattr(estimator, name, None)
            if type(count) is int and count > _INT32_MAX:
                raise UnsupportedError(f"{name} is {count}, over the limit of {_INT32_MAX}")
