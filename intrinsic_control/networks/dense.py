"""Dense layers, as plain arrays."""

import math

import jax
import jax.numpy as jnp
from numpy._core._multiarray_umath import __cpu_features__  # It has no public name.

from intrinsic_control.types import Array

Layer = dict[str, Array]
CPU_MULTIPLIES_BFLOAT16 = bool(__cpu_features__.get("AVX512BF16"))


def init(key: Array, inputs: int, outputs: int, *, norm: float = 1.0) -> Layer:
    """Gaussian weights, scaled so that those of each output have length `norm`."""
    kernel = jax.random.normal(key, (inputs, outputs), jnp.float32)
    kernel *= norm / jnp.linalg.norm(kernel, axis=0, keepdims=True)
    return {"kernel": kernel, "bias": jnp.zeros(outputs, jnp.float32)}


def apply(layer: Layer, x: Array) -> Array:
    """[..., inputs] -> [..., outputs]"""
    y = x.reshape(-1, x.shape[-1]) @ layer["kernel"] + layer["bias"][None]
    return y.reshape(*x.shape[:-1], -1)


def layer_norm(x: Array) -> Array:
    """Of [N, width], without parameters."""
    x -= x.mean(1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.mean(x * x, 1, keepdims=True) + 1e-5)


def normalized_relu(x: Array) -> Array:
    return jax.nn.relu(layer_norm(x))


def apply_mixed(layer: Layer, x: Array) -> Array:
    """`apply_in_bfloat16` where that is faster, and otherwise `apply`."""
    faster = CPU_MULTIPLIES_BFLOAT16 or jax.default_backend() != "cpu"
    return (apply_in_bfloat16 if faster else apply)(layer, x)


def apply_in_bfloat16(layer: Layer, x: Array) -> Array:
    """[N, inputs] -> [N, outputs]. The products, also the gradient's, have factors of 16 bits and
    sums of 32."""
    return product_in_bfloat16(x, layer["kernel"]) + layer["bias"][None]


def _dot(x: Array, y: Array) -> Array:
    x, y = x.astype(jnp.bfloat16), y.astype(jnp.bfloat16)
    return jnp.dot(x, y, preferred_element_type=jnp.float32)


def _transposed(x: Array) -> Array:
    """On a CPU, XLA folds a plain transpose into the product, which then takes twice as long."""
    return x.reshape(math.gcd(len(x), 8), -1, x.shape[1]).transpose(2, 0, 1).reshape(x.shape[::-1])


# JAX's own gradient would multiply in 32 bits, and round the result to 16.
product_in_bfloat16 = jax.custom_vjp(_dot)
product_in_bfloat16.defvjp(
    lambda x, y: (_dot(x, y), (x, y)),
    lambda given, slope: (_dot(slope, given[1].T), _dot(_transposed(given[0]), slope)),
)
