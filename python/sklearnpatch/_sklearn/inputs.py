"""Converts user input to what the binding takes, with scikit-learn's errors and few copies."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from sklearnpatch._core.errors import EnvironmentVariableError, UnsupportedError

FLOAT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
_INT64_MAX = 2**63 - 1


def canonical(X: Any) -> Any:
    """Return a sparse matrix with sorted indices and no duplicates, and anything else unchanged.

    scikit-learn and SciPy would otherwise put the caller's own matrix in that form.
    """
    if not issparse(X) or getattr(X, "has_canonical_format", True):
        return X
    copy = X.tocsr() if X.format == "coo" and X.ndim == 2 else X.copy()
    copy.sum_duplicates()
    return copy


def with_fresh_flags(X: Any) -> Any:
    """Return a CSR or CSC matrix on the same arrays. SciPy's flags may be out of date."""
    return type(X)((X.data, X.indices, X.indptr), shape=X.shape)


class Graph(NamedTuple):
    """A CSR matrix of distances, whose entries the binding is to get in their stored order."""

    matrix: Any

    @property
    def shape(self) -> Any:
        return self.matrix.shape

    @property
    def dtype(self) -> Any:
        return self.matrix.dtype


def is_frame(X: Any, library: str = "pandas") -> bool:
    """Whether X's type is exactly that library's DataFrame. This does not import the library."""
    return type(X) is getattr(sys.modules.get(library), "DataFrame", None)


def is_float_matrix(X: Any) -> bool:
    """Whether X is a plain array that needs no conversion, and no check but for finite values."""
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype in FLOAT_TYPES


def is_float_csr(X: Any) -> bool:
    """The same for a CSR matrix."""
    is_csr = type(X) in (csr_array, csr_matrix) and X.ndim == 2
    return is_csr and X.dtype in FLOAT_TYPES and 0 not in X.shape


@contextmanager
def validated(estimator: Any, X: Any, *, reset: bool, **conversion: Any) -> Iterator[Any]:
    """Yield X as scikit-learn's `validate_data` returns it, but never copy a float matrix.

    The kernels reject NaN and infinity as they read the data, so a float matrix skips the usual
    check for them. If the block raises ValueError, that check runs, and its error takes priority.
    """
    if not is_float_matrix(X):
        yield validate_data(estimator, X, reset=reset, **conversion)
        return
    try:
        yield validate_data(estimator, np.asarray(X), reset=reset, skip_check_array=True)
    except ValueError:
        raise_upstream_error(require_finite, estimator, X)
        raise


def raise_upstream_error(check: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """While handling an error of ours, run scikit-learn's check, so that its error comes first."""
    try:
        check(*args, **kwargs)
    except ValueError as upstream_error:
        raise upstream_error from None


@contextmanager
def upstream_errors(upstream: Callable[[], Any]) -> Iterator[None]:
    """If libaccel rejects the input, raise scikit-learn's error for it, or else fall back."""
    try:
        yield
    except EnvironmentVariableError:
        raise
    except ValueError as error:
        raise_upstream_error(upstream)
        raise UnsupportedError(str(error)) from None


@contextmanager
def falling_back_if_rejected() -> Iterator[None]:
    """For input that scikit-learn's checks have accepted: fall back if libaccel rejects it."""
    with upstream_errors(lambda: None):
        yield


def placeholder(shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """For the log: an array of this shape and type, without its memory."""
    return np.broadcast_to(np.dtype(dtype).type(0), shape)


def require_finite(estimator: Any, X: Any) -> None:
    assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")


def as_floats(array: Any) -> NDArray[np.floating[Any]]:
    """Return an aligned float32 or float64 array, with any strides."""
    floats = np.asarray(array)
    if floats.dtype not in FLOAT_TYPES:
        return floats.astype(np.float64, order="C")
    return floats if floats.flags.aligned else floats.copy()


def as_flat(array: Any, dtype: Any) -> NDArray[Any]:
    """Return an aligned C-contiguous array."""
    flat = np.ascontiguousarray(array, dtype=dtype)
    return flat if flat.flags.aligned else flat.copy()


def as_weights(sample_weight: Any) -> NDArray[np.float64] | None:
    return None if sample_weight is None else as_flat(sample_weight, np.float64)


def uneven_weights(sample_weight: NDArray[Any]) -> NDArray[np.float64] | None:
    """As `as_weights`, but None if all are 1."""
    return None if (sample_weight == 1).all() else as_weights(sample_weight)


def as_count(value: int) -> int:
    """Clamp a parameter to int64. No real count is that large, so its meaning is unchanged."""
    return min(int(value), _INT64_MAX)


def binding_view(X: Any) -> Any:
    """Return an array, a CSR or CSC matrix or a `Graph` in the form that the binding takes."""
    if isinstance(X, np.ndarray):
        return as_floats(X)
    X = X.matrix if isinstance(X, Graph) else canonical(X)
    entries = X.indptr[-1]
    return (
        as_flat(X.data[:entries], float_type_of(X)),
        as_flat(X.indices[:entries], np.int32),
        as_flat(X.indptr, np.int64),
        X.shape[X.format == "csr"],
    )


def float_type_of(X: Any) -> np.dtype[Any]:
    """The type in which the kernels get X's values."""
    return np.dtype(X.dtype if X.dtype in FLOAT_TYPES else np.float64)
