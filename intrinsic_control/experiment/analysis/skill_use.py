"""How well discovered skills can be told apart, and where they lead."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from intrinsic_control._core import checks, goals, trees
from intrinsic_control.experiment.analysis import palette
from intrinsic_control.experiment.storage.run import Run
from intrinsic_control.experiment.training import compilation, rollout
from intrinsic_control.experiment.training.evaluation import Evaluator
from intrinsic_control.experiment.training.trainer import TrainState
from intrinsic_control.types import Array, Bonus, Discrete, Env, Policy, Transition, Tree

_MOST_PATHS = 200


def skill_scores(env: Env, policy: Policy, reward: Bonus, *, steps: int = 200) -> Evaluator:
    """For a hierarchy whose worker has `reward`, such as `bonuses.diayn`: plays `steps` fresh steps
    in each environment, and adds "skill_accuracy". That is the share of all those steps for which
    the skill that took them would be paid more than any other."""

    @compilation.jit
    def accuracy(key: Array, params: Tree, learned: Tree) -> Array:
        played, count = _played(key, env, policy, params, steps)

        def paid(skill: Array) -> Array:
            goal = jnp.full_like(played.obs["goal"], skill)
            obs, next_obs = (goals.replaced(x, goal) for x in (played.obs, played.next_obs))
            return reward.score(learned, played._replace(obs=obs, next_obs=next_obs))

        return jnp.mean(jax.lax.map(paid, jnp.arange(count)).argmax(0) == played.obs["goal"])

    def scores(key: Array, state: TrainState, *, final: bool) -> dict[str, Any]:
        learned = state.agent_state.worker
        own = learned.bonus if learned.reward is None else learned.reward
        return {"skill_accuracy": float(accuracy(key, state.params, own))}

    return scores


def skill_pictures(
    env: Env, policy: Policy, *, coordinates: tuple[int, int] = (0, 1), steps: int = 200
) -> Callable[[Run], None]:
    """A `draw` that saves `skills.png`: each skill's paths, in two `coordinates` of the flattened
    observation."""

    def draw(run: Run) -> None:
        from intrinsic_control.experiment.analysis.figures import Figure  # Slow to import.

        @compilation.jit
        def play(params: Tree) -> Tree:
            played, count = _played(jax.random.key(0), env, policy, params, steps)
            points = jax.vmap(trees.flatten)(played.obs["obs"])
            shown = np.minimum(coordinates, points.shape[-1] - 1)
            return points[..., shown], played.obs["goal"], played.done, count

        points, skills, ends, count = jax.device_get(play(run.state.params))
        figure = Figure(figsize=(5.2, 4.4), layout="constrained")
        axes, lines = figure.subplots(), {}
        paths = [
            (points[own, column], skills[own[0], column])
            for column in range(env.num_envs)
            for cuts in [np.flatnonzero(ends[:-1, column] | (np.diff(skills[:, column]) != 0)) + 1]
            for own in np.split(np.arange(steps), cuts)
        ]
        for path, skill in paths[:_MOST_PATHS]:
            (lines[skill],) = axes.plot(
                *path.T, color=palette.colour(skill), alpha=0.6, linewidth=1
            )
        labels = [f"coordinate {index}" for index in coordinates]
        axes.set(title="Where each skill leads", xlabel=labels[0], ylabel=labels[1])
        order = sorted(lines)
        keys, columns = [lines[x] for x in order], -(-count // 16)
        figure.legend(keys, map(str, order), loc="outside right upper", ncols=int(columns))
        run.save_figure("skills", figure)

    return draw


def _played(key: Array, env: Env, policy: Any, params: Tree, steps: int) -> tuple[Transition, int]:
    """The worker's transitions, and the number of skills."""
    played = rollout.play(key, env, policy, params, steps=steps)
    spec = policy.manager.action_spec(params["manager"], played.timestep)
    if not isinstance(spec, Discrete):
        raise checks.UsageError("policy must have discrete goals")
    own, skill = played.transitions, played.extras.goal
    obs, next_obs = (goals.joined(goals.state(x), skill) for x in (own.obs, own.next_obs))
    return own._replace(obs=obs, next_obs=next_obs), spec.num_values
