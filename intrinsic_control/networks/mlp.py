"""Fully connected networks."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, trees
from intrinsic_control.types import Array, Network


class _MLP(nn.Module):
    hidden_sizes: tuple[int, ...]
    output_size: int
    activation: Callable[[Array], Array]
    output_variance: float

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        # Uniform draws compile several times faster than Flax's truncated normal.
        init = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")
        x = jnp.concatenate(
            [trees.flatten(x) if isinstance(x, dict | tuple) else x for x in inputs], axis=-1
        )
        for size in self.hidden_sizes:
            x = self.activation(nn.Dense(size, kernel_init=init)(x))
        last = nn.initializers.variance_scaling(self.output_variance, "fan_in", "uniform")
        return nn.Dense(self.output_size, kernel_init=last)(x)


def mlp(
    hidden_sizes: Sequence[int],
    output_size: int,
    *,
    activation: Callable[[Array], Array] = jax.nn.relu,
    output_variance: float = 0.01,
) -> Network:
    """A network from its inputs, joined along the last axis, to [..., output_size].

    A batch that is a dict or a tuple is flattened first. The last layer starts with
    `output_variance` times the usual variance.
    """
    checks.count(output_size=output_size)
    checks.count(**{f"hidden_sizes[{i}]": size for i, size in enumerate(hidden_sizes)})
    module = _MLP(tuple(hidden_sizes), output_size, activation, output_variance)
    return Network(module.init, module.apply)
