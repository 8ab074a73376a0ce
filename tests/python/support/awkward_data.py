"""Hypothesis strategies for data that breaks float32 filters and pruning bounds.

Hypothesis draws a short recipe and NumPy fills in the values, so a failure prints as one line.
"""

import os
from dataclasses import dataclass

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def examples(count):
    """The same examples on each run. ACCEL_TEST_EFFORT multiplies their number."""
    return settings(
        max_examples=count * int(os.environ.get("ACCEL_TEST_EFFORT", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )


def noise(random, rows, columns):
    return random.standard_normal((rows, columns))


def blobs(random, rows, columns):
    centers = 5 * noise(random, 6, columns)
    return centers[random.integers(6, size=rows)] + noise(random, rows, columns)


def tight_blobs(random, rows, columns):
    """The structure lies below float32's resolution of the data's extent."""
    centers = 1e7 * noise(random, 3, columns)
    return centers[random.integers(3, size=rows)] + noise(random, rows, columns)


def grid(random, rows, columns):
    side = max(2, round(rows ** (1 / columns)))
    return random.integers(side, size=(rows, columns)).astype(float)


def decimal_grid(random, rows, columns):
    """Ties that only the last bits of float64 decide."""
    return 0.1 * grid(random, rows, columns)


def duplicates(random, rows, columns):
    distinct = random.integers(1, 13)
    return noise(random, distinct, columns)[random.integers(distinct, size=rows)]


def line(random, rows, columns):
    """Evenly spaced and collinear: the triangle inequality is tight."""
    return np.outer(random.permutation(rows), random.integers(-2, 3, columns)).astype(float)


def uneven_columns(random, rows, columns):
    return blobs(random, rows, columns) * 10.0 ** random.integers(-6, 7, columns)


def mostly_zero(random, rows, columns):
    kept = random.random((rows, columns)) < min(0.3, 3 / columns)
    return random.integers(-3, 4, (rows, columns)) * kept * 0.7


def low_rank(random, rows, columns):
    flat = blobs(random, rows, 5) @ noise(random, 5, columns)
    return flat + random.choice([0, 1e-3, 0.3]) * noise(random, rows, columns)


def low_rank_grid(random, rows, columns):
    """A projection loses nothing here, so its lower bound meets the ties exactly."""
    return grid(random, rows, 4) @ random.integers(-1, 2, (4, columns))


SHAPES = {
    make.__name__: make
    for make in (
        blobs,
        noise,
        tight_blobs,
        grid,
        decimal_grid,
        duplicates,
        line,
        uneven_columns,
        mostly_zero,
        low_rank,
        low_rank_grid,
    )
}


@dataclass(frozen=True)
class Recipe:
    shape: str
    rows: int
    columns: int
    dtype: str
    offset: float
    scale: float
    outlier: float
    seed: int

    def make(self):
        random = np.random.default_rng(self.seed)
        X = SHAPES[self.shape](random, self.rows, self.columns)
        X = (X + self.offset) * self.scale
        if self.outlier:
            X[random.integers(self.rows, size=2)] = self.outlier * noise(random, 2, self.columns)
        # scikit-learn's validation sums the values in their own type, and warns of an overflow.
        return np.clip(X, -1e33, 1e33).astype("float32") if self.dtype == "float32" else X


def rarely(*values, usually):
    return st.sampled_from([usually] * (2 * len(values)) + list(values))


SEEDS = st.integers(0, 2**32 - 1)
ROWS = st.sampled_from([n + step for n in (32, 64, 96, 128, 256) for step in (-1, 0, 1)])
ROWS |= st.integers(1, 300)
COLUMNS = st.integers(1, 4) | st.integers(5, 40)
COLUMNS |= st.sampled_from([7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 257, 784, 800])


@st.composite
def recipes(draw, rows=ROWS, columns=COLUMNS, shapes=tuple(SHAPES), extreme=(1e-140, 1e100)):
    dtype = draw(st.sampled_from(["float64", "float32"]))
    scales = (2.0**-70, 1e-40, 1e-20, 1e18, *(extreme if dtype == "float64" else ()))
    return Recipe(
        shape=draw(st.sampled_from(shapes)),
        rows=draw(rows),
        columns=draw(columns),
        dtype=dtype,
        offset=draw(rarely(1e3, -1e6, 1.7e9, 1e12, usually=0.0)),
        scale=draw(rarely(*scales, usually=1.0)),
        outlier=draw(rarely(1e4, 1e10, 1e19, 1e30, usually=0.0)),
        seed=draw(SEEDS),
    )


WEIGHTS = {
    "none": lambda random, rows: None,
    "whole": lambda random, rows: random.integers(0, 4, rows).astype(float),
    "tenths": lambda random, rows: random.integers(1, 11, rows) / 10,
    "spread": lambda random, rows: 10 ** random.uniform(-12, 6, rows),
    "signed": lambda random, rows: random.integers(-4, 9, rows) / 4,
    "cancelling": lambda random, rows: random.choice([2.0**60, -(2.0**60), 1, 1, 1, 0.1], rows),
}


def weight_kinds(*kinds):
    return rarely(*kinds, usually="none")


def make_weights(kind, recipe):
    """The first row always counts, since scikit-learn refuses weights that are all zero."""
    weights = WEIGHTS[kind](np.random.default_rng(recipe.seed + 1), recipe.rows)
    if weights is not None:
        weights[0] = 1
    return weights


def reversed_view(array):
    """The same values, with negative strides."""
    return np.flip(np.flip(array).copy())


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[:] = array
    return moved
