import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from intrinsic_control._core import distributions, masks
from intrinsic_control._core.distributions import Categorical, Gaussian


def test_categorical():
    probabilities = np.array([0.1, 0.2, 0.7])
    distribution = Categorical(jnp.tile(np.log(probabilities) + 5, (4000, 1)))
    samples = distribution.sample(jax.random.key(0))
    np.testing.assert_allclose(np.bincount(samples) / 4000, probabilities, atol=0.03)
    np.testing.assert_allclose(
        distribution.log_prob(samples), np.log(probabilities)[samples], rtol=1e-5
    )
    np.testing.assert_allclose(distribution.entropy(), stats.entropy(probabilities), rtol=1e-5)


def test_gaussian():
    mean, deviation = np.array([1.0, -2.0]), np.array([0.5, 3.0])
    distribution = Gaussian(jnp.tile(mean, (4000, 1)), jnp.tile(np.log(deviation), (4000, 1)))
    oracle = stats.multivariate_normal(mean, np.diag(deviation**2))
    samples = distribution.sample(jax.random.key(0))
    np.testing.assert_allclose([samples.mean(0), samples.std(0)], [mean, deviation], rtol=0.08)
    np.testing.assert_allclose(distribution.log_prob(samples), oracle.logpdf(samples), rtol=1e-5)
    np.testing.assert_allclose(distribution.entropy(), oracle.entropy(), rtol=1e-5)


def test_the_log_barrier_is_the_divergence_from_uniform_over_what_is_available():
    logits = jnp.array([[0.0, np.log(3), masks.EXCLUDED], [2.0, 2.0, 2.0]])
    expected = [np.log(0.5 / 0.25) / 2 + np.log(0.5 / 0.75) / 2, 0]
    one = distributions.Categorical(logits)
    np.testing.assert_allclose(one.log_barrier(), expected, atol=1e-6)
    several = distributions.Categoricals(jnp.stack([logits, logits], 1))
    normal = distributions.Gaussian(jnp.zeros((2, 1)), jnp.ones((2, 1)))
    both = distributions.Product((several, normal))
    np.testing.assert_allclose(both.log_barrier(), 2 * np.array(expected) - 1, atol=1e-6)
