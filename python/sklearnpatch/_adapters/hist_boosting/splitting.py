"""The validation split of early stopping."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn.randomness import seeded

from .bins import Split


def split_rows(y: NDArray[Any], fraction: Any, seed: Any, *, by_class: bool) -> Split:
    """Return the rows that `train_test_split` would. With `by_class`, y holds class numbers."""
    if by_class and np.asarray(fraction).dtype.kind == "f":
        classes = y.astype(np.min_scalar_type(int(y.max())), copy=False)
        counts, held = np.bincount(classes), math.ceil(fraction * len(y))
        if counts.min() > 1 and len(counts) <= min(held, len(y) - held):
            return _stratified(classes, counts, held, seed)
    rows, stratify = np.arange(len(y)), y if by_class else None
    return Split(*train_test_split(rows, test_size=fraction, stratify=stratify, random_state=seed))


def _stratified(classes: NDArray[Any], counts: NDArray[np.intp], held: int, seed: Any) -> Split:
    """scikit-learn's draws, without its lists of rows, which take most of its time."""
    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(counts)[:-1])
    with seeded(seed) as generator:
        kept = sk_hist_fit.class_shares(counts, len(classes) - held, generator)
        sk_hist_fit.class_shares(counts - kept, held, generator)  # This may draw.
        for rows in members:
            generator.shuffle(rows)
        pairs = (np.split(rows, [count]) for rows, count in zip(members, kept, strict=True))
        training, held_out = map(np.concatenate, zip(*pairs, strict=True))
        generator.shuffle(training)
        generator.shuffle(held_out)
    return Split(training, held_out)
