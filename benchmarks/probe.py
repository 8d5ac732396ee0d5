"""A task that needs two levels, and five kinds each of manager and worker to solve it with.

The task pays 1 for bringing the key to the door, which takes 8 of the 11 steps that there are. The
chest is a decoy: it pays nothing, and opens in one episode of four. The goals are to stand at the
key, to open the door and to open the chest. A worker is paid only for its goal, and sees only that
and its cell. The key lies in a dead end, so the way to the door crosses cells in both directions,
and only a change of goal can turn a flat worker round. The managers:

    on-policy    PPO, which sees the cell and the key, and is paid by the task.
    off-policy   The same with DQN.
    planner      Learns what must come before each goal, and practises all three equally. In
                 evaluation it is asked for the door, and follows its best plan.
    bandit       Has no state, so an initiation mask offers it the key before it is held and the
                 door after. The chest is always on offer, and it learns which goals succeed.
    scripted     Is told: the key, then the door.

Every policy and value is a table: one linear layer on a one-hot vector.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from intrinsic_control import (
    agents,
    bonuses,
    envs,
    experiment,
    learners,
    networks,
    options,
    subgoals,
    task_graphs,
)
from intrinsic_control.types import Agent, Array, Discrete, Env, Policy, Tree

# The task. S is the start, K the key, D the door and C the chest.

LAYOUT = np.array([list(row) for row in ["K.#C", "#.#.", "#S..", "#.##", "#D##"]])
PLACES = np.argwhere(LAYOUT != "#")
START, KEY_CELL, DOOR_CELL, CHEST_CELL = map(LAYOUT[LAYOUT != "#"].tolist().index, "SKDC")
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
TIME_LIMIT = 11
CHEST_CHANCE = 0.25


class State(NamedTuple):
    cell: Array
    has_key: Array
    chest_works: Array
    time: Array


def task(num_envs: int) -> Env:
    def reset(key: Array) -> State:
        works = jax.random.bernoulli(key, CHEST_CHANCE)
        return State(jnp.int32(START), jnp.bool_(False), works, jnp.int32(0))

    def step(key: Array, state: State, action: Array) -> tuple[State, envs.Outcome]:
        target = jnp.asarray(PLACES)[state.cell] + jnp.asarray(MOVES)[action]
        found = (target[None] == PLACES).all(axis=1)
        cell = jnp.where(found.any(), found.argmax(), state.cell)
        state = State(cell, state.has_key | (cell == KEY_CELL), state.chest_works, state.time + 1)
        opened = state.has_key & (cell == DOOR_CELL)
        return state, envs.Outcome(opened, opened, ~opened & (state.time >= TIME_LIMIT), {})

    def observe(state: State) -> Tree:
        chest_open = state.chest_works & (state.cell == CHEST_CELL)
        seen = {"cell": state.cell, "has_key": state.has_key, "chest_open": chest_open}
        return jax.tree.map(jnp.int32, seen)

    return envs.from_functions(
        reset=reset,
        step=step,
        observe=observe,
        observation_spec={
            "cell": Discrete(len(PLACES)),
            "has_key": Discrete(2),
            "chest_open": Discrete(2),
        },
        action_spec=Discrete(len(MOVES)),
        num_envs=num_envs,
    )


# What the levels ask of each other, and what they see.

GOAL_NAMES = "key", "door", "chest"
KEY, DOOR, CHEST = range(NUM_GOALS := len(GOAL_NAMES))


def goals_met(obs: Tree) -> Array:
    door_open = (obs["cell"] == DOOR_CELL) & (obs["has_key"] == 1)
    return jnp.stack([obs["cell"] == KEY_CELL, door_open, obs["chest_open"] == 1])


def pursuing(space: subgoals.GoalSpace, horizon: int) -> dict[str, Tree]:
    """The settings of a manager whose options end at their goal, or after `horizon` steps."""
    ends = {"succeed": space.reached, "terminate": options.after(horizon)}
    return {"worker_reward": space.reward, **ends}


GOALS = subgoals.predicates(goals_met)
WAYPOINTS = subgoals.predicates(lambda obs: obs["cell"] == jnp.arange(len(PLACES)))
TO_GOALS, TO_WAYPOINTS = pursuing(GOALS, 8), pursuing(WAYPOINTS, 2)


def cell_and_key(obs: Tree) -> Array:
    return jax.nn.one_hot(obs["has_key"] * len(PLACES) + obs["cell"], 2 * len(PLACES))


def cell_and_goal(obs: Tree, num_goals: int = NUM_GOALS) -> Array:
    return jax.nn.one_hot(obs["goal"] * len(PLACES) + obs["obs"]["cell"], num_goals * len(PLACES))


# The kinds of level. Each has one set of hyperparameters, wherever it stands.

NUM_ENVS, UNROLL_LENGTH, DISCOUNT = 32, 16, 0.8
PLANNER = task_graphs.learned_planner(NUM_GOALS, impatience=1.0)


def on_policy(choices: int) -> Callable[..., Agent]:
    # Standardized, a small bonus would settle the policy before the door has ever paid.
    ppo = learners.ppo(
        optax.adam(0.02), discount=DISCOUNT, standardize_advantages=False, epochs=2, minibatches=1
    )
    return partial(agents.level, networks.mlp_policy(Discrete(choices), ()), ppo)


def off_policy(choices: int) -> Callable[..., Agent]:
    table = networks.mlp((), choices)
    dqn = learners.dqn(table, optax.adam(0.003), discount=DISCOUNT, target_step=0.1, anneal=1000)
    # Each step is replayed about twice, so that the first few openings of the door are not missed.
    replay = agents.Replay(updates=4, batch_size=256, capacity=16_384)
    return partial(agents.level, dqn, replay=replay)


def planner(selector: task_graphs.Selector, plans: task_graphs.Planner) -> Policy:
    # Against a generous limit, whether a plan succeeds counts for more than how soon.
    return options.planning_manager(selector, plans, time_limit=4 * TIME_LIMIT)


def plan_for_door(params: Tree) -> list[str]:
    """The best plan of a planner, from the parameters of one whole agent."""
    return PLANNER.plan(jax.random.key(0), params["manager"]["planner"], DOOR).names(GOAL_NAMES)


def success_selector(anneal: int = 10_000) -> task_graphs.Selector:
    """A Boltzmann bandit on each goal's success and bonus. Its share of uniform draws falls over
    `anneal` attempts, since a goal fails at first only because the worker has yet to learn it."""

    def probabilities(state: Tree) -> Array:
        values, attempts = state
        epsilon = jnp.maximum(1 - attempts / anneal, 0.01)
        return task_graphs.proportional(jax.nn.softmax(values / 0.1), epsilon=epsilon)

    def update(state: Tree, attempt: task_graphs.Attempt) -> Tree:
        (values, attempts), goal = state, attempt.plan.final_task
        reward = attempt.success + attempt.surprised[goal]
        value = task_graphs.bandit_update(values[goal], reward, step_size=0.02)
        return values.at[goal].set(value), attempts + 1

    return task_graphs.Selector(lambda: (jnp.zeros(NUM_GOALS), jnp.int32(0)), probabilities, update)


def on_offer(obs: Tree) -> Array:
    return jnp.array([obs["has_key"] == 0, obs["has_key"] == 1, True])


def scripted(goal: Callable[[Tree], Array]) -> Callable[..., Agent]:
    policy = options.scripted_policy(lambda key, obs: goal(obs), Discrete(NUM_GOALS))
    return partial(agents.level, policy)


MANAGERS: dict[str, Callable[..., Agent]] = {
    "on-policy": partial(on_policy(NUM_GOALS), observe=cell_and_key, unroll_length=4),
    "off-policy": partial(off_policy(NUM_GOALS), observe=cell_and_key),
    "planner": partial(agents.level, planner(task_graphs.uniform_selector(NUM_GOALS), PLANNER)),
    "bandit": partial(
        agents.level, options.selecting_manager(success_selector()), initiation=on_offer
    ),
    "scripted": scripted(lambda obs: jnp.where(obs["has_key"], DOOR, KEY)),
}
_RANDOM = partial(agents.level, options.random_manager(NUM_GOALS))
CONTROLS: dict[str, Callable[..., Agent]] = {
    "random": _RANDOM,
    "random within the mask": partial(_RANDOM, initiation=on_offer),
    "always the door": scripted(lambda obs: jnp.int32(DOOR)),
}

_AS_WORKER: dict[str, Tree] = {"observe": cell_and_goal, "unroll_length": UNROLL_LENGTH}
_PPO, _DQN = (partial(kind(len(MOVES)), **_AS_WORKER) for kind in (on_policy, off_policy))
_MIDDLE = partial(on_policy(len(PLACES)), observe=cell_and_goal, unroll_length=8, **TO_WAYPOINTS)
_BOTTOM = partial(
    _DQN,
    observe=partial(cell_and_goal, num_goals=len(PLACES)),
    relabel=subgoals.hindsight(WAYPOINTS),
)


def two_levels(*, bottom_frozen: bool = False, **middle: Tree) -> Agent:
    """PPO names a cell, and DQN with HER has two steps to get there."""
    return agents.hierarchy(_MIDDLE(**middle), _BOTTOM(frozen=bottom_frozen))


WORKERS: dict[str, Callable[..., Agent]] = {
    "on-policy": _PPO,
    "off-policy": _DQN,
    "hindsight": partial(_DQN, relabel=subgoals.hindsight(GOALS)),
    "frozen": partial(_PPO, frozen=True),
    "hierarchy": two_levels,
}

_BONUSES = {
    "rnd": bonuses.rnd(encoder=networks.mlp((), 8, output_variance=1.0), batch_size=512),
    "episodic_counts": bonuses.episodic_counts(capacity=TIME_LIMIT),
}
# Each learner meets both bonuses. HER cannot take an episodic one, which needs its steps in order.
# A scripted or frozen level scores and trains its bonus, but has nothing to learn from it.
BONUS_OF = {
    "manager": {x: "rnd" if x in ("off-policy", "bandit") else "episodic_counts" for x in MANAGERS},
    "worker": {x: "rnd" if x in ("on-policy", "hindsight") else "episodic_counts" for x in WORKERS},
}
BONUS_WEIGHT = 0.01


class Cell(NamedTuple):
    """One agent. Where the worker is a hierarchy, its bonus goes to its upper level."""

    manager: str
    worker: str
    bonus_at: str | None = None
    untrained: str | None = None
    """The level that is frozen as it begins: "manager", "worker" or, of three, "bottom"."""

    @property
    def name(self) -> str:
        name = f"{self.manager} over {self.worker}"
        name += f", bonus at {self.bonus_at}" if self.bonus_at else ""
        return name + (f", {self.untrained} untrained" if self.untrained else "")

    def agent(self, skills: Tree = None) -> Agent:
        """`skills` are a frozen worker's parameters: those of the worker of `PRETRAINING`."""
        settings: dict[str, dict[str, Tree]] = {"manager": dict(TO_GOALS), "worker": {}}
        if level := self.bonus_at:
            name = BONUS_OF[level][getattr(self, level)]
            settings[level]["bonus"] = bonuses.weighted_sum({name: (BONUS_WEIGHT, _BONUSES[name])})
        if self.worker == "frozen":
            settings["worker"]["params"] = skills
        if self.untrained == "bottom":
            settings["worker"]["bottom_frozen"] = True
        elif self.untrained:
            settings[self.untrained]["frozen"] = True
        manager = (MANAGERS | CONTROLS)[self.manager](**settings["manager"])
        return agents.hierarchy(manager, WORKERS[self.worker](**settings["worker"]))


MATRIX = [Cell(x, y, level) for level in BONUS_OF for x in MANAGERS for y in WORKERS]
PRETRAINING = Cell("random", "on-policy")
ENV, FRESH_ENV = task(NUM_ENVS), task(256)


def train(key: Array, skills: Tree = None, *, cell: Cell, steps: int) -> tuple[Array, Tree]:
    """The share of fresh episodes in which the trained agent opens the door, and its parameters."""
    init_key, train_key, evaluation_key = jax.random.split(key, 3)
    agent = cell.agent(skills)
    trainer = experiment.trainer(ENV, agent)
    iterations = steps // trainer.steps_per_iteration
    state = trainer.advance(train_key, trainer.init(init_key), iterations)
    policy = agent.greedy or agent.policy
    if cell.manager == "planner":
        assert isinstance(policy, options.Hierarchy)
        door = task_graphs.Selector(tuple, lambda _: jnp.eye(NUM_GOALS)[DOOR], lambda x, _: x)
        policy = policy.rebuilt(manager=planner(door, PLANNER._replace(explore=PLANNER.plan)))
    results = experiment.evaluate(evaluation_key, FRESH_ENV, policy, state.params)
    # Training stops early at a metric that is not finite, which must not pass for a score.
    finite = jnp.isfinite(jnp.array(list(state.metric_sums.values()))).all()
    return jnp.where(finite, results.episode_return.mean(), jnp.nan), state.params
