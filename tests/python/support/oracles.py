"""Each algorithm straight from its float64 definition, over every pair."""

import math

import numpy as np
from scipy import sparse


def as_float64(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def fold_columns(A, B, term, combine=np.add):
    """Combines term(a - b) over the columns, for each row a of A and b of B."""
    A, columns_of_B = as_float64(A), np.ascontiguousarray(as_float64(B).T)
    total = np.zeros((len(A), columns_of_B.shape[1]))
    block = max(1, 2**15 // max(1, total.shape[1]))
    for start in range(0, len(A), block):
        part = total[start : start + block]
        for a, b in zip(A[start : start + block].T, columns_of_B, strict=True):
            combine(part, term(a[:, None] - b), out=part)
    return total


def squared_distances(A, B):
    return fold_columns(A, B, np.square)


def center_distances(X, centers):
    """Squared, in k-means' order: eight partial sums joined pairwise, then the last columns."""
    X, centers = as_float64(X), as_float64(centers)
    whole = X.shape[1] // 8 * 8
    s = [squared_distances(X[:, i:whole:8], centers[:, i:whole:8]) for i in range(8)]
    total = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))
    for column in range(whole, X.shape[1]):
        total += np.square(X[:, column, None] - centers[:, column])
    return total


def assign(X, centers, weights=None):
    """Each row's nearest centre, the lowest of equals, and the inertia."""
    distances = center_distances(X, centers)
    terms = distances.min(axis=1) * (1 if weights is None else as_float64(weights))
    return distances.argmin(axis=1), math.fsum(terms)


class NegativeClusterError(Exception):
    """A cluster's total weight is negative, so it has no meaningful centre."""


def lloyd_step(X, centers, weights=None):
    """The next centres, and a bound on each coordinate's rounding error."""
    X = as_float64(X)
    weights = np.ones(len(X)) if weights is None else as_float64(weights)
    distances = center_distances(X, centers)
    labels, to_nearest = distances.argmin(axis=1), distances.min(axis=1)

    def cluster_weights():
        return np.array([math.fsum(weights[labels == j]) for j in range(len(centers))])

    if to_nearest.max() > 0:
        empty = np.flatnonzero(cluster_weights() == 0)
        labels[np.argsort(to_nearest, kind="stable")[::-1][: len(empty)]] = empty

    totals = cluster_weights()
    if (totals < 0).any():
        raise NegativeClusterError
    moved, error = np.zeros((2, *np.shape(centers)))
    for j in np.flatnonzero(totals > 0):
        terms = X[labels == j] * weights[labels == j, None]
        moved[j] = [math.fsum(column) / totals[j] for column in terms.T.tolist()]
        error[j] = 2.0**-50 * np.abs(terms).sum(axis=0) / totals[j]
    heaviest = totals.argmax()
    moved[totals <= 0], error[totals <= 0] = moved[heaviest], error[heaviest]
    return moved, error


def lloyd(X, centers, weights=None, max_iter=300, tol=1e-4):
    """The final centres, in X's type, and the number of iterations."""
    limit = tol * as_float64(X).var(axis=0).mean()
    centers, previous, iterations = as_float64(centers), None, 0
    while iterations < max_iter:
        iterations += 1
        labels = assign(X, centers)[0]
        centers, before = lloyd_step(X, centers, weights)[0], centers
        if np.array_equal(labels, previous) or np.square(centers - before).sum() <= limit:
            break
        previous = labels
    return centers.astype(X.dtype), iterations


def cosine_distances(A, B):
    def directions(X):
        largest = np.abs(X).max(axis=1)
        unit = X[largest > 0] / largest[largest > 0, None]
        return largest > 0, unit / np.linalg.norm(unit, axis=1, keepdims=True)

    (in_A, unit_A), (in_B, unit_B) = directions(A), directions(B)
    distances = np.ones((len(A), len(B)))
    # For unit rows this is 1 - dot, without the cancellation.
    distances[np.ix_(in_A, in_B)] = squared_distances(unit_A, unit_B) / 2
    return distances


def haversine(angle):
    return np.sin(angle / 2) ** 2


def reduced_distances(X, metric="euclidean", p=None, queries=None):
    """The left side of each pair's radius test: from the queries, or X's own rows, to X."""
    X = as_float64(X)
    Q = X if queries is None else as_float64(queries)
    match metric:
        case "euclidean":
            return squared_distances(Q, X)
        case "manhattan":
            return fold_columns(Q, X, np.abs)
        case "chebyshev":
            return fold_columns(Q, X, np.abs, np.maximum)
        case "minkowski":
            return fold_columns(Q, X, lambda difference: np.abs(difference) ** p)
        case "cosine":
            return cosine_distances(Q, X)
        case "haversine":
            narrowing = np.outer(np.cos(Q[:, 0]), np.cos(X[:, 0]))
            north, east = (fold_columns(Q[:, [c]], X[:, [c]], haversine) for c in (0, 1))
            return north + narrowing * east
    raise ValueError(metric)


def reduced_radius(eps, metric="euclidean", p=None):
    """The right side of the radius test."""
    match metric:
        case "euclidean":
            return eps * eps
        case "minkowski":
            return math.pow(eps, p)
        case "haversine":
            return math.inf if eps >= math.pi else haversine(eps)
    return eps


def dbscan_from_neighbors(adjacent, min_samples, weights=None):
    """The labels and the core rows' indices."""
    adjacent = adjacent | np.eye(len(adjacent), dtype=bool)
    if weights is None:
        is_core = adjacent.sum(axis=1) >= min_samples
    else:
        weights = as_float64(weights)
        is_core = np.array([math.fsum(weights[row]) >= min_samples for row in adjacent])

    labels = np.full(len(adjacent), -1)
    for seed in np.flatnonzero(is_core):
        if labels[seed] >= 0:
            continue
        cluster, frontier = labels.max() + 1, [seed]
        while len(frontier):
            reached = adjacent[frontier].any(axis=0) & (labels < 0)
            labels[reached] = cluster
            frontier = np.flatnonzero(reached & is_core)
    return labels, np.flatnonzero(is_core)


def dbscan(X, eps, min_samples=5, metric="euclidean", p=None, weights=None):
    adjacent = reduced_distances(X, metric, p) <= reduced_radius(eps, metric, p)
    return dbscan_from_neighbors(adjacent, min_samples, weights)


def scrambled_ranks(count):
    """Each row's rank in the fixed order that decides ties. Stored models depend on it."""
    rank = np.arange(125, count + 125, dtype=np.uint64)
    for factor, shift in ((0x1E3779B1, 15), (0x05EBCA6B, 13), (0x42B2AE35, 16)):
        rank = rank * factor % 2**31
        rank ^= rank >> shift
    return rank
