"""The relational attention function G: linear relations between pairs of coordinates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array, ArrayLike, Scalar

_TAIL = 2.0  # Student's degrees of freedom; 2 lets a third of the positives be outliers.
_REWEIGHTINGS = 12
_TIGHTEST = 1e-3  # The least residual variance believed, as a share of a coordinate's variance.
_LEAST_DEVIATION = 1e-3
_LEAST_SHARE = 1e-2  # Of the largest deviation, where that makes the least one smaller.
_RIDGE = 1e-5
_IN_CACHE = 2**15  # Numbers worked on at once.


class Relations(NamedTuple):
    """Residual (k, l) is first[k, l]·s_k + second[k, l]·s_l + offset[k, l], for k ≤ l.

    These are the paper's w¹, w² and w³, each [D, D]. The paper has only k < l: leave the
    diagonal, which ties a single coordinate to a value, at zero for its form.
    """

    first: Array
    second: Array
    offset: Array


def attention(relations: Relations, observation: ArrayLike, *, gamma: Scalar = 0.5) -> Array:
    """G(s) = exp(−γ Σ (w¹_kl s_k + w²_kl s_l + w³_kl)²), for one observation [D]."""
    observation = checks.floats(observation)
    first, second, offset = _upper(relations)
    checks.shape((len(first),), observation=observation)
    checks.in_range(gamma=gamma)
    residuals = first * observation[:, None] + second * observation[None] + offset
    return jnp.exp(-gamma * jnp.sum(residuals**2))


def attention_target(success: ArrayLike, switch: ArrayLike, surprise: ArrayLike) -> Array:
    """min(1, success_i·Γ_ij(s_t) + surprise_i(t)); `switch` is Γ."""
    checks.same_shape(switch=switch, surprise=surprise)
    if jnp.ndim(checks.floats(success)):
        checks.same_shape(success=success, switch=switch)
    success, switch, surprise = map(checks.floats, (success, switch, surprise))
    return jnp.minimum(1.0, success * switch + surprise)


def attention_loss(
    relations: Relations, observations: ArrayLike, targets: ArrayLike, *, gamma: Scalar = 0.5
) -> Array:
    """The paper's loss: the mean of (G(s) − target)² over `observations` [N, D]."""
    observations = checks.floats(observations)
    checks.shape((None, None), observations=observations)
    checks.shape((len(observations),), targets=targets)
    values = jax.vmap(lambda observation: attention(relations, observation, gamma=gamma))
    return jnp.mean((values(observations) - checks.floats(targets)) ** 2)


def attention_argmax(relations: Relations, observation: ArrayLike, free: ArrayLike) -> Array:
    """The observation [D] that maximises G when only the coordinates marked `free` may change.

    Where G is flat, a coordinate stays as it is.

    >>> same = jnp.array([[0.0, 1.0], [0.0, 0.0]])
    >>> best = attention_argmax(Relations(same, -same, 2 * same), [0, 7], [True, False])
    >>> [round(x, 3) for x in best.tolist()]
    [5.0, 7.0]
    """
    return minimize(*quadratic_form(relations), observation, free)


def quadratic_form(relations: Relations) -> tuple[Array, Array]:
    """H [D, D] and g [D] for which the squared residuals sum to sᵀHs + 2gᵀs + constant."""
    first, second, offset = _upper(relations)
    cross = first * second
    curvature = cross + cross.T + jnp.diag(jnp.sum(first**2, 1) + jnp.sum(second**2, 0))
    return curvature, jnp.sum(first * offset, 1) + jnp.sum(second * offset, 0)


def minimize(curvature: Array, slope: Array, observation: ArrayLike, free: ArrayLike) -> Array:
    """Minimizes sᵀHs + 2gᵀs over the `free` coordinates, starting from `observation`."""
    observation, free = checks.floats(observation), jnp.asarray(free, bool)
    checks.shape(slope.shape, observation=observation, free=free)
    # Products and sums, not a matmul: accelerators round those to 3 digits by default.
    gradient = jnp.sum(curvature * observation[None], axis=1) + slope
    # A unit diagonal makes the ridge independent of each coordinate's units.
    diagonal = jnp.diag(curvature)
    moves = free & (diagonal > 0)
    scale = jnp.where(moves, jax.lax.rsqrt(jnp.where(moves, diagonal, 1.0)), 0.0)
    system = scale[:, None] * curvature * scale[None] + jnp.diag(jnp.where(moves, _RIDGE, 1.0))
    factor = jax.scipy.linalg.cho_factor(system, lower=True)
    return observation - scale * jax.scipy.linalg.cho_solve(factor, scale * gradient)


def fit_relations(
    positives: ArrayLike, valid: ArrayLike | None = None, *, significance: Scalar = 1e-3
) -> Relations:
    """Fits G to the `valid` rows of `positives` [N, D], without gradient descent.

    Each pair gets the line of least variance through its standardized points, reweighted so
    that outliers fade, and scaled so that its residual has unit variance. A pair is dropped
    unless chance would align it so well with probability below `significance`.
    """
    positives = checks.floats(positives)
    checks.shape((None, None), positives=positives)
    valid = jnp.ones(len(positives)) if valid is None else checks.floats(valid)
    checks.shape((len(positives),), valid=valid)
    checks.in_range(0, 1, significance=significance)
    return _fit(positives, valid, significance)


@jax.jit  # An eager call would otherwise compile its loop anew each time.
def _fit(positives: Array, valid: Array, significance: Scalar) -> Relations:
    size = positives.shape[1]
    valid = valid.astype(positives.dtype)
    positives = jnp.where(valid[:, None] > 0, positives, 0.0)
    widest = positives.std(0, where=valid[:, None] > 0).max()
    least = jnp.where(
        widest > 0, jnp.minimum(_LEAST_SHARE * widest, _LEAST_DEVIATION), _LEAST_DEVIATION
    )
    rows = jax.lax.map(
        lambda row: _fit_row(row, positives, valid[:, None], least, significance),
        jnp.arange(size),
        batch_size=min(size, max(_IN_CACHE // positives.size, 1)),
    )
    return _upper(rows)


def _fit_row(row: Array, y: Array, valid: Array, least: Array, significance: Scalar) -> Relations:
    """The relations of one coordinate with each of `y` [N, D]; no deviation is below `least`."""
    x, itself = y[:, row, None], jnp.arange(y.shape[1]) == row

    def line(weights: Array) -> tuple[Relations, Array]:
        weights = weights / jnp.maximum(weights.sum(0, keepdims=True), 1e-12)

        def standardized(values: Array) -> tuple[Array, Array, Array]:
            mean = jnp.sum(weights * values, 0)
            centred = values - mean[None]
            deviation = jnp.sqrt(jnp.sum(weights * centred**2, 0) + least**2)
            return mean, deviation, centred / deviation[None]

        x_mean, x_deviation, x_score = standardized(x)
        y_mean, y_deviation, y_score = standardized(y)
        correlation = jnp.where(itself, 0.0, jnp.sum(weights * x_score * y_score, 0))
        looseness = jnp.maximum(2 * (1 - jnp.abs(correlation)), 0.0) + _TIGHTEST
        scale = jax.lax.rsqrt(looseness)
        first, second = scale / x_deviation, -jnp.sign(correlation) * scale / y_deviation
        return Relations(first, second, -first * x_mean - second * y_mean), correlation

    def reweight(_: Array, weights: Array) -> Array:
        first, second, offset = line(weights)[0]
        return valid / (_TAIL + (first[None] * x + second[None] * y + offset[None]) ** 2)

    weights = jnp.broadcast_to(valid, y.shape)
    fitted, correlation = line(jax.lax.fori_loop(0, _REWEIGHTINGS, reweight, weights))
    # For n unrelated points, P(1 − r² < x) is about x^((n − 2) / 2); only inliers count for n.
    freedom = jnp.maximum(valid.sum() * _TAIL / (_TAIL + 1) - 2, 1.0)
    dropped = (1 - correlation**2 >= significance ** (2 / freedom) + _TIGHTEST) & ~itself
    return Relations(*(jnp.where(dropped | ~valid.any(), 0.0, part) for part in fitted))


def _upper(relations: Relations) -> Relations:
    parts = {name: checks.floats(part) for name, part in relations._asdict().items()}
    checks.shape((None, None), first=parts["first"])
    checks.shape((len(parts["first"]),) * 2, **parts)
    return Relations(*map(jnp.triu, parts.values()))
