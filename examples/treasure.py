"""An agent of one's own: a task graph with its own predicates, options that are chosen by
learning progress, and a worker with a bonus. The statue is a task that cannot be done."""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import optax

from intrinsic_control import agents, bonuses, checks, envs, experiment, learners, networks, options
from intrinsic_control import task_graphs as tg
from intrinsic_control.types import Array, Box, Discrete, Env, Tree

GRAPH = tg.TaskGraph({"key": None, "door": "key", "treasure": "door", "statue": None})
CORNERS = [(1, 0), (0, 1), (1, 1), (9, 9)]  # The last is outside.
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


@dataclass(frozen=True, kw_only=True)
class Config(experiment.RunConfig):
    steps: int = 300_000
    out: Path = Path("runs/treasure")
    env_options: tuple[str, ...] = ()
    """side=9 and max_steps=100."""


def make_env(side: int, max_steps: int) -> Env:
    checks.count(2, side=side, max_steps=max_steps)

    def step(key: Array, state: Tree, action: Array) -> tuple[Tree, envs.Outcome]:
        cell = jnp.clip(state["cell"] + jnp.array(MOVES)[action], 0, side - 1)
        achieved = (cell[None] == (side - 1) * jnp.array(CORNERS)).all(1)  # Each task's predicate.
        done, paid = GRAPH.step(state["done"], achieved)
        won, time = paid[GRAPH.index("treasure")], state["time"] + 1
        outcome = envs.Outcome(won, won > 0, truncated=time >= max_steps, info={"position": cell})
        return {"cell": cell, "done": done, "time": time}, outcome

    start = {"cell": jnp.zeros(2, int), "done": jnp.array(GRAPH.mask()), "time": jnp.int32(0)}
    return envs.from_functions(
        reset=lambda key: start,
        step=step,
        observe=lambda state: {"cell": jax.nn.one_hot(state["cell"], side), "done": state["done"]},
        observation_spec={"cell": Box((2, side)), "done": Box((len(GRAPH),), dtype=bool)},
        action_spec=Discrete(len(MOVES)),
        num_envs=16,
    )


def main(config: Config) -> None:
    env = make_env(**envs.parse_options(config.env_options, side=9, max_steps=100))

    def finished(step: options.OptionStep) -> Array:
        return jnp.float32(step.next_obs["done"][step.goal])

    worker = agents.flat(
        networks.mlp_policy(env.action_spec, num_goals=len(GRAPH)),
        learners.ppo(optax.adam(1e-3), discount=0.95),
        bonus=bonuses.weighted_sum(
            {"counts": (0.002, bonuses.make("hashed-counts", env.action_spec))}
        ),
        unroll_length=32,
    )
    policy = options.call_and_return(
        manager=options.selecting_manager(tg.bandit_selector(len(GRAPH))),
        initiation=lambda obs: GRAPH.available(obs["done"]),
        worker=worker.policy,
        worker_reward=finished,
        succeed=options.on_reward(1.0, finished),
        terminate=options.after(30),
        subepisodes=True,
    )
    agent = agents.two_level(policy, worker_learner=worker)
    scores = experiment.option_scores(env, policy, go_on=True)
    draw = experiment.option_pictures(env, policy, names=GRAPH.names, go_on=True)
    experiment.run(config, env, agent, evaluator=scores, draw=draw)


if __name__ == "__main__":
    experiment.command_line(main, Config)
