"""Fully connected networks."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from intrinsic_control._core import checks, trees
from intrinsic_control.networks import dense
from intrinsic_control.types import Array, Network

_WIDE = 256  # The conversions weigh more beside a narrower layer's product.


class _MLP(nn.Module):
    hidden_sizes: tuple[int, ...]
    output_size: int
    activation: Callable[[Array], Array]
    output_variance: float
    mixed_precision: bool | None

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        # Uniform draws compile several times faster than Flax's truncated normal.
        init = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")
        x = jnp.concatenate(
            [trees.flatten(x) if isinstance(x, dict | tuple) else x for x in inputs], axis=-1
        )
        native = dense.CPU_MULTIPLIES_BFLOAT16 and jax.default_backend() == "cpu"
        wanted = native if self.mixed_precision is None else self.mixed_precision
        for size in self.hidden_sizes:
            mixed = wanted and min(x.shape[-1], size) >= _WIDE
            layer = nn.Dense(size, kernel_init=init, dot_general=_in_bfloat16 if mixed else None)
            x = self.activation(layer(x))
        last = nn.initializers.variance_scaling(self.output_variance, "fan_in", "uniform")
        return nn.Dense(self.output_size, kernel_init=last)(x)


def _in_bfloat16(x: Array, kernel: Array, *_: object, **__: object) -> Array:
    y = dense.product_in_bfloat16(x.reshape(-1, len(kernel)), kernel)
    return y.reshape(*x.shape[:-1], kernel.shape[1])


def mlp(
    hidden_sizes: Sequence[int],
    output_size: int,
    *,
    activation: Callable[[Array], Array] = jax.nn.relu,
    output_variance: float = 0.01,
    mixed_precision: bool | None = False,
) -> Network:
    """A network from its inputs, joined along the last axis, to [..., output_size].

    A batch that is a dict or a tuple is flattened first. The last layer starts with
    `output_variance` times the usual variance. With `mixed_precision`, hidden layers of at least
    256 × 256 multiply in bfloat16; parameters, sums and results stay float32. None chooses that
    on a CPU that has instructions for it. Accelerators shorten float32 products by themselves.
    """
    checks.count(output_size=output_size)
    checks.count(**{f"hidden_sizes[{i}]": size for i, size in enumerate(hidden_sizes)})
    module = _MLP(tuple(hidden_sizes), output_size, activation, output_variance, mixed_precision)
    return Network(module.init, module.apply)
