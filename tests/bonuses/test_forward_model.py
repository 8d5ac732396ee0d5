import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from intrinsic_control import bonuses, networks
from intrinsic_control.types import Network, Transition

KEY = jax.random.key(0)


def steps(key, jump=0.0):
    """Coordinate 0 follows the action, 1 is noise, and 2 rests unless it jumps."""
    obs, action, noise = jax.random.uniform(key, (3, 128, 3), minval=-1.0)
    change = jnp.stack([action[:, 0], noise[:, 0], jnp.full(128, jump)], axis=1)
    return Transition(obs, action[:, :1], None, obs + change, None, None)


def trained(bonus, updates):
    def once(state, key):
        return bonus.update(key, state, steps(key))

    return jax.lax.scan(once, bonus.init(KEY, steps(KEY)), jax.random.split(KEY, updates))[0]


def test_only_the_unexpected_surprises_and_only_its_own_group():
    model = networks.mlp((32,), 3)
    bonus = bonuses.surprise(model, optax.adam(1e-2), groups=np.eye(3), memory=2000)
    state, key = trained(bonus, 400), jax.random.key(9)
    assert bonus.score(state, steps(key)).mean() < 0.01
    scores = bonus.score(state, steps(key, jump=0.3)).mean(axis=0)
    assert scores[2] == 1 and scores[:2].max() < 0.03
    wrong = steps(key)._replace(action=steps(key).action + 0.3)
    assert bonus.score(state, wrong)[:, 0].mean() > 0.9
    assert not bonus.score(trained(bonus, 10), steps(key, jump=9.0)).any()


def test_the_limit_is_five_deviations_above_the_mean_error(variant):
    constant = Network(lambda *_: (), lambda params, obs, action: jnp.zeros_like(obs))
    bonus = bonuses.surprise(constant, optax.sgd(0.0), warmup=0)

    def moves(*changes):
        changes = np.array(changes, np.float64)[:, None]
        return Transition(0 * changes, 0 * changes, None, changes, None, None)

    # The model predicts the mean change, 0, so errors have μ = 2 and σ = 1.
    seen = moves(1, -1, 3, -3)
    state, _ = bonus.update(KEY, bonus.init(KEY, seen), seen)
    assert variant(bonus.score)(state, moves(6.9, 7.1, -7.1)).tolist() == [0, 1, 1]


def test_bad_shapes_are_named():
    bonus = bonuses.surprise(networks.mlp((4,), 2), optax.sgd(0.1))
    with pytest.raises(ValueError, match=r"network's output has shape \(128, 2\)"):
        bonus.score(bonus.init(KEY, steps(KEY)), steps(KEY))
    with pytest.raises(ValueError, match="threshold"):
        bonuses.surprise(networks.mlp((4,), 2), optax.sgd(0.1), threshold=-1.0)
