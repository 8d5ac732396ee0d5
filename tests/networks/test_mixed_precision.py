import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control import networks


def test_mixed_precision_shares_the_parameters_and_rounds_only_wide_layers():
    x = np.random.default_rng(0).normal(size=(3, 5, 7)).astype(np.float32)

    def outputs(width, mixed):
        params = networks.mlp((width, width), 2).init(jax.random.key(0), x)
        apply = networks.mlp((width, width), 2, activation=jnp.tanh, mixed_precision=mixed).apply
        slope = jax.grad(lambda params: jnp.sin(apply(params, x)).sum())(params)
        return jnp.concatenate(
            [leaf.ravel() for leaf in jax.tree.leaves((apply(params, x), slope))]
        )

    exact, mixed = (jax.jit(outputs, static_argnums=(0, 1))(256, each) for each in (False, True))
    assert mixed.dtype == np.float32
    assert 0 < np.linalg.norm(mixed - exact) < 0.01 * np.linalg.norm(exact)
    np.testing.assert_array_equal(
        *(jax.jit(outputs, static_argnums=(0, 1))(255, x) for x in (0, 1))
    )
