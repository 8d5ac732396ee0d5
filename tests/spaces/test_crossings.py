"""Seeded crossings of Gymnasium's spaces with adapters, learners and bonuses."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from gymnasium import spaces

from intrinsic_control import agents, bonuses, envs, experiment, learners, networks, options
from intrinsic_control._core.checks import UsageError
from intrinsic_control.envs.spaces import to_spec
from intrinsic_control.types import Box, Discrete, TimeStep

KEY, ADAM = jax.random.key(0), optax.adam(1e-3)
ACTIONS = {
    "discrete": spaces.Discrete(3),
    "offset": spaces.Discrete(3, start=-1),
    "multi-discrete": spaces.MultiDiscrete([2, 4], start=[5, -2]),
    "grid of categories": spaces.MultiDiscrete([[2, 3], [4, 2]]),
    "bits": spaces.MultiBinary(3),
    "vector": spaces.Box(10, 20, (2,)),
    "scalar": spaces.Box(-1, 1, (), np.float64),
    "half-bounded matrix": spaces.Box(3, np.inf, (2, 2), np.float16),
    "integers": spaces.Box(-2, 2, (2,), np.int64),
    "bytes": spaces.Box(0, 255, (2,), np.uint8),
    "dict": spaces.Dict(move=spaces.Box(-1, 1, (2,)), tool=spaces.Discrete(4, start=1)),
    "tuple": spaces.Tuple([spaces.MultiBinary([2, 2]), spaces.Tuple([spaces.Discrete(2)])]),
}
FRAME = spaces.Box(0, 255, (16, 16, 3), np.uint8)
OBSERVATIONS = ACTIONS | {
    "frame": FRAME,
    "depth": spaces.Box(0, 60_000, (16, 16, 1), np.uint16),
    "planes": spaces.Box(0, 1, (16, 16, 2), bool),
    "grey": spaces.Box(0, 255, (48, 48), np.uint8),
    "stack": spaces.Box(0, 1, (2, 16, 16, 3)),
    "frame and more": spaces.Dict(frame=FRAME, at=spaces.Box(-9, 9, (2,)), n=spaces.Discrete(5)),
}


class Noise(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        # An action outside the space spoils every loss.
        reward = 1.0 if self.action_space.contains(action) else np.nan
        return self.observation_space.sample(), reward, False, self.time == 3, {}


def hosted(observation, action):
    return envs.from_gymnasium(lambda: Noise(observation, action), num_envs=2, seed=0)


def pure(observation, action):
    observation.seed(0)
    drawn = [observation.sample() for _ in range(4)]
    table = jax.tree.map(lambda *each: jnp.asarray(np.stack(each)), *drawn)
    spec = to_spec(action)

    def step(key, time, action):
        def inside(own, x):
            return jnp.all((np.asarray(own.low) <= x) & (x <= np.asarray(own.high)))

        valid = jnp.array(jax.tree.leaves(jax.tree.map(inside, spec, action))).all()
        return time + 1, envs.Outcome(jnp.where(valid, 1.0, jnp.nan), time < 0, time == 2, {})

    return envs.from_functions(
        reset=lambda key: jnp.int32(0),
        step=step,
        observe=lambda time: jax.tree.map(lambda rows: rows[time], table),
        observation_spec=to_spec(observation),
        action_spec=spec,
        num_envs=2,
    )


def ppo(env, bonus, goal):
    head, learner = networks.mlp_policy(env.action_spec, (4,)), learners.ppo(ADAM, minibatches=2)
    return agents.flat(head, learner, standardize=True, bonus=bonus, unroll_length=4)


def recurrent_a2c(env, bonus, goal):
    head = networks.lstm_policy(env.action_spec, width=4)
    encoder = networks.policy_encoder(env.observation_spec, width=4)
    return agents.flat(head, learners.a2c(ADAM), encoder=encoder, bonus=bonus, unroll_length=4)


def two_levels(env, bonus, goal):
    worker = ppo(env, bonus, goal)
    policy = options.call_and_return(
        manager=networks.mlp_policy(goal, (4,)),
        worker=worker.policy,
        terminate=options.after(2),
        subepisodes=True,
    )
    train = {"manager_learner": learners.a2c(ADAM), "manager_unroll_length": 1}
    return agents.two_level(policy, worker_learner=worker, **train)


def from_replay(env, bonus, goal):
    spec = env.action_spec
    if isinstance(spec, Discrete):
        learner = learners.dqn(networks.mlp((4,), spec.num_values), ADAM)
    else:
        actor = networks.mlp((4,), 2 * learners.action_size(spec))
        learner = learners.standardized(
            learners.sac(actor, networks.mlp((4,), 1), ADAM, action_spec=spec)
        )
    sizes = {"unroll_length": 4, "batch_size": 4, "capacity": 16}
    return agents.off_policy(env, learner, bonus=None if bonus.per_env else bonus, **sizes)


AGENTS = ppo, recurrent_a2c, two_levels, from_replay


def crossings():
    """Every observation, action, goal and bonus appears, each with others drawn at random."""
    random = np.random.RandomState(0)
    columns = OBSERVATIONS, ACTIONS, ACTIONS, bonuses.NAMES, range(len(AGENTS)), range(2)
    drawn = [
        random.permutation(np.resize(list(x), 2 * len(OBSERVATIONS))).tolist() for x in columns
    ]
    return list(zip(*drawn, strict=True))


def trainer_for(observation, action, goal, bonus, agent, adapter):
    env = (hosted, pure)[adapter](OBSERVATIONS[observation], ACTIONS[action])
    made = AGENTS[agent](env, bonuses.make(bonus, env.action_spec), to_spec(ACTIONS[goal]))
    return experiment.trainer(env, made)


@pytest.mark.parametrize("case", crossings(), ids=lambda case: "-".join(map(str, case)))
def test_a_crossing_is_traced_or_refused_by_name(case):
    _, action, _, _, agent, _ = case
    if AGENTS[agent] is from_replay and action not in ("discrete", "offset", "vector"):
        with pytest.raises(UsageError, match="A2C and PPO learn the other kinds"):
            trainer_for(*case)
        return
    trainer = trainer_for(*case)
    state = jax.eval_shape(trainer.init, KEY)
    assert jax.eval_shape(trainer.step, KEY, state) == state


@pytest.mark.parametrize(
    "case",
    [
        ("frame and more", "dict", "bits", "icm", 1, 0),
        ("tuple", "multi-discrete", "dict", "hashed-counts", 2, 0),
        ("bytes", "offset", "bits", "surprise", 3, 0),
        ("offset", "half-bounded matrix", "bits", "re3", 0, 1),
    ],
    ids=lambda case: case[0],
)
def test_a_crossing_trains_with_actions_from_its_space(case):
    trainer = trainer_for(*case)
    state = jax.jit(lambda: trainer.step(KEY, trainer.init(KEY)))()
    assert state.episodes.recent[:2].tolist() == [3, 3]
    assert np.isfinite(list(state.metric_sums.values())).all()


@pytest.mark.parametrize("name", ACTIONS)
def test_policies_play_all_of_a_space_and_nothing_else(name):
    space, spec = ACTIONS[name], to_spec(ACTIONS[name])
    policy, obs = networks.mlp_policy(spec, ()), jnp.zeros((4000, 1))
    timestep = TimeStep(obs, obs, obs[:, 0], obs[:, 0] > 0, obs[:, 0] > 0, {})
    played = policy.act(KEY, policy.init(KEY, timestep), timestep.done, timestep)[1]
    assert jax.tree.structure(played) == jax.tree.structure(space.sample())
    for own, values in zip(jax.tree.leaves(spec), jax.tree.leaves(played), strict=True):
        np.testing.assert_array_equal(values.min(0), np.broadcast_to(own.low, own.shape))
        assert np.all(values.max(0) == own.high) or np.isinf(own.high).all()


@pytest.mark.parametrize(
    ("policy", "spec"),
    [
        (3, Discrete(3, start=-1)),
        (4, Discrete(3)),
        (Box((2,), 0.0, 2.0), to_spec(spaces.MultiDiscrete([3, 3]))),
    ],
)
def test_a_policy_for_other_actions_is_refused(policy, spec):
    env = pure(spaces.Discrete(2), spec)
    agent = agents.flat(networks.mlp_policy(policy), learners.a2c(ADAM))
    with pytest.raises(UsageError, match=r"the policy chooses from .* but the task takes"):
        jax.eval_shape(experiment.trainer(env, agent).init, KEY)


def test_too_many_categories_are_refused():
    with pytest.raises(UsageError, match=r"Discrete\(num_values=1000000.*too many"):
        networks.policy_encoder(Discrete(10**6))
