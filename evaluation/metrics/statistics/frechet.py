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
    gap = np.square(mean - other_mean).sum()
    traces = np.vdot(factor, factor) + np.vdot(other_factor, other_factor)
    if min(product.shape) > 256 and np.isfinite(gram := product @ product.T).all():
        # Their squares come several times faster, but with half the digits in the small ones.
        # `doubt` is the worst case, with every rounding error at its largest and of one sign.
        squares = np.linalg.eigvalsh(gram).clip(0)
        doubt = np.sqrt(squares + 1e-15 * squares[-1]) - np.sqrt(squares)
        if 2 * doubt.sum() < 1e-5 * (quick := gap + traces - 2 * np.sqrt(squares).sum()):
            return float(quick)
    return float(gap + max(traces - 2 * np.linalg.svd(product, compute_uv=False).sum(), 0))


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
