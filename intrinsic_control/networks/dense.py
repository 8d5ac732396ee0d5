"""The dense layer of the feature-control paper's networks."""

import jax
import jax.numpy as jnp

from intrinsic_control.types import Array

Layer = dict[str, Array]


def init(key: Array, inputs: int, outputs: int, *, norm: float = 1.0) -> Layer:
    """Gaussian weights, scaled so that those of each output have length `norm`."""
    kernel = jax.random.normal(key, (inputs, outputs), jnp.float32)
    kernel *= norm / jnp.linalg.norm(kernel, axis=0, keepdims=True)
    return {"kernel": kernel, "bias": jnp.zeros(outputs, jnp.float32)}


def apply(layer: Layer, x: Array) -> Array:
    """[..., inputs] -> [..., outputs]"""
    y = x.reshape(-1, x.shape[-1]) @ layer["kernel"] + layer["bias"][None]
    return y.reshape(*x.shape[:-1], -1)
