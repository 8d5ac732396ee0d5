"""A Gaussian passed through tanh."""

import math

import jax
import jax.numpy as jnp

from intrinsic_control._core import checks
from intrinsic_control.types import Array

_LOG_STD_RANGE = -5.0, 2.0


def log_jacobian(x: Array) -> Array:
    """log(1 − tanh²x), which stays finite where tanh x rounds to 1."""
    return 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))


def squash(outputs: Array, noise: Array) -> tuple[Array, Array]:
    """Turns a network's `outputs` [N, 2A] and standard normal `noise` [N, A] into an action in
    [−1, 1] and its log-density there, which is therefore the same for any bounds."""
    checks.shape((len(noise), 2 * noise.shape[1]), **{"the actor's output": outputs})
    mean, log_std = jnp.split(outputs, 2, axis=-1)
    log_std = jnp.clip(log_std, *_LOG_STD_RANGE)
    x = mean + jnp.exp(log_std) * noise
    log_density = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_std - log_jacobian(x)
    return jnp.tanh(x), log_density.sum(axis=-1)
