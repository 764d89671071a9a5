"""The Fréchet distance between the Gaussians fitted to two sets."""

import numpy as np

from ..libraries import Array
from . import need


def frechet_distance(first: Array, second: Array) -> float:
    """With FᵀF = Σ, tr (Σ₁Σ₂)^½ is the sum of the singular values of F₁F₂ᵀ.

    The usual matrix square root turns complex when there are fewer samples than dimensions.
    """
    need(2, "a Fréchet distance", first, second)
    (mean, factor), (other_mean, other_factor) = _fit(first), _fit(second)
    if not np.isfinite(product := factor @ other_factor.T).all():
        return float("nan")
    shared = np.linalg.svd(product, compute_uv=False).sum()
    spread = np.vdot(factor, factor) + np.vdot(other_factor, other_factor) - 2 * shared
    return float(np.square(mean - other_mean).sum() + max(spread, 0))


def _fit(rows: Array) -> tuple[Array, Array]:
    count, width = rows.shape
    mean = rows.mean(axis=0, dtype=np.float64)
    if count <= width:
        return mean, (rows - mean) / np.sqrt(count - 1)
    covariance = np.zeros((width, width))
    for start in range(0, count, 8192):
        centred = rows[start : start + 8192] - mean
        covariance += centred.T @ centred
    covariance /= count - 1
    try:
        return mean, np.linalg.cholesky(covariance).T
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance))
        return mean, (vectors * np.sqrt(values.clip(0))).T
