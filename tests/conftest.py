import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")
# Accelerators would round matrix products to three digits, and the oracles do not.
jax.config.update("jax_default_matmul_precision", "highest")
# Most tests take far longer to compile than to run. See `optimized` for the others.
jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def optimized():
    """For tests that run long."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


def _vmapped(function):
    def call(*args):
        batch = jax.tree.map(lambda leaf: jax.numpy.stack([jax.numpy.asarray(leaf)] * 2), args)
        return jax.tree.map(lambda leaf: leaf[1], jax.vmap(function)(*batch))

    return call


@pytest.fixture(params=["eager", "jit", "vmap"])
def variant(request):
    """Wraps a function of positional arrays in each way that users call it."""
    return {"eager": lambda function: function, "jit": jax.jit, "vmap": _vmapped}[request.param]
